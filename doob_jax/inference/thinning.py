"""The one way from a network's map to the contours that are delivered, drawn and scored."""

import math

import cv2
import numpy as np

from doob_jax.inference.chains import trace
from doob_jax.inference.suppression import suppress

REDRAW_SCALE = 1.3  # enlarged by more than this, ridges are too wide for suppression to thin


def thin_boundary(seen: np.ndarray, boundary: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """Returns the contours [H, W] of `boundary` [H, W], which is the network's `seen` resized."""
    if math.sqrt(boundary.size / seen.size) > REDRAW_SCALE:
        return _redraw(suppress(seen), photo)
    return suppress(boundary)


def _redraw(thin: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """Returns a suppressed map at the size of a much larger photo, one pixel wide on its edges."""
    from doob_jax.inference.snapping import snap

    shape = photo.shape[:2]
    scale = np.array(shape[::-1]) / thin.shape[::-1]
    chains = trace(thin > 0.005)
    chains = snap(chains._replace(points=(chains.points + 0.5) * scale - 0.5), photo, scale.max())
    points = np.rint(chains.points).astype(np.int32)
    lines = [points[span] for span in chains.spans()]
    drawn = cv2.polylines(np.zeros(shape, np.float32), lines, False, (1,))
    strength = cv2.resize(cv2.dilate(thin, np.ones((3, 3), np.uint8)), shape[::-1])
    return np.multiply(drawn, strength, out=drawn)
