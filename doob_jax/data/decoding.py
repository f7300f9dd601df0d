"""From a picture's bytes to the values that it stores, upright, by the library that is exact.

| format | library |
|---|---|
| grey or RGB TIFF of more than 8 bits | tifffile |
| PFM, and PNG or PPM with several channels of more than 8 bits | OpenCV |
| all others | Pillow |
"""

import contextlib
import io
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from doob_jax.errors import UserError

MAX_PIXELS = 80_000_000
_SINTEL = np.dtype([("tag", "S4"), ("width", "<i4"), ("height", "<i4")])
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_PNG = re.compile(rb"\x89PNG.{20}\x10[\x02\x04\x06]", re.DOTALL)
_PPM_PEAK = re.compile(rb"P[36](?:(?:\s|#.*\n)+(\d+)){3}")
_AS_STORED = ("L", "LA", "RGB", "RGBA")
# For each of EXIF's orientations: whether to swap the axes, and then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Pixels(NamedTuple):
    """A decoded picture."""

    values: np.ndarray  # [H, W], or [H, W, C] of grey and alpha, RGB or RGBA
    palette: np.ndarray | None = None  # uint8 RGBA [256, 4], if the values are its indices
    is_plain: bool = False  # whether it is 8-bit RGB in a JPEG or PNG, as any decoder reads it

    def shown(self) -> np.ndarray:
        """Returns the values, with any palette applied."""
        if self.palette is None:
            return self.values
        return self.palette[:, : 3 if (self.palette[:, 3] == 255).all() else 4][self.values]


def check_size(height: int, width: int) -> None:
    """Refuses a size that is empty or past `MAX_PIXELS`."""
    if height < 1 or width < 1:
        raise UserError(f"a size of {width}×{height} has no pixels")
    if height * width > MAX_PIXELS:
        raise UserError(f"{width}×{height} is past the limit of {MAX_PIXELS:,} pixels")


def decode(content: bytes) -> Pixels:
    """Returns the first picture in a file's bytes, if its header shows that it fits."""
    if content.startswith((b"PF", b"Pf")):  # it is not compressed, so is no larger than its file
        return Pixels(_by_opencv(content))
    if content.startswith(_TIFF) and (deep := _deep_tiff(content)) is not None:
        return Pixels(deep)
    with _open(content) as image:
        check_size(image.height, image.width)
        peak = _PPM_PEAK.match(content)
        if _DEEP_PNG.match(content) or (peak and int(peak[1]) > 255):
            pixels = Pixels(_by_opencv(content))
        else:
            pixels = _by_pillow(image)
        turn = 1
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            turn = int(image.getexif()[ExifTags.Base.Orientation])  # no photo needs good EXIF data
    return Pixels(_upright(pixels.values, turn), pixels.palette) if turn in _TURNS else pixels


def read_pixels(path: Path) -> Pixels:
    """Returns what a picture, a `.npy` file or one of Sintel's `.dpt` files stores."""
    if path.suffix.lower() == ".dpt":
        (tag, width, height), *_ = np.fromfile(path, _SINTEL, 1).tolist()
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


def split_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns [H, W, C] without alpha, and alpha [H, W] if it varies or hides everything."""
    if values.ndim == 2 or values.shape[2] % 2:
        return np.atleast_3d(values), None
    alpha = np.ascontiguousarray(values[..., -1])
    return values[..., :-1], None if alpha.min() == alpha.max() > 0 else alpha


def grey_of(values: np.ndarray, tint: int = 0) -> np.ndarray | None:
    """Returns the one channel that [H, W, C] repeats, or None."""
    first, rest = values[..., :1], values[..., 1:]
    if values.dtype.kind == "f":  # such files may also leave two channels empty
        is_grey = ((rest == first) | np.isnan(rest) & np.isnan(first)).all() or not rest.any()
    else:
        is_grey = not rest.size or (np.maximum(rest, first) - np.minimum(rest, first) <= tint).all()
    return np.ascontiguousarray(first[..., 0], first.dtype.newbyteorder("=")) if is_grey else None


def turned(values: np.ndarray, swap: bool, down: int, across: int) -> np.ndarray:
    """Returns [H, W, ...] with its axes swapped if asked, and then read in steps of 1 or −1."""
    return np.ascontiguousarray((values.swapaxes(0, 1) if swap else values)[::down, ::across])


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    return turned(values, *_TURNS.get(orientation, (False, 1, 1)))


def _open(content: bytes) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"):  # of its size, and of its EXIF data
            return Image.open(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise UserError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UserError("not an image in a known format, or damaged") from error


def _by_pillow(image: Image.Image) -> Pixels:
    if image.mode == "P":
        indices = np.array(image)
        swatch = image.crop((0, 0, 256, 1))
        swatch.putdata(range(256))
        return Pixels(indices, np.array(swatch.convert("RGBA"))[0])
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        values = np.asarray(image)
        is_16_bit = image.mode != "F" and values.min() >= 0 and values.max() < 2**16
        return Pixels(values.astype(np.uint16) if is_16_bit else values.copy())
    mode = {"1": "L", "L": "L", "LA": "LA"}.get(image.mode, "RGB")
    mode = mode.removesuffix("A") + "A" * image.has_transparency_data
    # Phones write MPO: a JPEG with more appended.
    is_plain = image.format in ("JPEG", "MPO", "PNG") and mode == image.mode == "RGB"
    return Pixels(np.array(image if image.mode == mode else image.convert(mode)), None, is_plain)


def _by_opencv(content: bytes) -> np.ndarray:
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise UserError("damaged, or cut off")
    check_size(*values.shape[:2])
    return values if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]


def _deep_tiff(content: bytes) -> np.ndarray | None:
    """Returns the values of a TIFF, unless it is of a kind for Pillow."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        if page.bitspersample <= 8 or page.photometric not in (1, 2):  # grey and RGB
            return None
        check_size(page.imagelength, page.imagewidth)
        if page.samplesperpixel > 4 or page.imagedepth > 1:
            raise UserError(f"holds {list(page.shape)} values, and a picture has 1 to 4 channels")
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        return _upright(values, page.tags.valueof("Orientation", 1))
