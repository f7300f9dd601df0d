"""Moves contours that were found in a small copy of a photo onto the photo's own edges."""

import numpy as np

from doob_jax import orientation
from doob_jax.compilation import compiled
from doob_jax.inference.chains import Chains

_REACH = 1.3  # how far a contour may move, in pixels of the small copy
_ROUNDING = 0.25  # and how far smoothing may move it, along x and y
_SPACING = 2.0  # pixels between its points
_PULL = 0.5  # an edge at the end of that reach counts for so much less
_STIFFNESS = 0.12  # the cost of a step sideways by one pixel, in units of the usual edge
_SIDESTEP = 2  # the longest such step
_FAINT = 6.0  # levels; below this contrast, the photo has little say


def snap(chains: Chains, photo: np.ndarray, scale: float) -> Chains:
    """Returns chains of float points smoothed, resampled and moved along their normals.

    Each takes the path that gathers most contrast in RGB `photo` with least wavering. `scale` is
    how many of the photo's pixels one of the small copy's spans.
    """
    if not len(chains.points):
        return chains
    # Moving no further than rounding did takes out the staircase, and leaves the corners.
    moves = _smoothed(chains.points, chains, 3) - chains.points
    points = chains.points + moves.clip(-_ROUNDING * scale, _ROUNDING * scale)
    chains = _resampled(chains._replace(points=points))
    at, span = np.arange(len(chains.points)), int(scale / _SPACING) + 1
    first, last = chains.limits()
    along = chains.points[np.minimum(at + span, last)] - chains.points[np.maximum(at - span, first)]
    normals = np.stack(orientation.normal_of(*along.T), 1) / (np.hypot(*along.T)[:, None] + 1e-9)
    reach, gap = int(np.ceil(_REACH * scale)), max(1, int(scale / 5))  # large photos are soft
    gains = _contrasts(chains.points, normals, np.ascontiguousarray(photo), reach, gap)
    gains *= 1 - _PULL * np.linspace(-1, 1, 2 * reach + 1, dtype=np.float32) ** 2
    gains /= gains.max(1, keepdims=True) + _FAINT
    gains[:, reach] += 1e-4  # with no edge in sight, stay
    offsets = _best_paths(gains, chains.bounds)[:, None] - reach
    return chains._replace(points=chains.points + normals * _smoothed(offsets, chains, 1))


def _smoothed(values: np.ndarray, chains: Chains, times: int) -> np.ndarray:
    """Averages [N, C] along each chain, but for its ends."""
    values, ends = values.astype(np.float64), chains.ends()
    for _ in range(times):
        kept = values[ends]
        values[1:-1] = (values[:-2] + 2 * values[1:-1] + values[2:]) / 4
        values[ends] = kept
    return values


def _resampled(chains: Chains) -> Chains:
    """Returns the chains with evenly spaced points, and at least two each."""
    walked = np.r_[0, np.hypot(*np.diff(chains.points, axis=0).T).cumsum()]
    start, stop = walked[chains.ends()].reshape(-1, 2).T
    counts = ((stop - start) / _SPACING).astype(int) + 2
    bounds, owner = np.r_[0, counts.cumsum()], np.arange(len(counts)).repeat(counts)
    steps = (stop - start) / (counts - 1)
    places = start[owner] + steps[owner] * (np.arange(len(owner)) - bounds[owner])
    return Chains(
        np.stack([np.interp(places, walked, axis) for axis in chains.points.T], 1), bounds
    )


@compiled
def _contrasts(
    points: np.ndarray, normals: np.ndarray, photo: np.ndarray, reach: int, gap: int
) -> np.ndarray:
    """Returns [N, 2·reach + 1]: along each normal, the change of colour over ±`gap` pixels."""
    height, width, _ = photo.shape
    contrasts = np.empty((len(points), 2 * reach + 1), np.float32)
    profile = np.empty((2 * (reach + gap) + 1, 3), np.float32)
    for i in range(len(points)):
        for k in range(len(profile)):
            x = min(max(points[i, 0] + (k - reach - gap) * normals[i, 0], 0.0), width - 1.0)
            y = min(max(points[i, 1] + (k - reach - gap) * normals[i, 1], 0.0), height - 1.0)
            left, top = int(x), int(y)
            right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
            u, v = x - left, y - top
            for c in range(3):
                upper = (1 - u) * photo[top, left, c] + u * photo[top, right, c]
                lower = (1 - u) * photo[bottom, left, c] + u * photo[bottom, right, c]
                profile[k, c] = (1 - v) * upper + v * lower
        for k in range(2 * reach + 1):
            squares = 0.0
            for c in range(3):
                squares += (profile[k + 2 * gap, c] - profile[k, c]) ** 2
            contrasts[i, k] = (squares / 3) ** 0.5
    return contrasts


@compiled
def _best_paths(gains: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Returns a column for each row of `gains`, by dynamic programming along each chain."""
    choices, path = gains.shape[1], np.empty(len(gains), np.int64)
    for chain in range(len(bounds) - 1):
        start, stop = bounds[chain], bounds[chain + 1]
        for i in range(start + 1, stop):
            for k in range(choices):
                j = _best_source(gains[i - 1], k, _SIDESTEP, _STIFFNESS)
                gains[i, k] += gains[i - 1, j] - _STIFFNESS * abs(j - k)
        path[stop - 1] = _best_source(gains[stop - 1], choices // 2, choices, 0.0)
        for i in range(stop - 2, start - 1, -1):
            path[i] = _best_source(gains[i], path[i + 1], _SIDESTEP, _STIFFNESS)
    return path


@compiled
def _best_source(totals: np.ndarray, column: int, reach: int, cost: float) -> int:
    """Returns the column within `reach` whose total is highest, after the `cost` of each step."""
    source = column
    best = -np.inf
    for j in range(max(column - reach, 0), min(column + reach + 1, len(totals))):
        value = totals[j] - cost * abs(j - column)
        if value > best:
            best = value
            source = j
    return source
