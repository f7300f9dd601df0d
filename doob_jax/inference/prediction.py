"""What a predictor returns."""

from typing import NamedTuple

import numpy as np


class Prediction(NamedTuple):
    """Four float32 [H, W] maps at the image's size. Angles follow `doob_jax.orientation`."""

    boundary: np.ndarray  # probability, before suppression
    orientation: np.ndarray  # θ as the network gives it
    thin: np.ndarray  # probability after suppression
    tangent: np.ndarray  # θ snapped to the contours of `thin`
