"""Reading photos and one-channel maps in the forms people have them, and writing PNG."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from doob_jax.data.files import reading
from doob_jax.errors import UserError
from doob_jax.outputs import write_bytes

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
MAP_SUFFIXES = frozenset({".bmp", ".npy", ".pfm", ".pgm", ".png", ".tif", ".tiff"})
MAX_PIXELS = 80_000_000
_STAMP_KEY = "doob_jax source"


def check_size(height: int, width: int) -> None:
    """Refuses a size that is empty or past `MAX_PIXELS`."""
    if height < 1 or width < 1:
        raise UserError(f"a size of {width}×{height} has no pixels")
    if height * width > MAX_PIXELS:
        raise UserError(f"{width}×{height} is past the limit of {MAX_PIXELS:,} pixels")


def check_same_size(
    labels: Path, label_shape: tuple[int, ...], image: Path, image_shape: tuple[int, ...]
) -> None:
    """Refuses labels whose (H, W) is not their image's."""
    if label_shape != image_shape:
        sizes = [f"{width}×{height}" for height, width in (label_shape, image_shape)]
        hint = ", upright by its EXIF data" if label_shape == image_shape[::-1] else ""
        raise UserError(f"{labels}: is {sizes[0]}, but {image} is {sizes[1]}{hint}")


@contextlib.contextmanager
def _upright(file: Path | BinaryIO) -> Iterator[Image.Image]:
    """Yields the decoded image, turned as its EXIF data says, if its header shows it fits."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(file)
    except Image.DecompressionBombError as error:
        raise UserError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UserError("not an image in a known format, or damaged") from error
    with image:
        check_size(image.height, image.width)
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def decode_image(file: Path | BinaryIO) -> np.ndarray:
    """As `read_image`, for a stream too; errors do not name the file."""
    with _upright(file) as image:
        if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
            values = np.asarray(image)
            is_16_bit = image.mode == "I" and values.min() >= 0 and values.max() < 2**16
            return as_rgb(values.astype(np.uint16) if is_16_bit else values)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return as_rgb(np.array(image if image.mode == mode else image.convert(mode)))


def read_image(path: Path | str) -> np.ndarray:
    """Returns a photo as viewers show it: uint8 RGB [H, W, 3], upright, transparency white."""
    with reading(path):
        return decode_image(Path(path))


def portable_image(path: Path) -> tuple[bytes, tuple[int, int]]:
    """Returns JPEG or PNG bytes that any decoder reads as `read_image` does, and (H, W)."""
    pixels = read_image(path)
    with reading(path), Image.open(path) as image:
        is_plain = (
            image.format in ("JPEG", "MPO", "PNG")  # phones write MPO: a JPEG with more appended
            and image.mode == "RGB"
            and not image.has_transparency_data
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        )
        return path.read_bytes() if is_plain else encode_png(pixels), pixels.shape[:2]


def as_rgb(array: np.ndarray) -> np.ndarray:
    """Returns uint8 RGB [H, W, 3] of a grey or RGB array, with or without alpha.

    uint16 spans 0 to 65535, floats 0 to 1, and other integers 0 to 255.
    """
    array = np.asarray(array)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
        raise UserError(f"an image is [H, W] or [H, W, 1 to 4 channels], not {list(array.shape)}")
    check_size(*array.shape[:2])
    array = _as_bytes(array)
    if array.shape[2] in (2, 4):
        layer = Image.fromarray(array)
        page = Image.new("RGB", layer.size, "white")
        page.paste(layer, mask=layer)
        return np.array(page)
    return np.repeat(array, 3, axis=2) if array.shape[2] == 1 else np.ascontiguousarray(array)


def _as_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "biuf":
        raise UserError(f"an image holds numbers, not {array.dtype}")
    if (array.dtype.kind, array.dtype.itemsize) == ("u", 2):
        return (array >> 8).astype(np.uint8)
    white = 1 if array.dtype.kind in "bf" else 255
    low, high = array.min(), array.max()
    if not (low >= -1e-3 and high <= white + 1e-3):
        raise UserError(
            f"a {array.dtype} image spans 0 to {white}, but this one spans {low:g} to {high:g}"
        )
    return np.rint(array * np.float32(255 / white)).astype(np.uint8)


def read_map(path: Path | str, *, colours: bool = False, indices: bool = True) -> np.ndarray:
    """Returns the stored values [H, W] of a one-channel image or a `.npy` file.

    Grey saved as RGB is grey, and transparent pixels of it are 0.

    Args:
        path: The file.
        colours: Whether a picture in colour gives one integer 0xRRGGBB a pixel, or is refused.
        indices: Whether a palette picture gives its indices, as masks need, or what it shows. PNG
            optimisers store grey levels as a palette, in any order.
    """
    path = Path(path)
    with reading(path):
        if path.suffix.lower() == ".npy":
            return _read_array(path)
        with _upright(path) as image:
            mode = {"1": "L", "P": None if indices else "RGB"}.get(image.mode)
            values = np.array(image.convert(mode) if mode else image)
            has_alpha = image.mode in ("LA", "RGBA")
        if values.ndim == 2:
            return values.astype(values.dtype.newbyteorder("="), copy=False)
        if has_alpha:
            values = values[..., :-1] * (values[..., -1:] > 0)
        if (values == values[..., :1]).all():
            return values[..., 0].copy()
        if not colours:
            raise UserError("a picture in colour, where one value a pixel is needed")
        red, green, blue = (values[..., channel].astype(np.int32) for channel in range(3))
        return red << 16 | green << 8 | blue


def _read_array(path: Path) -> np.ndarray:
    stored = np.lib.format.open_memmap(path, mode="r")
    values = stored if stored.ndim == 2 else stored.squeeze()
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise UserError(f"holds {stored.dtype} {list(stored.shape)}, not numbers [H, W]")
    check_size(*values.shape)
    return np.array(values)


def encode_png(array: np.ndarray, stamp: str = "") -> bytes:
    """Returns uint8 grey or RGB, or uint16 grey, as a PNG file's bytes, with `stamp` as a note."""
    notes = PngImagePlugin.PngInfo()
    if stamp:
        notes.add_text(_STAMP_KEY, stamp)
    stream = io.BytesIO()
    Image.fromarray(array).save(stream, format="PNG", compress_level=1, pnginfo=notes)
    return stream.getvalue()


def write_png(path: Path, array: np.ndarray, stamp: str = "") -> None:
    """Writes `encode_png(array, stamp)` atomically."""
    write_bytes(path, encode_png(array, stamp))


def read_stamp(path: Path) -> str:
    """Returns the stamp that `write_png` left in a file, or "" for any other file or none."""
    try:
        with PngImagePlugin.PngImageFile(path) as image:
            return image.info.get(_STAMP_KEY, "")
    except (OSError, SyntaxError, ValueError):
        return ""
