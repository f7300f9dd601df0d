"""The scale at which a network sees an image, in training and in prediction alike."""

import math

NATIVE_PIXELS = 1024 * 768  # the most that a network with no `area` sees at once


def working_scale(height: int, width: int, area: int) -> float:
    """Returns the factor that brings an image to `area` pixels; 0 only shrinks large ones."""
    return math.sqrt((area or min(height * width, NATIVE_PIXELS)) / (height * width))
