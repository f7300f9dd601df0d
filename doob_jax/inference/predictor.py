"""Runs a trained model on images of any size."""

import math
import os
from pathlib import Path

import cv2
import jax
import numpy as np

from doob_jax.data.images import as_rgb, read_image
from doob_jax.inference import canvas
from doob_jax.inference.contours import link_chains, snap_tangents
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.suppression import suppress
from doob_jax.models.network import Network

REDRAW_SCALE = 2  # enlarged by more than this, ridges are too wide for suppression to thin


class Predictor:
    """Finds occlusion boundaries. Each image's result depends on that image alone.

    Attributes:
        network: Runs on batches as they are, with no resizing or suppression.
        threshold: The probability from which a boundary is worth showing.
    """

    def __init__(self, network: Network, threshold: float = 0.5) -> None:
        self.network, self.threshold = network, threshold

    def __call__(self, image: np.ndarray | str | os.PathLike[str]) -> Prediction:
        """Returns the four maps of an RGB array or an image file, at its size."""
        image = _as_image(image)
        _, small, predicted = self.on_canvas(image)
        shape = image.shape[:2]
        boundary = canvas.resize_boundary(small, shape)
        theta = canvas.resize_orientation(predicted, shape)
        if math.sqrt(boundary.size / small.size) > REDRAW_SCALE:
            thin = _redraw(suppress(small), shape)
        else:
            thin = suppress(boundary)
        return Prediction(boundary, theta, thin, snap_tangents(thin, theta))

    def maps(self, image: np.ndarray | str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns only `boundary` and `orientation`, which is all that scoring needs."""
        image = _as_image(image)
        _, small, predicted = self.on_canvas(image)
        shape = image.shape[:2]
        return canvas.resize_boundary(small, shape), canvas.resize_orientation(predicted, shape)

    def on_canvas(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns an RGB image at the size that the network sees it, and the network's outputs."""
        fit = canvas.choose_canvas(image.shape[0], image.shape[1], self.network.architecture.area)
        images = canvas.to_canvas(image, fit)[None]
        boundary, predicted = jax.device_get(self.network(images))
        content = np.s_[0, : fit.content[0], : fit.content[1]]
        return images[content], boundary[content], predicted[content]


def _as_image(image: np.ndarray | str | os.PathLike[str]) -> np.ndarray:
    return read_image(Path(image)) if isinstance(image, str | os.PathLike) else as_rgb(image)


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
