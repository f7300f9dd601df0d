"""Keeps maps steady from frame to frame."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from doob_jax.video.stages.flow import MovingFrame, destinations, round_trip, sample

_MISMATCH = 20.0  # grey levels; where the flow errs by this much, little is carried over
_FORESIGHT = 6  # the fewest later frames that a frame draws on


class Stabiliser:
    """Blends each frame's maps with the last result, moved along the flow.

    Super-voxel borders wander by a pixel or so and edgelets come and go, which the mean over an
    edgelet cannot hide. If it `is_wary`, it also carries little where the two flows disagree, as
    they do around a fast limb.
    """

    def __init__(self, memory: float, is_wary: bool = False) -> None:
        self._memory, self._is_wary = memory, is_wary
        self._maps: np.ndarray | None = None
        self._weight: np.ndarray  # how many frames the maps stand for, faded

    def __call__(self, frame: MovingFrame, maps: np.ndarray) -> np.ndarray:
        """Returns the steadied `maps` [H, W, C] of the next frame."""
        if self._maps is None or frame.previous is None:
            self._maps, self._weight = maps, np.ones(frame.grey.shape, np.float32)
            return maps
        points = destinations(frame.previous.there)
        error = cv2.absdiff(frame.grey, sample(frame.previous.grey, points)).astype(np.float32)
        doubt = (error / _MISMATCH) ** 2
        if self._is_wary:
            doubt += round_trip(frame.previous, points) ** 2
        trust = np.exp(-cv2.blur(doubt, (3, 3)))
        self._weight = 1 + self._memory * trust * sample(self._weight, points)
        past = np.atleast_3d(sample(self._maps, points))
        self._maps = past + (maps - past) / self._weight[..., None]
        return self._maps


def with_foresight(
    stream: Iterable[tuple[MovingFrame, np.ndarray]], memory: float
) -> Iterator[tuple[MovingFrame, np.ndarray]]:
    """Yields each frame with its maps steadied by the next few, as if the video ran backwards."""
    held: list[tuple[MovingFrame, np.ndarray]] = []

    def steadied() -> list[tuple[MovingFrame, np.ndarray]]:
        blend = Stabiliser(memory, is_wary=True)
        pairs = [(f, blend(f._replace(previous=f.next), maps)) for f, maps in reversed(held)]
        return pairs[::-1]

    for each in stream:
        held.append(each)
        if len(held) == 3 * _FORESIGHT:
            yield from steadied()[:-_FORESIGHT]
            del held[:-_FORESIGHT]
    yield from steadied()
