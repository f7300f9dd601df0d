"""Reading photos and one-channel maps in the forms people have them, and writing PNG."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from doob_jax.data.decoding import check_size, decode, grey_of, read_pixels, split_alpha
from doob_jax.data.files import reading
from doob_jax.errors import UserError
from doob_jax.outputs import write_bytes

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
MAP_SUFFIXES = frozenset({".bmp", ".npy", ".pfm", ".pgm", ".png", ".tif", ".tiff"})
JPEG = frozenset({".jpeg", ".jpg"})
_JPEG_TINT = 8  # levels by which the channels of a grey JPEG may differ
_PNG_HEADER = 33  # bytes, after which a note may stand
_STAMP_KEY = "doob_jax source"


def check_same_size(
    labels: Path, label_shape: tuple[int, ...], image: Path, image_shape: tuple[int, ...]
) -> None:
    """Refuses labels whose (H, W) is not their image's."""
    if label_shape != image_shape:
        sizes = [f"{width}×{height}" for height, width in (label_shape, image_shape)]
        hint = ", upright by its EXIF data" if label_shape == image_shape[::-1] else ""
        raise UserError(f"{labels}: is {sizes[0]}, but {image} is {sizes[1]}{hint}")


def decode_image(content: bytes) -> np.ndarray:
    """As `read_image`, of a file's bytes; errors do not name the file."""
    return as_rgb(decode(content).shown())


def read_image(path: Path | str) -> np.ndarray:
    """Returns a photo as viewers show it: uint8 RGB [H, W, 3], upright, transparency white."""
    with reading(path):
        return decode_image(Path(path).read_bytes())


def portable_image(path: Path) -> tuple[bytes, tuple[int, int]]:
    """Returns JPEG or PNG bytes that any decoder reads as `read_image` does, and (H, W)."""
    with reading(path):
        pixels = decode(content := path.read_bytes())
        content = content if pixels.is_plain else encode_png(as_rgb(pixels.shown()))
        return content, pixels.values.shape[:2]


def as_rgb(array: np.ndarray) -> np.ndarray:
    """Returns uint8 RGB [H, W, 3] of a grey or RGB array, with or without alpha.

    uint16 spans as many bits as it uses, of 8, 10, 12, 14 and 16. Floats span 0 to 1, and other
    integers 0 to 255.
    """
    array = np.asarray(array)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
        raise UserError(f"an image is [H, W] or [H, W, 1 to 4 channels], not {list(array.shape)}")
    check_size(*array.shape[:2])
    if array.shape[2] in (2, 4):
        layer = Image.fromarray(np.dstack([_as_bytes(array[..., :-1]), _as_bytes(array[..., -1])]))
        page = Image.new("RGB", layer.size, "white")
        page.paste(layer, mask=layer)
        return np.array(page)
    array = _as_bytes(array)
    return np.repeat(array, 3, axis=2) if array.shape[2] == 1 else np.ascontiguousarray(array)


def _as_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "biuf":
        raise UserError(f"an image holds numbers, not {array.dtype}")
    if (array.dtype.kind, array.dtype.itemsize) == ("u", 2):
        return (array >> _bits_used(array) - 8).astype(np.uint8)
    white = 1 if array.dtype.kind in "bf" else 255
    low, high = array.min(), array.max()
    if not (low >= -1e-3 and high <= white + 1e-3):
        raise UserError(
            f"a {array.dtype} image spans 0 to {white}, but this one spans {low:g} to {high:g}"
        )
    return np.rint(array * np.float32(255 / white)).astype(np.uint8)


def _bits_used(array: np.ndarray) -> int:
    """Returns the depth of the sensor's data in a 16-bit array."""
    bits = max(8, (int(array.max()).bit_length() + 1) // 2 * 2)
    # A dark picture that was widened from 8 bits has its low byte empty, or repeats the high one.
    if 8 < bits < 16 and not ((array % 257).any() and (array % 256).any()):
        return 16
    return bits


def read_map(path: Path | str) -> np.ndarray:
    """Returns the values [H, W] of a grey picture, however it is stored, or of an array's file.

    Transparent pixels are 0. Plain black or white on a transparent layer gives its opacity.
    """
    with reading(path):
        values, alpha = split_alpha(read_pixels(Path(path)).shown())
        if alpha is not None:
            ink = values[alpha > 0]
            is_plain = not ink.any() or (ink == alpha.max()).all()
            values = np.where(alpha[..., None] > 0, alpha[..., None] if is_plain else values, 0)
        tint = _JPEG_TINT if Path(path).suffix.lower() in JPEG else 0
        if (grey := grey_of(values, tint)) is None:
            raise UserError("a picture in colour, where one value a pixel is needed")
        return grey


def encode_png(array: np.ndarray, stamp: str = "") -> bytes:
    """Returns grey, RGB or RGBA of 8 or 16 bits as a PNG file's bytes, with `stamp` as a note."""
    rows = array.copy()  # imagecodecs 2025 refuses the strides of a view
    png = bytes(imagecodecs.png_encode(rows, level=1, filter=imagecodecs.PNG.FILTER.UP))
    note = io.BytesIO()
    if stamp:
        PngImagePlugin.putchunk(note, b"tEXt", f"{_STAMP_KEY}\0{stamp}".encode())
    return png[:_PNG_HEADER] + note.getvalue() + png[_PNG_HEADER:]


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
