"""From a thinned map to contours: snapped tangents, and polylines directed by the left rule."""

import itertools
from typing import NamedTuple

import numpy as np

from doob_jax import orientation as left_rule
from doob_jax.inference.chains import trace

_VOTE_SPAN = 11  # pixels along a chain that vote on its direction at each point


class Contour(NamedTuple):
    """A run of boundary pixels. The occluder is on the left of one who walks along it."""

    points: np.ndarray  # int32 [N, 2], (x, y) of neighbouring pixels in order
    strength: float  # the mean boundary probability
    closed: bool  # whether the last point joins the first


def link_chains(mask: np.ndarray) -> list[np.ndarray]:
    """Returns the pixels of `mask` [H, W] as chains [N, 2] of neighbouring (x, y), each once."""
    chains = trace(mask != 0)
    return [chains.points[span] for span in chains.spans()]


def snap_tangents(thin: np.ndarray, orientation: np.ndarray) -> np.ndarray:
    """Returns float32 θ [H, W] along the contours of `thin`, and 0 off them.

    θ is the direction between the points 5 before and 5 after a pixel on its chain, in the sense
    that is within π/2 of `orientation`. A chain of one or two pixels keeps `orientation`.
    """
    chains = trace(thin)
    x, y = chains.points.T
    predicted = np.asarray(orientation)[y, x].astype(np.float32)
    step_x, step_y = chains.directions().T
    along = left_rule.from_tangent(step_x, step_y)
    snapped = np.where(left_rule.agree(along, predicted), along, along + np.float32(np.pi))
    is_known = ((step_x != 0) | (step_y != 0)) & ~np.isnan(predicted)
    tangent = np.zeros(thin.shape, np.float32)
    tangent[y, x] = left_rule.wrap(np.where(is_known, snapped, predicted))
    return tangent


def find_contours(
    thin: np.ndarray, tangent: np.ndarray, threshold: float, *, min_length: int = 3
) -> list[Contour]:
    """Returns the contours where `thin` reaches `threshold`, cut where ownership changes side.

    Chains of fewer than `min_length` pixels, and pixels of unknown θ, are left out.
    """
    thin, tangent = np.asarray(thin), np.asarray(tangent)
    chains = trace(np.where((thin >= threshold) & ~np.isnan(tangent), thin, 0), drop_doubles=True)
    x, y = chains.points.T
    along = left_rule.from_tangent(*chains.directions().T)
    strengths = thin[y, x]
    votes = np.cos(along - tangent[y, x]) * strengths
    contours = []
    for span in chains.spans():
        points = chains.points[span]
        if len(points) < min_length:
            continue
        runs = _runs(votes[span])
        is_loop = len(points) > 4 and abs(points[0] - points[-1]).max() <= 1
        for run, sense in runs:
            strength = float(strengths[span][run].mean())
            contours.append(Contour(points[run][::sense], strength, bool(is_loop and not runs[1:])))
    return contours


def _runs(votes: np.ndarray) -> list[tuple[slice, int]]:
    """Cuts a chain where its votes change sign for good. Returns each part, and its sign."""
    half = _VOTE_SPAN // 2
    is_forward = np.convolve(votes, np.ones(_VOTE_SPAN))[half:-half] >= 0
    cuts = [0]
    for change in np.flatnonzero(is_forward[1:] != is_forward[:-1]) + 1:
        if change - cuts[-1] > half and len(votes) - change > half:
            cuts.append(int(change))
    parts = itertools.starmap(slice, itertools.pairwise([*cuts, len(votes)]))
    runs: list[tuple[slice, int]] = []
    for sign, group in itertools.groupby(parts, lambda part: 1 if votes[part].sum() >= 0 else -1):
        alike = list(group)
        runs.append((slice(alike[0].start, alike[-1].stop), sign))
    return runs
