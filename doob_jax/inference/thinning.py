"""The one way from a network's map to the contours that are delivered, drawn and scored."""

import math

import cv2
import numpy as np

from doob_jax.inference.contours import link_chains
from doob_jax.inference.suppression import suppress

REDRAW_SCALE = 2  # enlarged by more than this, ridges are too wide for suppression to thin


def thin_boundary(seen: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    """Returns the contours [H, W] of `boundary` [H, W], which is the network's `seen` resized."""
    if math.sqrt(boundary.size / seen.size) > REDRAW_SCALE:
        return _redraw(suppress(seen), boundary.shape)
    return suppress(boundary)


def _redraw(thin: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a suppressed map at a much larger `shape`, with its contours still one pixel wide."""
    scale = np.array(shape[::-1]) / thin.shape[::-1]
    lines = []
    for chain in link_chains(thin > 0.005):
        points = chain.astype(np.float64)
        for _ in range(3):  # take out the small map's staircase
            points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4
        lines.append(np.rint((points + 0.5) * scale - 0.5).astype(np.int32))
    drawn = cv2.polylines(np.zeros(shape, np.float32), lines, False, (1,))
    strength = cv2.resize(cv2.dilate(thin, np.ones((3, 3), np.uint8)), shape[::-1])
    return np.multiply(drawn, strength, out=drawn)
