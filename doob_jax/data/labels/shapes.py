"""Masks of the shapes that annotation tools store: polygons and COCO's run lengths."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from doob_jax.data.decoding import check_size
from doob_jax.errors import UserError

_SHORT = 1.5  # pixels by which a polygon may stop short of the frame


class Patch(NamedTuple):
    """A mask, cut down to a box that lies inside the image."""

    top: int
    left: int
    mask: np.ndarray  # bool [h, w]

    def box(self, canvas: np.ndarray) -> np.ndarray:
        """Returns the view of `canvas` [H, W] that the mask lies over."""
        height, width = self.mask.shape
        return canvas[self.top : self.top + height, self.left : self.left + width]

    def paint(self, canvas: np.ndarray, value: int, spare: Sequence[int] = ()) -> None:
        """Sets the mask's pixels in `canvas` [H, W] to `value`, but for those that hold `spare`."""
        box = self.box(canvas)
        box[self.mask & ~np.isin(box, spare) if len(spare) else self.mask] = value


def checked_shape(height: Any, width: Any) -> tuple[int, int]:
    """Returns the size that a file states, if it is within the limit."""
    check_size(int(height), int(width))
    return int(height), int(width)


def scale_of(points: Sequence[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """Returns what takes an image's coordinates (x, y) to pixels: its size, if they run to 1."""
    is_normalised = all(np.abs(each).max(initial=0) <= 1.05 for each in points)
    return np.array(shape[::-1] if is_normalised else (1, 1))


def drawn_polygon(corners: np.ndarray, shape: tuple[int, int]) -> Patch:
    """As `polygon`. Tools keep corners inside the image, so those by its frame are put on it."""
    size = np.array(shape[::-1])
    corners = np.where((corners > 0) & (corners <= _SHORT), 0, corners)
    return polygon(np.where((corners >= size - _SHORT) & (corners < size), size, corners), shape)


def polygon(corners: np.ndarray, shape: tuple[int, int]) -> Patch:
    """Returns the pixels whose centres are inside `corners` [N, 2]; pixel 0 spans 0 to 1."""
    if not np.isfinite(corners).all():
        raise UserError("a polygon has a corner that is not a number")
    if len(corners) < 3:
        return Patch(0, 0, np.zeros((0, 0), bool))
    corners = corners - 0.5
    cells = np.ceil(corners).clip(0, shape[::-1]).astype(int)
    (left, top), (right, bottom) = cells.min(axis=0), cells.max(axis=0)
    crossings = np.zeros((bottom - top, right - left + 1), bool)
    for end in range(len(corners)):
        (x0, y0), (x1, y1) = corners[end - 1], corners[end]
        rows = np.arange(*sorted((cells[end - 1, 1], cells[end, 1])))
        if len(rows):
            columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(left, right)
            crossings[rows - top, columns.astype(int) - left] ^= True
    return Patch(top, left, np.logical_xor.accumulate(crossings, axis=1)[:, :-1])


def run_lengths(counts: Sequence[int] | str | bytes, shape: tuple[int, int]) -> Patch:
    """Returns a COCO mask: alternate runs of 0 and 1 down the columns, listed or packed as text."""
    counts = counts.decode() if isinstance(counts, bytes) else counts
    runs = _unpack(counts) if isinstance(counts, str) else counts
    if sum(runs) != shape[0] * shape[1] or min(runs) < 0:
        raise UserError(f"a run-length mask does not cover an image of {shape[1]}×{shape[0]}")
    return cropped(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape[::-1]).T)


def cropped(mask: np.ndarray) -> Patch:
    """Returns a whole image's mask as a patch."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        return Patch(0, 0, np.zeros((0, 0), bool))
    box = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return Patch(rows[0], columns[0], box.copy())


def _unpack(text: str) -> list[int]:
    """Reads signed numbers of five bits a character, from the fourth on relative to two back."""
    runs: list[int] = []
    value = shift = 0
    for character in text:
        continues, bits = divmod(ord(character) - ord("0"), 32)
        value, shift = value | bits << shift, shift + 5
        if not continues:
            value -= (bits >= 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
