"""The image model's view of every frame: run on key frames, and carried along the flow between."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import doob_jax
from doob_jax import orientation
from doob_jax.data.weights import IMAGE
from doob_jax.video.stages.flow import MovingFrame, destinations, sample

# Takes an RGB frame and returns boundary probability and orientation, as `Predictor.maps` does.
ImageModel = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class KeyFrames:
    """Called on each frame in turn, returns [H, W, 3]: strength, and strength times the normal
    (x, y) towards the occluder."""

    def __init__(self, image_model: ImageModel, interval: int) -> None:
        self._image_model, self._interval = image_model, interval
        self._age = 0
        self._maps: np.ndarray

    def __call__(self, frame: MovingFrame) -> np.ndarray:
        self._age += 1
        if frame.previous and self._age < self._interval:
            self._maps = sample(self._maps, destinations(frame.previous.there))
        else:
            strength, theta = self._image_model(frame.rgb)
            x, y = orientation.normal(theta)
            self._maps, self._age = np.dstack([strength, strength * x, strength * y]), 0
        return self._maps


def load_image_model(name: str) -> ImageModel | None:
    """Returns the model that `doob_jax.load` finds under `name`, or None for no name."""
    return doob_jax.load(name).maps if name else None


def portable_name(name: str) -> str:
    """Returns an image model's name as a video model stores it, to be used from any folder."""
    return name if name in ("", *IMAGE.shipped) else str(Path(name).expanduser().resolve())
