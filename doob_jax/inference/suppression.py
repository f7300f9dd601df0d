"""Non-maximum suppression of a boundary map, as DOOBNet's benchmark does it.

The arithmetic is shifts and sums, written once for NumPy and JAX. A NumPy map is suppressed by
NumPy, with nothing to compile or import; a JAX map by JAX, also under `jit` and `vmap`.
"""

import cv2
import numpy as np

from doob_jax.orientation import Array

RADIUS = 4  # of the triangle filter that smooths the map before its normals are taken
MARGIN = 1.01  # a neighbour must be this many times stronger to suppress a pixel
FADE = 5  # rows and columns at each border that fade to zero
_REACH = RADIUS + 2  # how far away a pixel's result looks
_BAND_PIXELS = 1 << 18  # NumPy takes this many at a time, which bounds its temporary arrays


def suppress(boundary: Array) -> Array:
    """Returns float32 `boundary` [H, W] with zero wherever it is not a peak across the boundary."""
    xp = boundary.__array_namespace__()
    boundary = xp.asarray(boundary, dtype=xp.float32)
    rows = max(_BAND_PIXELS // boundary.shape[1], 8 * _REACH) if xp is np else len(boundary)
    bands = []
    for top in range(0, len(boundary), rows):
        above = min(top, _REACH)
        bands.append(_peaks(boundary[top - above : top + rows + _REACH])[above : above + rows])
    return xp.concatenate(bands) * _fade(*boundary.shape)


def _peaks(boundary: Array) -> Array:
    xp = boundary.__array_namespace__()
    x, y = _normals(boundary)
    right, left = xp.maximum(x, 0), xp.maximum(-x, 0)

    # Bilinear samples one pixel away touch only the eight neighbours.
    padded = xp.pad(boundary, 1, mode="edge")
    middle = padded[:, 1:-1]
    to_right, to_left = padded[:, 2:] - middle, padded[:, :-2] - middle

    def sample(rows: slice, right: Array, left: Array) -> Array:
        near = boundary + right * to_right[1:-1] + left * to_left[1:-1]
        far = middle[rows] + right * to_right[rows] + left * to_left[rows]
        return near + y * (far - near)

    rival = xp.maximum(sample(slice(2, None), right, left), sample(slice(-2), left, right))
    return boundary * (MARGIN * boundary >= rival)


def _normals(boundary: Array) -> tuple[Array, Array]:
    """Returns the unit normal (x, y) of the ridge through each pixel, with y ≥ 0."""
    xp = boundary.__array_namespace__()
    smooth = _smooth_down(_smooth_down(xp.pad(boundary, RADIUS, mode="symmetric")).T).T
    along_y = _difference_down(smooth)
    x = _difference_down(_difference_down(smooth.T)).T + 1e-5
    y = _difference_down(along_y) * xp.sign(-_difference_down(along_y.T).T)
    length = xp.sqrt(x * x + y * y) + 1e-30
    return x / xp.copysign(length, y), abs(y) / length


def _smooth_down(padded: Array) -> Array:
    """Applies the triangle filter to columns, as two box filters. It uses up the padding."""
    for _ in range(2):
        size = len(padded) - RADIUS
        padded = sum((padded[i + 1 : i + 1 + size] for i in range(RADIUS)), padded[:size])
    return padded / (RADIUS + 1) ** 2


def _difference_down(values: Array) -> Array:
    """Returns central differences along columns, one-sided at the ends."""
    xp = values.__array_namespace__()
    return xp.gradient(values, axis=0) if len(values) > 1 else xp.zeros_like(values)


def _fade(height: int, width: int) -> np.ndarray:
    span = min(FADE, height // 2, width // 2)

    def ramp(size: int) -> np.ndarray:
        rise = np.ones(size, np.float32)
        rise[:span] = np.linspace(0, 1, span, endpoint=False)
        return rise * rise[::-1]

    return ramp(height)[:, None] * ramp(width)


def suppress_if_thick(boundary: np.ndarray) -> np.ndarray | None:
    """Returns a float32 map [H, W] suppressed, or None if it has been suppressed already.

    That shows in how much of it lies in blocks of 2×2 and 3×3, and in how little is left to remove.
    """
    total = _dot(boundary, boundary)
    in_blocks = (cv2.erode(boundary, np.ones((side, side), np.uint8)) for side in (2, 3))
    if _dot(next(in_blocks), boundary) <= 0.1 * total:
        return None
    thin = suppress(boundary)
    is_wide = _dot(next(in_blocks), boundary) > 0.15 * total
    kept = _dot(thin, boundary) / (_dot(_fade(*boundary.shape) * boundary, boundary) or 1)
    return thin if is_wide or kept < 0.93 else None


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.einsum("yx,yx->y", first, second).sum())  # BLAS would start threads of its own
