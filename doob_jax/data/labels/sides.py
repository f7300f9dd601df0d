"""From which of two neighbouring pixels is in front, to boundary and θ."""

import numpy as np

from doob_jax import orientation
from doob_jax.data.annotations import Annotation

_RADIUS = 4  # a pixel's direction is averaged over the boundary within this distance


def annotation_from_sides(
    boundary: np.ndarray, toward_x: np.ndarray, toward_y: np.ndarray
) -> Annotation:
    """Returns the annotation of `boundary` [H, W], with θ smoothed along it.

    `toward_x` and `toward_y` [H, W] are the step, −1, 0 or 1, across the boundary to the
    occluder. Where both are 0 the orientation is unknown.
    """
    steps = np.pad(np.stack([toward_x, toward_y], axis=-1), [(_RADIUS,), (_RADIUS,), (0,)])
    y, x = np.nonzero(boundary)
    own = steps[y + _RADIUS, x + _RADIUS]
    total = np.zeros(own.shape, np.float32)
    for row, column in np.ndindex(2 * _RADIUS + 1, 2 * _RADIUS + 1):
        distance = np.hypot(row - _RADIUS, column - _RADIUS)
        if distance <= _RADIUS:
            other = steps[y + row, x + column]
            same_side = (other * own).sum(axis=1, keepdims=True) >= 0  # not a thin part's far edge
            total += other * same_side * np.float32(_RADIUS + 1 - distance)
    theta = np.zeros(boundary.shape, np.float32)
    theta[y, x] = np.where(own.any(axis=1), orientation.from_normal(*total.T), np.nan)
    return Annotation(boundary, theta)
