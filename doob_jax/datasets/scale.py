"""The scale at which a network sees an image, in training and in prediction alike."""

import math

import cv2
import numpy as np

NATIVE_PIXELS = 1024 * 768  # the most that a network with no `area` sees at once
_WIDE, _WIDEST = 1.8, 32  # aspect ratios: past the first, an image counts as several side by side
_SLACK = 1.3  # so much more area is not worth a second tile


def tiled_area(height: int, width: int, area: int, budget: int) -> int:
    """Returns the pixels that an image keeps if it is worth seeing in tiles of `area`, else 0."""
    tile, aspect = area or NATIVE_PIXELS, max(height / width, width / height)
    kept = min(height * width, max(budget, round(tile * min(aspect, _WIDEST) / _WIDE)))
    is_sliver = kept / aspect < tile / 25  # its tiles would be nearly all padding
    return kept if kept > _SLACK * tile and not is_sliver else 0


def working_scale(height: int, width: int, area: int) -> float:
    """Returns the factor that brings an image to `area` pixels; 0 only shrinks large ones."""
    return math.sqrt((area or min(height * width, NATIVE_PIXELS)) / (height * width))


def shrink(image: np.ndarray, area: int, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    """Returns `image` at no more than about `area` pixels."""
    height, width = image.shape[:2]
    if (scale := working_scale(height, width, area)) >= 1:
        return image
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image, size, interpolation=interpolation)
