"""Gathering the images of several threads into batches for one device."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


@dataclasses.dataclass(eq=False)
class _Request:
    image: np.ndarray
    outputs: list[np.ndarray] | None = None


class Batcher:
    """Runs `function` on one image at a time, or on `size` of one shape while others are waiting.

    No thread waits for a batch to fill: images gather while the device is busy. A short batch is
    padded, so that each shape compiles twice at most.
    """

    def __init__(self, function: Callable[[np.ndarray], Any], size: int) -> None:
        self._function, self._size = function, size
        self._waiting: list[_Request] = []
        self._device = threading.Lock()

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Returns each of the function's outputs for one image."""
        if self._size == 1:
            return [output[0] for output in jax.device_get(self._function(image[None]))]
        self._waiting.append(own := _Request(image))
        try:
            with self._device:
                if own.outputs is None:
                    alike = [
                        each
                        for each in self._waiting.copy()
                        if each is not own
                        and each.outputs is None
                        and each.image.shape == image.shape
                    ]
                    self._run([own, *alike][: self._size])
        finally:
            self._waiting.remove(own)
        assert own.outputs is not None
        return own.outputs

    def _run(self, requests: list[_Request]) -> None:
        images = [request.image for request in requests]
        padding = images[:1] * (self._size - len(images) if images[1:] else 0)
        outputs = jax.device_get(self._function(np.stack(images + padding)))
        for index, request in enumerate(requests):
            request.outputs = [output[index] for output in outputs]
