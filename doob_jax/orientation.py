"""The left rule, which says which side of a boundary is in front.

x runs right and y runs down. A boundary pixel's tangent is (cos θ, sin θ) with θ in (−π, π], and
the occluder lies towards (sin θ, −cos θ): left of the arrow on screen. So arrows run anticlockwise
around an object. NaN stands for an unknown orientation and passes through every function.

The functions take NumPy or JAX arrays and return the same kind.
"""

import math
from typing import Any

import numpy as np

Array = Any  # a NumPy array, a JAX array or a float


def _namespace(array: Array) -> Any:
    return array.__array_namespace__() if hasattr(array, "__array_namespace__") else np


def wrap(theta: Array) -> Array:
    """Returns the same direction in (−π, π]."""
    turns = _namespace(theta).ceil((theta - math.pi) / (2 * math.pi))
    return theta - 2 * math.pi * turns


def tangent(theta: Array) -> tuple[Array, Array]:
    """Returns the unit arrow (x, y) along the boundary."""
    xp = _namespace(theta)
    return xp.cos(theta), xp.sin(theta)


def from_tangent(x: Array, y: Array) -> Array:
    """Returns θ of an arrow of any length."""
    return wrap(_namespace(x).arctan2(y, x))


def normal(theta: Array) -> tuple[Array, Array]:
    """Returns the unit vector (x, y) that points to the occluder."""
    return normal_of(*tangent(theta))


def normal_of(x: Array, y: Array) -> tuple[Array, Array]:
    """Turns an arrow of any length towards its occluder."""
    return y, -x


def tangent_of(x: Array, y: Array) -> tuple[Array, Array]:
    """Undoes `normal_of`."""
    return -y, x


def from_normal(x: Array, y: Array) -> Array:
    """Returns θ of a boundary whose occluder lies towards (x, y)."""
    return from_tangent(*tangent_of(x, y))


def flip(theta: Array) -> Array:
    """Returns θ after the image is mirrored left to right."""
    return wrap(-theta)


def as_arrows(predicted: Array) -> Array:
    """Returns tangents [..., 2] from what a network gives: θ as [..., 1], or those tangents."""
    if predicted.shape[-1] == 2:
        return predicted
    return _namespace(predicted).concat(tangent(predicted), axis=-1)


def as_angles(predicted: Array) -> Array:
    """Returns θ [...] from what a network gives: that θ as [..., 1], or tangents [..., 2]."""
    if predicted.shape[-1] == 1:
        return predicted[..., 0]
    return from_tangent(predicted[..., 0], predicted[..., 1])


def flip_arrows(arrows: Array) -> Array:
    """Returns what `flip` does to tangents [..., 2] of any length."""
    return arrows * np.array([1, -1], np.float32)


def rotate(theta: Array, turns: int) -> Array:
    """Returns θ after `np.rot90(image, turns)`."""
    return wrap(theta - turns * math.pi / 2)


def transform(theta: Array, matrix: np.ndarray) -> Array:
    """Returns θ after the 2×2 `matrix` maps the image's (x, y) coordinates."""
    x, y = tangent(theta)
    # A mirroring puts the occluder on the arrow's right, so the arrow turns round.
    (a, b), (c, d) = (matrix * np.sign(np.linalg.det(matrix))).tolist()
    return from_tangent(a * x + b * y, c * x + d * y)


def agree(first: Array, second: Array) -> Array:
    """Returns whether two orientations are within π/2, so name the same side as the occluder."""
    return abs(wrap(first - second)) <= math.pi / 2
