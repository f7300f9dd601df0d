"""Cutting chains of pixels into pieces with no corner or junction, and so one side in front."""

import numpy as np

from doob_jax.inference.chains import Chains

_ARM = 4  # pixels on either side of a point, between which its turn is measured
_CORNER = 0.7  # the cosine of the least turn that is a corner
_TOUCH = 3.0  # pixels from a chain's end to the chain that it meets
_SHORTEST = 3  # points in a piece


def near_pairs(first: np.ndarray, second: np.ndarray, reach: float) -> tuple[np.ndarray, ...]:
    """Returns i, j and the distance of `first[i]` and `second[j]` within `reach`, nearest first.

    Points are (x, y). A grid does it, since importing a k-d tree would take longer than a photo.
    """
    row = 1 << 32
    wanted, cells = ((each // reach).astype(np.int64) @ (1, row) for each in (first, second))
    order = np.argsort(cells, kind="stable")
    wanted = (wanted[:, None] + (-row, 0, row)).ravel()
    starts, stops = (np.searchsorted(cells[order], wanted + shift) for shift in (-1, 2))
    counts = stops - starts
    i = np.repeat(np.arange(len(wanted)) // 3, counts)
    j = order[np.arange(len(i)) + np.repeat(stops - counts.cumsum(), counts)]
    distances = np.hypot(*(first[i] - second[j]).T)
    near = np.flatnonzero(distances <= reach)
    near = near[np.argsort(distances[near], kind="stable")]
    return i[near], j[near], distances[near]


def cut(chains: Chains, scale: float) -> Chains:
    """Returns the chains cut at corners and where others meet them, less the very short ones."""
    chains = chains.only(np.diff(chains.bounds) >= _SHORTEST)
    points, at, arm = chains.points, np.arange(len(chains.points)), round(_ARM * scale)
    first, last = chains.limits()
    before = points - points[np.maximum(at - arm, first)]
    after = points[np.minimum(at + arm, last)] - points
    straight = (before * after).sum(1) / (np.hypot(*before.T) * np.hypot(*after.T)).clip(1)
    room = np.minimum(at - first, last - at)
    corners = np.flatnonzero((straight < _CORNER) & (room >= _SHORTEST))

    ends = chains.ends()
    end, met, _ = near_pairs(points[ends], points, _TOUCH * scale)
    is_other = (first[ends[end]] != first[met]) | (abs(ends[end] - met) > 3 * _TOUCH * scale)
    met = met[is_other][np.unique(end[is_other], return_index=True)[1]]

    is_cut = np.zeros(len(points) + 1, bool)
    is_cut[chains.bounds] = True
    for places, clear in (met, _SHORTEST), (corners[np.argsort(straight[corners])], arm):
        for place in places.tolist():
            is_cut[place] |= not is_cut[max(place - clear + 1, 0) : place + clear].any()
    return Chains(points, np.flatnonzero(is_cut))


def refined(pieces: Chains, boundary: np.ndarray | None, scale: float) -> np.ndarray:
    """Returns the points [N, 2] without their staircase, on the crest of `boundary` if given."""
    points = pieces.points.astype(np.float64)
    if boundary is not None:
        across = np.eye(2, dtype=int)[abs(pieces.directions(2)).argmin(1)]
        corner = np.array(boundary.shape[::-1]) - 1
        low, crest, high = (
            boundary[tuple((pieces.points + side * across).clip(0, corner).T[::-1])]
            for side in (-1, 0, 1)
        )
        offsets = (high - low) / (2 * (2 * crest - low - high)).clip(1e-6)
        points += across * np.where(abs(offsets) < 1, offsets, 0)[:, None]
    first, last = pieces.limits()
    at = np.arange(len(points))
    reach = np.minimum(at - first, last - at).clip(max=round(1.5 * scale))
    sums = np.concatenate([np.zeros((1, 2)), points.cumsum(0)])
    return (sums[at + reach + 1] - sums[at - reach]) / (2 * reach + 1)[:, None]
