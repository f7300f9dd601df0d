"""Moves a contour that was found in a small copy of a photo onto the photo's own edge."""

import numpy as np

from doob_jax.compilation import compiled

_REACH = 1.3  # how far a contour may move, in pixels of the small copy
_SPACING = 2.0  # pixels between its points
_PULL = 0.5  # an edge at the end of that reach counts for so much less
_STIFFNESS = 0.12  # the cost of a step sideways by one pixel, in units of the usual edge
_FAINT = 6.0  # levels; below this contrast, the photo has little say


@compiled
def snap(points: np.ndarray, photo: np.ndarray, scale: float) -> np.ndarray:
    """Returns a chain's points [N, 2] of (x, y) smoothed, resampled and moved along its normals.

    Its path is the one that gathers most contrast in RGB `photo` with least wavering. `scale` is
    how many of the photo's pixels one of the small copy's spans.
    """
    if len(points) < 2:
        return points
    points = points.copy()
    for _ in range(3):  # take out the small copy's staircase
        points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4
    walked = np.zeros(len(points))
    walked[1:] = np.cumsum(np.hypot(points[1:, 0] - points[:-1, 0], points[1:, 1] - points[:-1, 1]))
    places = np.linspace(0, walked[-1], int(walked[-1] / _SPACING) + 2)
    x, y = np.interp(places, walked, points[:, 0]), np.interp(places, walked, points[:, 1])
    count, reach, span = len(x), int(np.ceil(_REACH * scale)), int(scale / _SPACING) + 1
    normals, contrast = np.zeros((count, 2)), np.zeros((count, 2 * reach + 1))
    gap = max(1, int(scale / 5))  # large photos are soft at their own resolution
    profile = np.zeros((2 * (reach + gap) + 1, 3))
    for i in range(count):
        before, after = max(i - span, 0), min(i + span, count - 1)
        along_x, along_y = x[after] - x[before], y[after] - y[before]
        length = np.hypot(along_x, along_y) + 1e-9
        normals[i, 0], normals[i, 1] = along_y / length, -along_x / length
        for k in range(len(profile)):
            offset = k - reach - gap
            _sample(photo, x[i] + offset * normals[i, 0], y[i] + offset * normals[i, 1], profile[k])
        for k in range(2 * reach + 1):
            squares = 0.0
            for channel in range(3):
                squares += (profile[k + 2 * gap, channel] - profile[k, channel]) ** 2
            contrast[i, k] = np.sqrt(squares / 3) * (1 - _PULL * (k / reach - 1) ** 2)
        contrast[i] /= contrast[i].max() + _FAINT
    offsets = _best_path(contrast) - reach
    return np.stack((x + offsets * normals[:, 0], y + offsets * normals[:, 1]), 1)


@compiled
def _sample(photo: np.ndarray, x: float, y: float, colour: np.ndarray) -> None:
    height, width, _ = photo.shape
    x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
    left, top = int(x), int(y)
    right, bottom, u, v = min(left + 1, width - 1), min(top + 1, height - 1), x - left, y - top
    for c in range(3):
        upper = (1 - u) * photo[top, left, c] + u * photo[top, right, c]
        colour[c] = (1 - v) * upper + v * (
            (1 - u) * photo[bottom, left, c] + u * photo[bottom, right, c]
        )


@compiled
def _best_path(gains: np.ndarray) -> np.ndarray:
    """Returns a column for each row of `gains`, by dynamic programming, lightly smoothed."""
    count, choices = gains.shape
    came_from = np.zeros((count, choices), np.int64)
    gains[0, choices // 2] += 1e-6  # with no edge in sight, stay
    for i in range(1, count):
        for k in range(choices):
            best = -np.inf
            for j in range(max(k - 2, 0), min(k + 3, choices)):
                value = gains[i - 1, j] - _STIFFNESS * abs(j - k)
                if value > best:
                    best, came_from[i, k] = value, j
            gains[i, k] += best
    path, k = np.zeros(count), gains[-1].argmax()
    for i in range(count - 1, -1, -1):
        path[i], k = k, came_from[i, k]
    path[1:-1] = (path[:-2] + 2 * path[1:-1] + path[2:]) / 4
    return path
