"""From edgelets to maps, and keeping those maps steady from frame to frame."""

import cv2
import numpy as np

from doob_jax.video.stages.edgelets import Edgelets
from doob_jax.video.stages.flow import MovingFrame, destinations, sample

_MISMATCH = 20.0  # grey levels; where the flow errs by this much, little is carried over


def paint(edgelets: Edgelets, values: np.ndarray) -> np.ndarray:
    """Returns a map [H, W] with each edgelet's value on the pixels left of and above its cracks."""
    painted = np.zeros(edgelets.regions.size, np.float32)
    pixels = np.minimum(*edgelets.cracks.T)
    np.maximum.at(painted, pixels, values.astype(np.float32)[edgelets.owners])
    return painted.reshape(edgelets.regions.shape)


def paint_normals(edgelets: Edgelets, votes: np.ndarray) -> np.ndarray:
    """Returns vectors [H, W, 2] near the edgelets that point to the side that `votes` favour."""
    pixels, shape = np.minimum(*edgelets.cracks.T), edgelets.regions.shape
    axes = [
        np.bincount(pixels, axis * votes[edgelets.owners], edgelets.regions.size).reshape(shape)
        for axis in edgelets.normals.T
    ]
    return cv2.GaussianBlur(np.stack(axes, axis=-1, dtype=np.float32), (9, 9), 2)


class Stabiliser:
    """Blends each frame's maps with the last result, moved along the flow.

    Super-voxel borders wander by a pixel or so and edgelets come and go, which the mean over an
    edgelet cannot hide.
    """

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._maps: np.ndarray | None = None
        self._weight: np.ndarray  # how many frames the maps stand for, faded

    def __call__(self, frame: MovingFrame, maps: np.ndarray) -> np.ndarray:
        """Returns the steadied `maps` [H, W, C] of the next frame."""
        if self._maps is None or frame.previous is None:
            self._maps, self._weight = maps, np.ones(frame.grey.shape, np.float32)
            return maps
        points = destinations(frame.previous.there)
        error = cv2.absdiff(frame.grey, sample(frame.previous.grey, points)).astype(np.float32)
        trust = np.exp(-cv2.blur((error / _MISMATCH) ** 2, (3, 3)))
        self._weight = 1 + self._memory * trust * sample(self._weight, points)
        past = np.atleast_3d(sample(self._maps, points))
        self._maps = past + (maps - past) / self._weight[..., None]
        return self._maps


def enlarge(maps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns painted maps at `shape` (H, W), with each line still just before its cracks."""
    if maps.shape[:2] == shape[:2]:
        return maps
    y, x = (maps.shape[axis] / shape[axis] for axis in range(2))
    to_small = np.array([[x, 0, x - 1], [0, y, y - 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        maps, to_small, shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
