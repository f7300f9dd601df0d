"""The scale at which a network sees an image, in training and in prediction alike."""

import math

import cv2
import numpy as np

NATIVE_PIXELS = 1024 * 768  # the most that a network with no `area` sees at once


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
