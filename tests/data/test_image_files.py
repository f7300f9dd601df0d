import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from doob_jax import outputs
from doob_jax.data import files, images, masks
from doob_jax.errors import UserError

RGB = np.random.default_rng(0).integers(0, 6, (9, 13, 3), dtype=np.uint8) * 51
GREY = RGB[..., :1].repeat(3, axis=2)


def turned(orientation, transposition):
    def save(path):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(RGB).transpose(transposition).save(path, exif=exif, lossless=True)

    return save


def deep(array, bits):
    return array.astype(np.uint16) << bits - 8


def with_a_bad_tag(path):
    """XResolution holds text, beside a good orientation."""
    entries = struct.pack("<HHHIIHHI4sI", 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72\0\0", 0)
    Image.fromarray(np.rot90(RGB)).save(path, exif=b"Exif\0\0II*\0\x08\0\0\0" + entries)


FORMS = {
    "ten_bits.png": (GREY, lambda path: Image.fromarray(deep(GREY[..., 0], 10)).save(path)),
    "twelve_bits.png": (RGB, lambda path: cv2.imwrite(str(path), deep(RGB[..., ::-1], 12))),
    "twelve_bits.ppm": (RGB, lambda path: cv2.imwrite(str(path), deep(RGB[..., ::-1], 12))),
    "fourteen_bits.tif": (
        RGB,
        lambda path: tifffile.imwrite(path, deep(RGB, 14), compression="lzw"),
    ),
    "planes.tif": (
        RGB,
        lambda path: tifffile.imwrite(path, np.moveaxis(deep(RGB, 12), 2, 0), photometric="rgb"),
    ),
    "deep_exif6.tif": (
        RGB,
        lambda path: tifffile.imwrite(path, np.rot90(deep(RGB, 16)), extratags=[(274, 3, 1, 6)]),
    ),
    "opaque_ten_bits.png": (
        RGB,
        lambda path: cv2.imwrite(
            str(path), np.dstack([deep(RGB[..., ::-1], 10), np.full((9, 13), 65535, np.uint16)])
        ),
    ),
    "dark16.png": (
        GREY // 17,
        lambda path: Image.fromarray(GREY[..., 0] // 17 * np.uint16(257)).save(path),
    ),
    "bad_tag.png": (RGB, with_a_bad_tag),
    "bad_exif.png": (RGB, lambda path: Image.fromarray(RGB).save(path, exif=b"Exif\0\0junk")),
    "exif4.png": (RGB, turned(4, Image.Transpose.FLIP_TOP_BOTTOM)),
    "exif5.png": (RGB, turned(5, Image.Transpose.TRANSPOSE)),
    "exif7.png": (RGB, turned(7, Image.Transpose.TRANSVERSE)),
    "grey.png": (GREY, lambda path: Image.fromarray(GREY[..., 0]).save(path)),
    "grey_alpha.png": (GREY, lambda path: Image.fromarray(GREY).convert("LA").save(path)),
    "grey16.png": (GREY, lambda path: Image.fromarray(GREY[..., 0] * np.uint16(257)).save(path)),
    "grey16.pgm": (GREY, lambda path: Image.fromarray(GREY[..., 0] * np.uint16(257)).save(path)),
    "grey16.tif": (GREY, lambda path: Image.fromarray(GREY[..., 0] * np.uint16(257)).save(path)),
    "float.tif": (GREY, lambda path: Image.fromarray(GREY[..., 0] / np.float32(255)).save(path)),
    "rgb16.png": (RGB, lambda path: cv2.imwrite(str(path), RGB[..., ::-1] * np.uint16(257))),
    "rgb16.tiff": (RGB, lambda path: cv2.imwrite(str(path), RGB[..., ::-1] * np.uint16(257))),
    "palette.png": (RGB, lambda path: Image.fromarray(RGB).convert("P").save(path)),
    "rgba.png": (RGB, lambda path: Image.fromarray(RGB).convert("RGBA").save(path)),
    "cmyk.tif": (RGB, lambda path: Image.fromarray(RGB).convert("CMYK").save(path)),
    "lossless.webp": (RGB, lambda path: Image.fromarray(RGB).save(path, lossless=True)),
    "été à l'île.BMP": (RGB, lambda path: Image.fromarray(RGB).save(path)),
    "misnamed.jpg": (RGB, lambda path: Image.fromarray(RGB).save(path, format="PNG")),
    "exif6.png": (RGB, turned(6, Image.Transpose.ROTATE_90)),
    "exif8.tif": (RGB, turned(8, Image.Transpose.ROTATE_270)),
    "exif3.webp": (RGB, turned(3, Image.Transpose.ROTATE_180)),
    "exif2.png": (RGB, turned(2, Image.Transpose.FLIP_LEFT_RIGHT)),
    "one_pixel.png": (RGB[:1, :1], lambda path: Image.fromarray(RGB[:1, :1]).save(path)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_pixels(tmp_path, name):
    expected, save = FORMS[name]
    save(tmp_path / name)
    np.testing.assert_array_equal(images.read_image(tmp_path / name), expected, strict=True)
    stored, shape = images.portable_image(tmp_path / name)
    np.testing.assert_array_equal(Image.open(io.BytesIO(stored)), expected)
    assert shape == expected.shape[:2]


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_phones_jpeg_is_upright(tmp_path, mode):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 200, 40, 90
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = Image.fromarray(np.rot90(upright)).convert(mode)
    photo.save(tmp_path / "IMG.JPG", exif=exif, quality=100, subsampling=0)
    np.testing.assert_allclose(images.read_image(tmp_path / "IMG.JPG"), upright, atol=3)


def test_what_transparency_hides_stays_hidden(tmp_path):
    Image.fromarray(np.dstack([RGB, np.zeros_like(RGB[..., 0])])).save(tmp_path / "cut.png")
    assert (images.read_image(tmp_path / "cut.png") == 255).all()


@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray(images.encode_png(RGB))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(UserError, match="huge.png.*limit of 80,000,000"):
        images.read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_off_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=f"cut.{suffix}: "):
        images.read_image(path)


def test_arrays_of_every_type_give_the_same_rgb():
    for array in RGB / 255, RGB.astype(int), (RGB * np.uint16(257)).astype(">u2"):
        np.testing.assert_array_equal(images.as_rgb(array), RGB, strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (RGB.astype(float), "spans 0 to 1"),
        (np.full((2, 2), np.nan), "nan"),
        (RGB.transpose(2, 0, 1), "channels"),
        (RGB[:0], "no pixels"),
    ],
)
def test_a_doubtful_array_is_refused(array, cause):
    with pytest.raises(UserError, match=cause):
        images.as_rgb(array)


def test_maps_keep_their_stored_values(tmp_path):
    values = np.arange(12, dtype=np.uint8).reshape(3, 4)
    palette = Image.fromarray(values)
    palette.putpalette(np.random.default_rng(0).bytes(768))
    palette.save(tmp_path / "palette.png")
    Image.fromarray(values).convert("RGBA").save(tmp_path / "as_rgba.png")
    Image.fromarray(values.astype(np.uint16)).save(tmp_path / "deep.png")
    Image.fromarray(values.astype(np.float32)).save(tmp_path / "float.pfm")
    np.save(tmp_path / "batch.npy", values[None])
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(masks.read_mask(path), values)


def test_grey_levels_that_an_optimiser_stored_as_a_palette(tmp_path):
    picture = Image.fromarray(np.array([[0, 1]], np.uint8))
    picture.putpalette([200] * 3 + [7] * 3)
    picture.save(tmp_path / "depth.png")
    assert images.read_map(tmp_path / "depth.png").tolist() == [[200, 7]]


def test_a_map_in_colour_is_refused_unless_colours_are_ids(tmp_path):
    images.write_png(tmp_path / "colour.png", np.array([[[0, 0, 0], [1, 2, 3]]], np.uint8))
    assert masks.read_mask(tmp_path / "colour.png").tolist() == [[0, 0x010203]]
    with pytest.raises(UserError, match="colour.png: a picture in colour"):
        images.read_map(tmp_path / "colour.png")


def test_id_lists_as_editors_save_them(tmp_path):
    text = "\ufeffa\r\n\r\n b.JPG \r\nData\\c.mat\r\nv1.2\r\nmy photo é\r\na\r\n"
    (tmp_path / "ids.txt").write_bytes(text.encode())
    assert files.read_ids(tmp_path / "ids.txt") == ["a", "b", "c", "v1.2", "my photo é"]


def test_folders_as_archives_leave_them(tmp_path):
    for name in "x/f10.JPG", "x/f2.png", "x/._f2.png", "x/.DS_Store", "__MACOSX/x/._f2.png":
        outputs.write_text(tmp_path / name, "")
    found = files.gather_files([tmp_path, tmp_path / "x/f2.png"], images.IMAGE_SUFFIXES)
    assert [path.name for path in found] == ["f2.png", "f10.JPG"]
    assert files.find_root(tmp_path, "f2.png") == tmp_path / "x"
    assert files.find_root(tmp_path, "absent") is None


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    outputs.write_text(tmp_path / "a.txt", "old")
    with pytest.raises(OSError, match="a.txt"), outputs.atomic_path(tmp_path / "a.txt") as partial:
        partial.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


DEPTH = np.random.default_rng(0).uniform(1, 9, (5, 7)).astype(np.float32)
DEPTH[0, 0] = np.inf


@pytest.mark.parametrize(
    ("name", "save"),
    [
        (
            "double.tif",
            lambda path: tifffile.imwrite(path, DEPTH.astype(">f8"), compression="zlib"),
        ),
        ("thrice.pfm", lambda path: cv2.imwrite(str(path), np.dstack([DEPTH] * 3))),
        (
            "once.pfm",
            lambda path: cv2.imwrite(str(path), np.dstack([np.zeros((5, 7, 2), "f4"), DEPTH])),
        ),
        (
            "sintel.dpt",
            lambda path: path.write_bytes(struct.pack("<fii", 202021.25, 7, 5) + DEPTH.tobytes()),
        ),
    ],
)
def test_depth_is_read_exactly_or_named_if_cut_off(tmp_path, name, save):
    save(path := tmp_path / name)
    np.testing.assert_array_equal(images.read_map(path), DEPTH)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match=name):
        images.read_map(path)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_three_channels_of_16_bits_keep_their_low_bits(tmp_path, suffix):
    values = np.arange(1000, 1035, dtype=np.uint16).reshape(5, 7)
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), np.dstack([values] * 3))
    np.testing.assert_array_equal([images.read_map(path), masks.read_mask(path)], [values] * 2)
