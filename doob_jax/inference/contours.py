"""From a thinned map to contours: snapped tangents, and whole curves directed by the left rule."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from doob_jax import orientation as left_rule
from doob_jax.inference import pieces
from doob_jax.inference.chains import as_complex, trace
from doob_jax.inference.joining import GAP, join

# As shares of the threshold: the weakest pixel that is followed, and the level that a stretch of
# contour must reach on average.
_FOLLOWED, _KEPT = 0.35, 0.8
# In pixels of full strength: the deepest dip that a contour spans, and the least contour.
_DIP, _SPECK = 5.0, 7.0
_STEM = 6  # points over which the direction of a contour's end is taken


class Contour(NamedTuple):
    """A curve with the occluder on the left of one who walks along it."""

    points: np.ndarray  # float32 [N, 2], (x, y) in order, about a pixel apart
    strength: float  # the mean boundary probability
    closed: bool  # whether the last point joins the first


class Junction(NamedTuple):
    """A T-junction, where one contour disappears behind another. Both are given by index."""

    point: tuple[float, float]
    front: int
    behind: int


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
    thin: np.ndarray, tangent: np.ndarray, threshold: float, *, boundary: np.ndarray | None = None
) -> list[Contour]:
    """Returns whole contours that reach `threshold`, longest first.

    They are followed through weak stretches and short gaps, and each has one side in front. With
    `boundary`, points lie on its crest. Specks, and pixels of unknown θ, are left out.
    """
    thin, tangent = np.asarray(thin), np.asarray(tangent)
    scale, floor = _scale(thin.shape), max(_FOLLOWED * threshold, 1e-6)
    is_marked = (thin >= floor) & ~np.isnan(tangent)
    parts = pieces.cut(trace(thin * is_marked, drop_doubles=True), scale)
    if not len(parts.points):
        return []
    x, y = parts.points.T
    along = left_rule.from_tangent(*parts.directions(wraps=False).T)
    votes = np.cos(along - tangent[y, x]) * thin[y, x]
    samples = np.c_[pieces.refined(parts, boundary, scale), thin[y, x]]
    contours = []
    for path, closed in join(parts, samples[:, 2], votes, is_marked, scale):
        whole = samples[np.concatenate(path)]
        gain = (whole[:, 2] - _KEPT * threshold).clip(0).sum()
        if whole[:, 2].max() >= threshold and (closed or gain > _SPECK * scale):
            contours += _strong_parts(_bridged(whole, closed, floor), closed, threshold, scale)
    return _extended(sorted(contours, key=lambda each: -len(each.points)), scale)


def find_junctions(contours: Sequence[Contour]) -> list[Junction]:
    """Returns where a contour ends on the far side of another, which so passes in front of it."""
    return [
        Junction((float(point[0]), float(point[1])), other, index)
        for index, _, other, point, is_behind in _landings(contours, 0.01)
        if is_behind
    ]


def _scale(shape: tuple[int, ...]) -> float:
    """Returns by how much lengths in pixels grow for a large image, of which more is also seen."""
    return max(1.0, shape[0] * shape[1] / (320 * 480)) ** 0.3


def _bridged(samples: np.ndarray, closed: bool, strength: float) -> np.ndarray:
    """Returns (x, y, strength) [N, 3] with points of `strength` put into the gaps."""
    steps = np.diff(samples, axis=0, append=samples[:1] if closed else samples[-1:])
    counts = np.hypot(steps[:, 0], steps[:, 1]).astype(int).clip(1)
    origin = np.repeat(np.arange(len(samples)), counts)
    shares = (np.arange(len(origin)) - (counts.cumsum() - counts)[origin]) / counts[origin]
    filled = samples[origin] + shares[:, None] * steps[origin]
    filled[shares > 0, 2] = strength
    return filled


def _strong_parts(
    samples: np.ndarray, closed: bool, threshold: float, scale: float
) -> list[Contour]:
    """Returns the stretches of a path in which strong points outweigh weak ones."""
    if closed:  # if it must be opened, that is where it is weakest
        samples = np.roll(samples, -samples[:, 2].argmin(), axis=0)
    sums = np.r_[0, (samples[:, 2] - _KEPT * threshold).cumsum()]
    stretches = list(_rises(sums, _DIP * scale))
    parted = sum(sums[stop] - sums[start] - _DIP * scale for start, stop in stretches)
    if closed := closed and bool(sums[-1] > max(parted, _DIP * scale / 2)):
        stretches = [(0, len(samples))]
    least = 0 if closed else _SPECK * scale
    kept = (samples[start:stop] for start, stop in stretches if sums[stop] - sums[start] > least)
    return [
        Contour(part[:, :2].astype(np.float32), float(part[:, 2].mean()), closed)
        for part in kept
        if part[:, 2].max() >= threshold
    ]


def _rises(values: np.ndarray, least: float) -> Iterator[tuple[int, int]]:
    """Yields the spans over which `values` rise by `least` or more, never falling by as much."""
    is_rising = np.diff(values) > 0
    turns = np.flatnonzero(np.r_[True, is_rising[1:] != is_rising[:-1], True])
    low = high = (0.0, 0)
    for here in (*zip(values[turns].tolist(), turns.tolist(), strict=True), (-np.inf, 0)):
        high = max(high, here)
        if here[0] < max(low[0], high[0] - least):
            if high[0] - low[0] >= least:
                yield low[1], high[1]
            low = high = here


def _extended(contours: list[Contour], scale: float) -> list[Contour]:
    """Takes each end that stops just short of another contour on to it."""
    for index, end, _, point, _ in _landings(contours, 0.7 * GAP * scale):
        points = contours[index].points[:: 1 if end else -1]
        steps = int(np.hypot(*(point - points[-1]))) + 2
        points = np.r_[points, np.linspace(points[-1], point, steps, dtype=np.float32)[1:]]
        contours[index] = contours[index]._replace(points=points[:: 1 if end else -1])
    return contours


def _landings(
    contours: Sequence[Contour], reach: float
) -> list[tuple[int, int, int, np.ndarray, bool]]:
    """Finds the ends that point at the middle of a contour within `reach`.

    Returns for each: its contour, 0 or 1 for its start or end, the contour and point that it
    meets, and whether it comes from that one's right, which is behind.
    """
    if not contours:
        return []
    sizes, is_closed = np.array([(len(each.points), each.closed) for each in contours]).T
    points, owners = np.concatenate([each.points for each in contours]), np.arange(len(sizes))
    first, last, owners = sizes.cumsum() - sizes, sizes.cumsum() - 1, owners.repeat(sizes)
    ends = np.c_[first, last][is_closed == 0].ravel()
    places = as_complex(points)

    def moved(at: np.ndarray, by: np.ndarray | int) -> np.ndarray:
        return places[(at + by).clip(first[owners[at]], last[owners[at]])]

    end, met, gaps = pieces.near_pairs(points[ends], points, reach)
    start, is_last = ends[end], end % 2
    stem = places[start] - moved(start, np.where(is_last, -_STEM, _STEM))
    bar = moved(met, _STEM // 2) - moved(met, -_STEM // 2)
    room = np.minimum(met - first[owners[met]], last[owners[met]] - met)
    fits = np.flatnonzero(
        ((owners[start] != owners[met]) | (abs(start - met) > 3 * max(reach, _STEM)))
        & ((gaps < 2) | (abs(np.angle((places[met] - places[start]) * stem.conj())) < 0.6))
        & ((room >= _STEM // 2) | (is_closed[owners[met]] > 0))
    )
    fits = fits[np.unique(end[fits], return_index=True)[1]]
    is_behind = (stem * bar.conj()).imag < 0
    columns = owners[start], is_last, owners[met], points[met], is_behind
    return [
        (int(index), int(side), int(other), point, bool(behind))
        for index, side, other, point, behind in zip(*(c[fits] for c in columns), strict=True)
    ]
