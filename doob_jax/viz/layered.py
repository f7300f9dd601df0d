"""A picture of an image's regions as layers of card: warm in front, cool behind, with shadows."""

import cv2
import numpy as np

from doob_jax.datasets.scale import shrink
from doob_jax.inference.layers import Layers
from doob_jax.viz.overlay import stroke_scale

_BACK_TO_FRONT = np.array(
    [(40, 60, 140), (50, 160, 180), (170, 215, 120), (255, 200, 70), (245, 90, 60)]
)
_SHADOW_AREA = 500_000  # pixels that shadows are worked out in


def draw_layers(image: np.ndarray, layers: Layers) -> np.ndarray:
    """Returns uint8 RGB at the image's size."""
    heights = np.r_[0, layers.heights].astype(np.float32)
    stops = np.linspace(0, max(heights.max(), 1), len(_BACK_TO_FRONT))
    tints = np.stack([np.interp(heights, stops, each) for each in _BACK_TO_FRONT.T], 1)
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    picture = cv2.addWeighted(tints.astype(np.uint8).take(layers.ids, 0), 0.7, grey, 0.4, 0)

    relief = heights[shrink(layers.ids, _SHADOW_AREA, cv2.INTER_NEAREST_EXACT)]
    cover = cv2.GaussianBlur(relief, (0, 0), 4 * stroke_scale(relief.shape)) - relief
    light = cv2.convertScaleAbs(1 - 0.75 * np.tanh(2 * cover.clip(0)), alpha=255)
    light = cv2.resize(light, image.shape[1::-1])
    square = np.ones((max(2, round(0.7 * stroke_scale(image.shape))),) * 2, np.uint8)
    light[cv2.erode(layers.ids, square) != cv2.dilate(layers.ids, square)] = 150
    return cv2.multiply(picture, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=1 / 255)
