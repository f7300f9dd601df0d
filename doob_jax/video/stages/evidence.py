"""What a frame's neighbours show about it, as the channels that `MotionNet` reads.

Flow is blurred across a boundary. So each pixel tries the flow of the pixels a little way off:
the one that explains it best tells which surface it lies on, and none explains what gets covered.
"""

import cv2
import numpy as np

from doob_jax.models.motion import ERRORS
from doob_jax.video.stages.flow import Link, MovingFrame, destinations, round_trip, sample

_REACH = 6  # pixels
_OFFSETS = ((0, 0), (_REACH, 0), (-_REACH, 0), (0, _REACH), (0, -_REACH))
_LEVELS = 24  # to a pixel of flow
_SURROUNDINGS = 97  # pixels across


def gather(frame: MovingFrame) -> np.ndarray:
    """Returns uint8 [H, W, CHANNELS]. Differences of flow have their zero at 128."""
    absent = [np.zeros_like(frame.grey)] * (ERRORS // 2)
    before, after = (
        _errors(frame.grey, link) if link else absent for link in (frame.previous, frame.next)
    )
    here, right, left, below, above = _shifted(frame.velocity)
    usual = cv2.blur(here, (_SURROUNDINGS, _SURROUNDINGS))
    differences = [
        cv2.addWeighted(one, _LEVELS, other, -_LEVELS, 128, dtype=cv2.CV_8U)
        for one, other in ((right, left), (below, above), (here, usual))
    ]
    return cv2.merge([frame.rgb, *before, *after, *differences])


def _errors(grey: np.ndarray, link: Link) -> list[np.ndarray]:
    """Returns the mismatch under each flow that is tried, and that of the round trip."""
    grid = destinations(np.zeros_like(link.there))
    tried = [cv2.add(grid, flow) for flow in _shifted(link.there)]
    mismatches = [cv2.absdiff(grey, sample(link.grey, points)) for points in tried]
    return [*mismatches, cv2.convertScaleAbs(round_trip(link, tried[0]), alpha=_LEVELS)]


def _shifted(flow: np.ndarray) -> list[np.ndarray]:
    """Returns each pixel's view of the flow at each of `_OFFSETS`."""
    height, width, _ = flow.shape
    padded = cv2.copyMakeBorder(flow, _REACH, _REACH, _REACH, _REACH, cv2.BORDER_REPLICATE)
    return [padded[_REACH + y :, _REACH + x :][:height, :width] for x, y in _OFFSETS]
