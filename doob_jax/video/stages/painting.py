"""From edgelets to maps."""

import cv2
import numpy as np

from doob_jax.video.stages.edgelets import Edgelets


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
