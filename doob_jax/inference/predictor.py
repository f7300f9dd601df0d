"""Runs a trained model on images of any size."""

import os
from pathlib import Path

import jax
import numpy as np

from doob_jax.data.images import as_rgb, read_image
from doob_jax.inference import canvas
from doob_jax.inference.contours import snap_tangents
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.thinning import thin_boundary
from doob_jax.models.network import Network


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
        seen, boundary, theta = self._resized(image)
        thin = thin_boundary(seen, boundary)
        return Prediction(boundary, theta, thin, snap_tangents(thin, theta))

    def maps(self, image: np.ndarray | str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns only `boundary` and `orientation`."""
        return self._resized(image)[1:]

    def _resized(
        self, image: np.ndarray | str | os.PathLike[str]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the network's own boundary map, and then that and θ at the image's size."""
        image = _as_image(image)
        _, seen, predicted = self.on_canvas(image)
        shape = image.shape[:2]
        boundary = canvas.resize_boundary(seen, shape)
        return seen, boundary, canvas.resize_orientation(predicted, shape)

    def on_canvas(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns an RGB image at the size that the network sees it, and the network's outputs."""
        fit = canvas.choose_canvas(image.shape[0], image.shape[1], self.network.architecture.area)
        images = canvas.to_canvas(image, fit)[None]
        boundary, predicted = jax.device_get(self.network(images))
        content = np.s_[0, : fit.content[0], : fit.content[1]]
        return images[content], boundary[content], predicted[content]


def _as_image(image: np.ndarray | str | os.PathLike[str]) -> np.ndarray:
    return read_image(Path(image)) if isinstance(image, str | os.PathLike) else as_rgb(image)
