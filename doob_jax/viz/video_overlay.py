"""One frame of the video overlay. Nothing in it jumps when a probability changes a little."""

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.viz.overlay import LINE_COLOUR, stroke_scale

_ARROW_COLOUR = (255, 235, 60)
_ARROW_HEAD = np.array([5, -3.4 + 3j, -2, -3.4 - 3j])  # corners as x + iy, pointing along x
_CELL = 26  # arrows keep to a grid, since those spaced along a contour move whenever it breaks
_SUBPIXEL_BITS = 4


def draw_frame(
    image: np.ndarray, boundary: np.ndarray, theta: np.ndarray, threshold: float
) -> np.ndarray:
    """Returns uint8 RGB `image` with boundaries that fade in around `threshold`, and arrows with
    the occluder on their left wherever `theta` is not NaN."""
    opacity = np.clip((boundary - threshold) / 0.25 + 0.5, 0, 1)
    ink = np.empty_like(image)
    ink[:] = np.tile(np.array(LINE_COLOUR, np.uint8), (image.shape[1], 1))
    picture = cv2.blendLinear(cv2.convertScaleAbs(image, alpha=0.8), ink, 1 - opacity, opacity)

    scale = stroke_scale(image.shape)
    y, x = _arrow_places(boundary, (boundary >= threshold) & ~np.isnan(theta), _CELL * scale)
    along_x, along_y = orientation.tangent(theta[y, x])
    corners = (x + 1j * y)[:, None] + (along_x + 1j * along_y)[:, None] * _ARROW_HEAD * scale
    for head in np.stack([corners.real, corners.imag], axis=-1):
        points = np.rint(head * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(picture, [points], _ARROW_COLOUR, cv2.LINE_AA, _SUBPIXEL_BITS)
    return picture


def _arrow_places(
    boundary: np.ndarray, allowed: np.ndarray, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each grid cell with a boundary across it, a strong pixel near its centre."""
    y, x = np.divmod(np.flatnonzero(allowed), allowed.shape[1])
    (row, down), (column, across) = np.divmod(y / cell, 1), np.divmod(x / cell, 1)
    cost = np.hypot(down - 0.5, across - 0.5) - 0.5 * boundary[y, x]
    order = np.argsort(cost)
    cells = (row * allowed.shape[1] + column)[order]
    _, best, sizes = np.unique(cells, return_index=True, return_counts=True)
    chosen = order[best[sizes >= cell**2 / 20]]
    return y[chosen], x[chosen]
