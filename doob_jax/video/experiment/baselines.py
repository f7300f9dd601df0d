"""Detectors that see one frame at a time, for comparison."""

import cv2
import numpy as np

from doob_jax.video.stages.supervoxels import perceptual

_SIGMA = 2.0
_HALF_STRENGTH = 8.0  # the gradient, in Lab levels a pixel, that gives 0.5


def colour_gradient(rgb: np.ndarray) -> np.ndarray:
    """Returns the size of the smoothed Lab gradient, from 0 to 1, on the truth's pixel grid."""
    colour = cv2.GaussianBlur(perceptual(rgb), (0, 0), _SIGMA)
    steps = (np.diff(colour, axis=axis, append=colour.take([-1], axis)) for axis in range(2))
    size = np.sqrt(sum(np.einsum("yxc,yxc->yx", step, step) for step in steps))
    return size / (size + _HALF_STRENGTH)
