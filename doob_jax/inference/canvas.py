"""Fits images of any size to the few shapes that a network is compiled for, and maps back."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.datasets.scale import working_scale

ASPECT_STEP = math.sqrt(1.5)  # between canvases, so that a photo is stretched by about 10% at most
ASPECT_STEPS = 14  # each way from square
PAD_MULTIPLE = 64


class Canvas(NamedTuple):
    """Sizes as (height, width): an image is resized to `content`, then padded to `padded`."""

    content: tuple[int, int]
    padded: tuple[int, int]


def choose_canvas(height: int, width: int, area: int) -> Canvas:
    """Returns the canvas for an image, which depends on nothing but its size.

    With an `area` the image is stretched to the nearest of a ladder of shapes, since padding would
    change what a transformer sees. Without one it keeps its shape and is padded.
    """
    if area:
        steps = np.clip(round(math.log(width / height, ASPECT_STEP)), -ASPECT_STEPS, ASPECT_STEPS)
        rows, columns = (
            32 * max(1, round(math.sqrt(area * ASPECT_STEP**power) / 32))
            for power in (-steps, steps)
        )
        return Canvas((rows, columns), (rows, columns))
    scale = working_scale(height, width, area)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    return Canvas((rows, columns), (rows + -rows % PAD_MULTIPLE, columns + -columns % PAD_MULTIPLE))


def to_canvas(image: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns an RGB image on its canvas."""
    (rows, columns), padded = canvas
    shrinks = rows < 0.8 * image.shape[0] or columns < 0.8 * image.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    image = cv2.resize(image, (columns, rows), interpolation=method)
    return np.pad(image, ((0, padded[0] - rows), (0, padded[1] - columns), (0, 0)), "symmetric")


def resize_boundary(boundary: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a probability map at `shape`, with its ridges as high as they were."""
    spans = [
        2 * round(old / new / 2 - 0.2) + 1 for old, new in zip(boundary.shape, shape, strict=True)
    ]
    ridges = cv2.dilate(boundary, np.ones(spans, np.uint8))  # or shrinking would step over them
    resized = cv2.resize(ridges, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return resized.clip(0, boundary.max(), out=resized)


def resize_orientation(predicted: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns θ at `shape` from a network's [h, w, 1] angles or [h, w, 2] arrows."""
    if predicted.shape == (*shape, 1):
        return predicted[..., 0].copy()
    stretch = np.divide(shape[::-1], predicted.shape[1::-1], dtype=np.float32)
    arrows = orientation.as_arrows(predicted) * stretch
    x, y = (cv2.resize(arrows[..., axis], shape[::-1]) for axis in (0, 1))
    return orientation.from_tangent(x, y)
