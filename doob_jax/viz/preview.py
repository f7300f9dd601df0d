"""A picture of new labels, for checking them by eye."""

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.data.annotations import Annotation
from doob_jax.inference import pieces
from doob_jax.inference.chains import trace
from doob_jax.inference.contours import Contour
from doob_jax.viz import overlay

_MAX_SIDE = 1600
_HATCH = np.array([70, 40, 120], np.uint8)  # over ignored regions


def draw_preview(image: np.ndarray | None, annotation: Annotation) -> np.ndarray:
    """Returns the arrows over `image`, or over grey, beside the relief that they describe."""
    boundary, theta = annotation
    if image is None:
        image = np.full((*boundary.shape, 3), 128, np.uint8)
    lines = boundary.astype(np.float32), np.where(boundary, np.nan, 0) if theta is None else theta
    marks, angles, step = overlay.coarsen(*lines, 0.5)
    known = _as_labelled(marks * ~np.isnan(angles), angles, step)
    unknown = _as_labelled(marks * np.isnan(angles), np.zeros_like(angles), step)
    panels = [overlay.draw_contours(image, known, unknown), overlay.draw_relief(image, *lines, 0.5)]
    if annotation.ignore is not None:
        stripe = round(4 * overlay.stroke_scale(boundary.shape))
        hatched = annotation.ignore & (np.indices(boundary.shape).sum(0) // stripe % 2 == 0)
        panels[0][hatched] = panels[0][hatched] // 2 + _HATCH
    if (shrink := max(boundary.shape) / _MAX_SIDE) > 1:
        size = [max(1, round(side / shrink)) for side in boundary.shape[::-1]]
        panels = [cv2.resize(panel, size, interpolation=cv2.INTER_AREA) for panel in panels]
    return np.hstack(panels)


def _as_labelled(marks: np.ndarray, theta: np.ndarray, step: int) -> list[Contour]:
    """Returns labels' lines with nothing joined or overruled, from a grid `step` pixels apart."""
    chains = trace(marks, drop_doubles=True)
    x, y = chains.points.T
    votes = np.cos(orientation.from_tangent(*chains.directions().T) - theta[y, x])
    points = ((pieces.refined(chains, None, 1) + 0.5) * step - 0.5).astype(np.float32)
    contours = []
    for span in chains.spans():
        is_forward = np.convolve(votes[span], np.ones(5))[2:-2] >= 0
        cuts = np.flatnonzero(np.diff(is_forward)) + 1
        for run, start in zip(np.split(points[span], cuts), [0, *cuts], strict=True):
            if len(run) > 2:
                contours.append(Contour(run if is_forward[start] else run[::-1], 1.0, False))
    return contours
