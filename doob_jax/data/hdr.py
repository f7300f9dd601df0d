"""HDR frames (ITU-R BT.2100) as an ordinary screen shows them."""

import functools

import cv2
import numpy as np

PQ, HLG = 16, 18  # FFmpeg's numbers for the two transfer functions
_PEAK, _WHITE = 1000, 203  # in nits: the brightest that is told apart, and a sheet of paper
_KNEE = 0.6  # light up to this share of white is kept as it is, and brighter light is compressed
_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_CODES = np.linspace(0, 1, 1 << 16)


def tone_map(signal: np.ndarray, transfer: int, is_wide_gamut: bool) -> np.ndarray:
    """Returns uint8 RGB of uint16 RGB [H, W, 3] that is coded by `PQ` or `HLG`."""
    light = _light_of_codes(transfer).take(signal)
    if transfer == HLG:  # its codes are of the scene, and a screen adds contrast
        gain = cv2.pow(cv2.transform(light, _LUMINANCE), 0.2)
        light = cv2.multiply(light, cv2.merge([gain] * 3))
    light = cv2.transform(light, 0xFFFF * (_BT2020_TO_BT709 if is_wide_gamut else np.eye(3)))
    return _levels_of_light().take(light.clip(0, 0xFFFF, out=light).astype(np.uint16))


@functools.cache
def _light_of_codes(transfer: int) -> np.ndarray:
    """Returns each code's light as a share of the peak."""
    if transfer == HLG:
        bright = (np.exp((_CODES - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(_CODES <= 0.5, _CODES**2 / 3, bright).astype(np.float32)
    root = _CODES ** (1 / 78.84375)
    share = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    return (share * 10_000 / _PEAK).astype(np.float32)


@functools.cache
def _levels_of_light() -> np.ndarray:
    light = _CODES * _PEAK / _WHITE
    over = np.maximum(light - _KNEE, 0) / (1 - _KNEE)
    shown = np.minimum(light, _KNEE) + (1 - _KNEE) * over / (1 + over * (1 - 1 / over[-1]))
    return np.rint(255 * shown ** (1 / 2.4)).astype(np.uint8)
