"""One frame's result."""

import dataclasses
import functools
from collections.abc import Callable

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.inference.contours import snap_tangents
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.thinning import thin_boundary
from doob_jax.video.stages.flow import MovingFrame

_FAINT = 1 / 255


@dataclasses.dataclass(frozen=True, eq=False)
class VideoFrame:
    """A frame, and float32 maps [H, W] at its size. Each is worked out when it is first read."""

    image: np.ndarray  # uint8 [H, W, 3], upright RGB
    moving: MovingFrame  # the frame at the working size, with its flow
    maps: np.ndarray  # at that size: probability, and a vector (x, y) towards the occluder
    enlarge: Callable[[np.ndarray, tuple[int, ...]], np.ndarray]

    @functools.cached_property
    def boundary(self) -> np.ndarray:
        """The probability, before suppression."""
        enlarged = self._enlarged(0)
        return enlarged.clip(0, 1, out=enlarged)

    @functools.cached_property
    def orientation(self) -> np.ndarray:
        """θ by the left rule; NaN away from boundaries, or with no image model."""
        x, y = self._enlarged(1), self._enlarged(2)
        known = (self.boundary > _FAINT) & (np.abs(x) + np.abs(y) > 1e-9)
        theta = np.full(self.boundary.shape, np.nan, np.float32)
        theta[known] = orientation.from_normal(x[known], y[known])
        return theta

    @functools.cached_property
    def thin(self) -> np.ndarray:
        """The probability on contours one pixel wide, and 0 off them."""
        thin = thin_boundary(cv2.extractChannel(self.maps, 0), self.boundary, self.image)
        return thin * (self.boundary > _FAINT)

    @functools.cached_property
    def tangent(self) -> np.ndarray:
        """θ along those contours, and 0 off them."""
        return snap_tangents(self.thin, self.orientation)

    @property
    def prediction(self) -> Prediction:
        """The four maps as a predictor gives them, with θ = 0 away from boundaries."""
        theta = np.where(self.boundary > _FAINT, self.orientation, np.float32(0))
        return Prediction(self.boundary, theta, self.thin, self.tangent)

    @property
    def flow(self) -> np.ndarray | None:
        """From the last frame to this one, at the working size; None at the start of a shot."""
        return self.moving.previous.back if self.moving.previous else None

    def _enlarged(self, channel: int) -> np.ndarray:
        return self.enlarge(cv2.extractChannel(self.maps, channel), self.image.shape)
