"""Reading one value a pixel: masks, depth and boundary maps, in the forms people have them."""

from pathlib import Path

import cv2
import numpy as np

from doob_jax.data.decoding import Pixels, check_size, decode
from doob_jax.data.files import reading
from doob_jax.errors import UserError

MAP_SUFFIXES = frozenset({".bmp", ".npy", ".pfm", ".pgm", ".png", ".tif", ".tiff"})
JPEG = frozenset({".jpeg", ".jpg"})
_SINTEL = np.dtype([("tag", "S4"), ("width", "<i4"), ("height", "<i4")])
_JPEG_TINT = 8  # levels by which the channels of a grey JPEG may differ


def read_map(path: Path | str) -> np.ndarray:
    """Returns the values [H, W] of a grey picture, however it is stored, or of an array's file.

    Transparent pixels are 0. Plain black or white on a transparent layer gives its opacity.
    """
    with reading(path):
        values, alpha = _split_alpha(read_pixels(Path(path)).shown())
        if alpha is not None:
            ink = values[alpha > 0]
            is_plain = not ink.any() or (ink == alpha.max()).all()
            values = np.where(alpha[..., None] > 0, alpha[..., None] if is_plain else values, 0)
        tint = _JPEG_TINT if Path(path).suffix.lower() in JPEG else 0
        if (grey := _grey(values, tint)) is None:
            raise UserError("a picture in colour, where one value a pixel is needed")
        return grey


def read_mask(path: Path | str) -> np.ndarray:
    """Returns the ids [H, W] in a label picture; see `ids_of`."""
    with reading(path):
        return ids_of(read_pixels(Path(path)))


def read_pixels(path: Path) -> Pixels:
    """Returns what a picture, a `.npy` file or one of Sintel's `.dpt` files stores."""
    if path.suffix.lower() == ".dpt":
        (tag, width, height), *_ = np.fromfile(path, _SINTEL, 1)
        if tag != b"PIEH":
            raise UserError("not a depth map of Sintel's")
        check_size(int(height), int(width))
        return Pixels(np.fromfile(path, "<f4", offset=_SINTEL.itemsize).reshape(height, width))
    if path.suffix.lower() != ".npy":
        return decode(path.read_bytes())
    stored = np.lib.format.open_memmap(path, mode="r")
    values = stored if stored.ndim == 2 else stored.squeeze()
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise UserError(f"holds {stored.dtype} {list(stored.shape)}, not numbers [H, W]")
    check_size(*values.shape)
    return Pixels(np.array(values))


def ids_of(pixels: Pixels) -> np.ndarray:
    """Returns ids [H, W]: a palette's indices, grey levels, or colours as 0xRRGGBB.

    The background is 0. On a transparent layer, black is an object with the next free id.
    """
    if holds_indices(pixels):
        return pixels.values
    values, alpha = _split_alpha(pixels.shown())
    if alpha is not None:  # a soft edge ends where it is half as opaque as its object
        is_seen = alpha > cv2.dilate(alpha, np.ones((5, 5), np.uint8)) // 2
        values = values * is_seen[..., None]
    if (ids := _grey(values)) is None:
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


def _split_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns [H, W, C] without alpha, and alpha [H, W] if it varies or hides everything."""
    if values.ndim == 2 or values.shape[2] % 2:
        return np.atleast_3d(values), None
    alpha = np.ascontiguousarray(values[..., -1])
    return values[..., :-1], None if alpha.min() == alpha.max() > 0 else alpha


def _grey(values: np.ndarray, tint: int = 0) -> np.ndarray | None:
    """Returns the one channel that [H, W, C] repeats, or None."""
    first, rest = values[..., :1], values[..., 1:]
    if values.dtype.kind == "f":  # such files may also leave two channels empty
        is_grey = ((rest == first) | np.isnan(rest) & np.isnan(first)).all() or not rest.any()
    else:
        is_grey = not rest.size or (np.maximum(rest, first) - np.minimum(rest, first) <= tint).all()
    return np.ascontiguousarray(first[..., 0], first.dtype.newbyteorder("=")) if is_grey else None
