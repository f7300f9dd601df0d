"""Runs a trained model on images of any size."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, overload

import jax
import numpy as np

from doob_jax.data.images import as_rgb, read_image
from doob_jax.datasets.scale import NATIVE_PIXELS, shrink, tiled_area
from doob_jax.errors import UserError
from doob_jax.inference import canvas
from doob_jax.inference.batching import Batcher
from doob_jax.inference.contours import snap_tangents
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.thinning import thin_boundary
from doob_jax.inference.tiles import in_tiles
from doob_jax.models.forks import check_process
from doob_jax.models.network import Network

Image = np.ndarray | str | os.PathLike[str]
Images = list[Any] | tuple[Any, ...]

_ACCELERATOR_BATCH = 8  # a CPU gains nothing from batches


class Predictor:
    """Finds occlusion boundaries. Each image's result depends on that image alone.

    Threads may share one, and their images then share batches.

    Attributes:
        network: Runs on batches as they are, with no resizing or suppression.
        threshold: The probability from which a boundary is worth showing.
        threads: How many callers it takes to keep the device busy.
    """

    def __init__(self, network: Network, threshold: float = 0.5, batch_size: int = 0) -> None:
        self.network, self.threshold = network, threshold
        size = batch_size or (1 if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH)
        self.threads = size + min(max(os.cpu_count() or 1, 2), 8)
        self._run = Batcher(lambda images: self.network.compiled(images), size)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.network, self.threshold)

    @overload
    def __call__(self, image: Images) -> list[Prediction]: ...
    @overload
    def __call__(self, image: Image) -> Prediction: ...
    def __call__(self, image: Any) -> Any:
        """Returns the four maps of an RGB array or an image file, at its size.

        A list of them, or a batch [B, H, W, C], gives a list.
        """
        return self._each(self._predict, image)

    def maps(self, image: Any) -> Any:
        """As calling it, but gives only `boundary` and `orientation`."""
        return self._each(lambda rgb: self._resized(rgb)[1:], image)

    def on_canvas(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns an RGB image at the size that the network sees it, and the network's outputs."""
        architecture, (height, width) = self.network.architecture, image.shape[:2]
        if kept := tiled_area(height, width, architecture.area, architecture.budget):
            seen = shrink(image, kept)
            return seen, *in_tiles(self._run, seen, architecture.area or NATIVE_PIXELS)
        fit = canvas.choose_canvas(height, width, architecture.area)
        seen = canvas.to_canvas(image, fit)
        boundary, predicted = self._run(seen)
        content = np.s_[: fit.content[0], : fit.content[1]]
        return seen[content], boundary[content], predicted[content]

    def _each[Found](self, work: Callable[[np.ndarray], Found], given: Any) -> Found | list[Found]:
        check_process()
        if not _is_several(given):
            return work(_as_image(given))

        def numbered(index: int) -> Found:
            try:
                return work(_as_image(given[index]))
            except UserError as error:
                raise UserError(f"image {index}: {error}") from error

        pool = ThreadPoolExecutor(self.threads)
        try:
            return list(pool.map(numbered, range(len(given))))
        finally:
            pool.shutdown(cancel_futures=True)

    def _predict(self, image: np.ndarray) -> Prediction:
        seen, boundary, theta = self._resized(image)
        thin = thin_boundary(seen, boundary, image)
        return Prediction(boundary, theta, thin, snap_tangents(thin, theta))

    def _resized(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the network's own boundary map, and then that and θ at the image's size."""
        _, seen, predicted = self.on_canvas(image)
        shape = image.shape[:2]
        boundary = _without_noise(canvas.resize_boundary(seen, shape), 16)
        return seen, boundary, _without_noise(canvas.resize_orientation(predicted, shape), 12)


def _is_several(given: Any) -> bool:
    """Returns whether it is a list of images or a batch, and not one image's rows."""
    if isinstance(given, list | tuple):
        return not given or not isinstance(given[0], list | tuple)
    return getattr(given, "ndim", 0) == 4


def _as_image(image: Image) -> np.ndarray:
    return read_image(Path(image)) if isinstance(image, str | os.PathLike) else as_rgb(image)


def _without_noise(values: np.ndarray, bits: int) -> np.ndarray:
    """Keeps `bits` binary places, in place. The rest mean nothing, and would not compress."""
    values *= 2**bits
    np.trunc(values, out=values)
    values *= 2**-bits
    return values
