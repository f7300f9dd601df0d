"""A picture of new labels, for checking them by eye."""

import cv2
import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.viz import overlay

_MAX_SIDE = 1600
_HATCH = np.array([70, 40, 120], np.uint8)  # over ignored regions


def draw_preview(image: np.ndarray | None, annotation: Annotation) -> np.ndarray:
    """Returns the arrows over `image`, or over grey, beside the relief that they describe."""
    boundary, theta = annotation
    if image is None:
        image = np.full((*boundary.shape, 3), 128, np.uint8)
    lines = boundary.astype(np.float32), np.where(boundary, np.nan, 0) if theta is None else theta
    panels = [draw(image, *lines, 0.5) for draw in (overlay.draw_arrows, overlay.draw_relief)]
    if annotation.ignore is not None:
        stripe = round(4 * overlay.stroke_scale(boundary.shape))
        hatched = annotation.ignore & (np.indices(boundary.shape).sum(0) // stripe % 2 == 0)
        panels[0][hatched] = panels[0][hatched] // 2 + _HATCH
    if (shrink := max(boundary.shape) / _MAX_SIDE) > 1:
        size = [max(1, round(side / shrink)) for side in boundary.shape[::-1]]
        panels = [cv2.resize(panel, size, interpolation=cv2.INTER_AREA) for panel in panels]
    return np.hstack(panels)
