"""Reading label pictures: which of their values or colours are objects, and which is none."""

from pathlib import Path

import cv2
import numpy as np

from doob_jax.data.decoding import Pixels, grey_of, read_pixels, split_alpha
from doob_jax.data.files import reading
from doob_jax.errors import UserError


def read_mask(path: Path | str) -> np.ndarray:
    """Returns the ids [H, W] in a label picture; see `ids_of`."""
    with reading(path):
        return ids_of(read_pixels(Path(path)))


def ids_of(pixels: Pixels) -> np.ndarray:
    """Returns ids [H, W]: a palette's indices, grey levels, or colours as 0xRRGGBB.

    The background is 0. On a transparent layer, black is an object with the next free id.
    """
    if holds_indices(pixels):
        return pixels.values
    values, alpha = split_alpha(pixels.shown())
    if alpha is not None:  # a soft edge ends where it is half as opaque as its object
        is_seen = alpha > cv2.dilate(alpha, np.ones((5, 5), np.uint8)) // 2
        values = values * is_seen[..., None]
    if (ids := grey_of(values)) is None:
        if values.dtype.kind != "u" or values.dtype.itemsize > 2:
            raise UserError(f"its channels differ and are {values.dtype}, so they are no colours")
        red, green, blue = (values[..., channel].astype(np.int64) for channel in range(3))
        ids = (red << 16 * values.itemsize) | (green << 8 * values.itemsize) | blue
    if alpha is not None and _is_more_outside(~is_seen, black := is_seen & (ids == 0)):
        ids = np.where(black, np.int64(ids.max()) + 1, ids)
    return ids


def holds_indices(pixels: Pixels) -> bool:
    """Returns whether a palette's indices are ids, and not an order that an optimiser chose."""
    if pixels.palette is None:
        return False
    is_blank = ~pixels.palette[:, :3].any(axis=1) | (pixels.palette[:, 3] == 0)
    if is_blank[0] and not (pixels.palette[0, 3] and (pixels.palette[:, 3] == 0).any()):
        return True
    first, blank = pixels.values == 0, is_blank[pixels.values] & (pixels.values != 0)
    return not (first.any() and blank.any()) or _is_more_outside(first, blank)


def frame_of(values: np.ndarray) -> np.ndarray:
    """Returns the outermost pixels of [H, W]."""
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _is_more_outside(first: np.ndarray, second: np.ndarray) -> bool:
    """Returns whether one region has more of the frame than another, as a background does."""
    return bool(frame_of(first).sum() > frame_of(second).sum())
