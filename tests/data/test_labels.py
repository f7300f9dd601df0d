import base64
import json

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image
from scipy.ndimage import map_coordinates

from doob_jax import cli, orientation
from doob_jax.data.annotations import read_annotations
from doob_jax.data.images import encode_png, read_image, write_png
from doob_jax.data.labels import shapes
from doob_jax.data.labels.depth import from_depth
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.masks import read_mask
from tfds_builders import open_split, prepare

Y, X = np.indices((60, 80))
DISC = np.hypot(X - 40, Y - 30) < 20
BOXES = [(10, 10, 40, 40), (30, 20, 70, 50)]  # left, top, right, bottom
FIRST, SECOND = ((a <= X) & (b <= Y) & (c > X) & (d > Y) for a, b, c, d in BOXES)
IDS = np.where(FIRST, 1, 2 * SECOND).astype(np.uint8)


def beside(annotation, values, distance):
    """Samples `values` left and right of each boundary pixel; NaN where θ is unknown."""
    y, x = np.nonzero(annotation.boundary)
    dx, dy = orientation.normal(annotation.theta[y, x])
    return [
        map_coordinates(values * 1.0, [y + side * dy, x + side * dx], order=1, mode="nearest")
        + 0 * dx
        for side in (distance, -distance)
    ]


def test_a_disc_has_its_inward_normal_on_its_own_pixels():
    boundary, theta = from_masks(DISC.astype(int))
    error = orientation.wrap(theta - orientation.from_normal(40.0 - X, 30.0 - Y))[boundary]
    assert DISC[boundary].all() and abs(error).max() < 0.2 and len(error) > 100


def test_order_decides_the_side_and_no_order_leaves_it_unknown():
    assert from_masks(IDS, [1, 2]).theta[30, 39] == pytest.approx(-np.pi / 2)
    assert from_masks(IDS, [2, 1]).theta[30, 40] == pytest.approx(np.pi / 2)
    boundary, theta = from_masks(IDS)
    assert boundary[30, 39:41].sum() == 1 and np.isnan(theta[30, 39:41]).any()
    assert theta[30, 10] == pytest.approx(np.pi / 2)  # the background is behind all the same


def test_a_wire_is_in_front_on_both_sides():
    left, right = beside(from_masks((X == 40).astype(int)), X == 40, 1)
    assert len(left) == 120 and (left > right).all()


@pytest.mark.parametrize("seed", range(5))
def test_labels_turn_and_mirror_with_their_masks(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(50, 70)), (0, 0), 3)
    ids = np.digitize(noise, [-0.05, 0.05])
    boundary, theta = from_masks(ids, [1, 2])
    for move, expected in (np.rot90, orientation.rotate(theta, 1)), (np.fliplr, -theta):
        moved = from_masks(move(ids), [1, 2])
        np.testing.assert_array_equal(moved.boundary, move(boundary))
        error = orientation.wrap(moved.theta - move(expected))[moved.boundary]
        assert np.nanmax(abs(error)) < 1e-4


def test_davis_objects_are_on_the_left(real_data):
    masks = [read_mask(path) for path in (real_data / "davis/Annotations/480p").glob("*/00000.png")]
    left, right = np.concatenate([beside(from_masks(mask), mask, 1) for mask in masks], axis=1)
    assert (left > right).mean() >= 0.98


def test_the_motorcycles_nearer_side_is_on_the_left():
    disparity = skimage.data.stereo_motorcycle()[2]
    is_hole = ~np.isfinite(disparity)
    boundary, theta = from_depth(disparity, disparity=True)
    assert boundary.sum() > 8000 and not boundary[is_hole].any()
    y, x = np.nonzero(boundary)
    dx, dy = np.nan_to_num(orientation.normal(theta[y, x]))  # unknown sides tie, so count as wrong
    padded = np.pad(np.where(is_hole, np.nan, disparity), 12, "edge")

    def first_measured(distances):
        rows, columns = (np.rint(at + 12 + np.outer(distances, d)) for at, d in ((y, dy), (x, dx)))
        samples = padded[rows.astype(int), columns.astype(int)]
        return samples[np.isnan(samples).argmin(axis=0), np.arange(len(y))]

    left = np.where(np.isnan(one_in := first_measured([1])), disparity[y, x], one_in)
    assert (left > first_measured(-np.arange(1, 12))).mean() >= 0.98


SMOOTH = {
    "floor to the horizon": 100 / (Y + 0.5),
    "steep ramp": 1 + X * 0.3,
    "roof": 1 / (0.1 + 0.02 * abs(X - 40)),
    "floor meets wall": 1 / np.maximum(0.05, 0.01 * (Y - 20)),
    "rounded to steps": np.rint(5 + 0.3 * X + 0.1 * Y),
    "noisy wall": 2 + np.random.default_rng(0).normal(0, 0.04, X.shape),
}


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("hole", [None, 0, np.nan, np.inf])
def test_slopes_creases_and_holes_are_not_boundaries(name, hole):
    depth = SMOOTH[name] if hole is None else np.where(DISC | (X % 30 < 3), hole, SMOOTH[name])
    assert not from_depth(depth).boundary.any()


@pytest.mark.parametrize("blur", [0, 1])
def test_a_disc_before_a_slope_is_found_once(blur):
    depth = np.where(DISC, 2.0, 4 + 0.05 * Y)
    depth = 1 / cv2.GaussianBlur(1 / depth, (0, 0), blur) if blur else depth
    expected = from_masks(DISC.astype(int))
    for found in from_depth(depth), from_depth(50 / depth, disparity=True):
        assert found.boundary.sum() == pytest.approx(expected.boundary.sum(), rel=0.15)
        assert np.greater(*beside(found, DISC, 2)).all()


def test_a_stereo_shadow_is_bridged():
    found = from_depth(np.select([X < 40, X < 45], [1.0, 0.0], 3.0))
    np.testing.assert_array_equal(found.boundary, X == 39)


def test_polygons_cover_the_pixel_centres_inside_them():
    from matplotlib.path import Path

    for seed in range(10):
        corners = np.random.default_rng(seed).uniform(-20, 100, (3, 2))
        canvas = np.zeros(X.shape, bool)
        shapes.polygon(corners, X.shape).paint(canvas, True)
        expected = Path(corners).contains_points(np.c_[X.ravel(), Y.ravel()] + 0.5)
        np.testing.assert_array_equal(canvas.ravel(), expected)


def test_cocos_packed_run_lengths():
    packed = shapes.run_lengths("X12:1LNP1", (10, 10))
    np.testing.assert_equal(packed, shapes.run_lengths([40, 2, 10, 3, 6, 1, 38], (10, 10)))


def run_lengths(mask):
    return np.diff(np.flatnonzero(np.diff(np.r_[2, mask.T.ravel(), 2]))).tolist()


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def write_coco(folder, *outlines):
    document = {
        "images": [{"id": 7, "file_name": "shots\\a.png", "height": 60, "width": 80}],
        "annotations": [
            {"id": number, "image_id": 7, "segmentation": outline}
            for number, outline in enumerate(outlines, 1)
        ],
    }
    (folder / "instances.json").write_text(json.dumps(document), encoding="utf-8-sig")


def write_labelme(folder, *entries):
    document = {"imagePath": "a.png", "imageHeight": 60, "imageWidth": 80, "shapes": entries}
    (folder / "a.json").write_text(json.dumps(document))
    write_png(folder / "a.png", np.zeros((60, 80, 3), np.uint8))


def write_palette(folder, ids=IDS):
    picture = Image.fromarray(ids)
    picture.putpalette(bytes(765) + bytes([224, 224, 192]))
    picture.save(folder / "a.png")


def write_shuffled(folder):
    """As an optimiser saves grey levels: black is not the palette's first."""
    picture = Image.fromarray(np.uint8([2, 1, 0])[IDS])
    picture.putpalette(np.repeat([200, 90, 0], 3).tolist())
    picture.save(folder / "a.png")


def write_on_white(folder):
    picture = Image.fromarray(IDS)
    picture.putpalette([255, 255, 255, 0, 0, 0, 200, 0, 0])
    picture.save(folder / "a.png")


FORMATS = {
    "shuffled palette": write_shuffled,
    "indices on white": write_on_white,
    "black on a layer": lambda folder: write_png(
        folder / "a.png",
        np.dstack([FIRST * 90, FIRST * 9, IDS * 0, (IDS > 0) * 255]).astype(np.uint8),
    ),
    "16 bits thrice": lambda folder: cv2.imwrite(
        str(folder / "a.png"), np.dstack([IDS * np.uint16(3)] * 3)
    ),
    "coco normalised": lambda folder: write_coco(
        folder, *([np.ravel(np.divide(corners(*box), [80, 60])).tolist()] for box in BOXES), []
    ),
    "grey": lambda folder: write_png(folder / "a.png", IDS),
    "palette": write_palette,
    "pascal void": lambda folder: write_palette(folder, np.where(Y == 30, 255, IDS)),
    "16-bit": lambda folder: write_png(folder / "a_mask.png", IDS * np.uint16(1000)),
    "colour": lambda folder: write_png(folder / "a.png", np.dstack([IDS * 9, IDS, IDS * 0])),
    "coco polygons": lambda folder: write_coco(
        folder, *([sum(corners(*box), [])] for box in BOXES)
    ),
    "coco run lengths": lambda folder: write_coco(
        folder, *({"size": [60, 80], "counts": run_lengths(mask)} for mask in (FIRST, SECOND))
    ),
    "labelme": lambda folder: write_labelme(
        folder,
        {"label": "cat", "points": corners(10, 10, 25, 40), "group_id": 1},
        {"label": "dog", "points": [[70, 50], [30, 20]], "shape_type": "rectangle"},
        {"label": "nose", "points": [[5, 5]], "shape_type": "point"},
        {
            "label": "cat",
            "group_id": 1,
            "shape_type": "mask",
            "points": [[25, 10], [39, 39]],
            "mask": base64.b64encode(encode_png(np.full((30, 15), 255, np.uint8))).decode(),
        },
    ),
}


@pytest.fixture
def doob(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "masks").mkdir()
    write_png(tmp_path / "photos/a.png", np.dstack([IDS * 99] * 3))
    return lambda words: cli.main(["labels", *words.split()])


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_labels(tmp_path, doob, name):
    FORMATS[name](tmp_path / "masks")
    doob("masks masks --images photos --out out --order first-in-front")
    np.testing.assert_equal(read_annotations("out/labels/a.h5"), [from_masks(IDS, [1, 2])])
    np.testing.assert_array_equal(read_image("out/images/a.png"), read_image("photos/a.png"))
    assert read_image("out/previews/a.png").shape == (60, 160, 3)


def test_the_order_decides_what_an_overlap_shows(tmp_path, doob):
    FORMATS["coco polygons"](tmp_path / "masks")
    (tmp_path / "masks/order.json").write_text('{"a.png": [2, 1]}')
    expected = [from_masks(np.where(SECOND, 2, FIRST), [2, 1])]
    for order in "last-in-front", "masks/order.json":
        doob(f"masks masks --out out --order {order}")
        np.testing.assert_equal(read_annotations("out/labels/a.h5"), expected)
    doob("masks masks/instances.json --out out")
    np.testing.assert_equal(read_annotations("out/labels/a.h5"), [from_masks(IDS)])
    (tmp_path / "masks/order.json").write_text('{"a": [2, 3]}')
    with pytest.raises(SystemExit, match="3 does not; the instances are 1, 2"):
        doob("masks masks --out out --order masks/order.json")


def test_bad_masks_are_named_and_the_rest_make_a_data_set(tmp_path, doob):
    smoothed = cv2.GaussianBlur(DISC * np.uint8(255), (0, 0), 1)
    masks = {"a": IDS, "b": IDS[::-1], "small": IDS[1:], "soft": smoothed, "cut": IDS, "lone": IDS}
    for name, mask in masks.items():
        write_png(tmp_path / f"masks/{name}.png", mask)
        write_png(tmp_path / f"photos/{name.replace('lone', 'other')}.png", IDS)
    (tmp_path / "masks/cut.png").write_bytes(b"\x89PNG")
    causes = "(?s)4 inputs.*cut.png.*no image named lone.*small.png: is 80×59.*soft.png.*slivers"
    with pytest.raises(SystemExit, match=causes):
        doob("masks masks --images photos --out out")
    builder = prepare("folder", "out", "tfds")
    assert sorted(open_split(builder, split)[0].id for split in ("train", "test")) == ["a", "b"]


def test_another_source_of_the_same_name_replaces_nothing(tmp_path, doob):
    write_png(tmp_path / "masks/a.png", IDS)
    write_png(tmp_path / "more/a.png", IDS[::-1])
    doob("masks masks --images photos --out .")
    with pytest.raises(SystemExit, match="not made from this input"):
        doob("masks more --images photos --out .")
    with pytest.raises(SystemExit, match="both label an image named a"):
        doob("masks masks more --out both")
    doob("masks more --images photos --out . --prefix more_")
    np.testing.assert_equal(read_annotations("labels/a.h5"), [from_masks(IDS)])
    np.testing.assert_equal(read_annotations("labels/more_a.h5"), [from_masks(IDS[::-1])])


def test_depth_files(tmp_path, doob):
    millimetres = np.where(X < 5, 65535, np.where(DISC, 1500, 4000)).astype(np.uint16)
    write_png(tmp_path / "maps/a_depth.png", millimetres)
    doob("depth maps --images photos --out out --hole 65535")
    np.testing.assert_equal(read_annotations("out/labels/a.h5"), [from_masks(DISC * 1)])
    np.save("a_disp.npy", 1 + DISC)
    with pytest.raises(SystemExit, match="--kind disparity"):
        doob("depth a_disp.npy --out other")
    doob("depth a_disp.npy --out other --kind disparity")
    np.testing.assert_equal(read_annotations("other/labels/a_disp.h5"), [from_masks(DISC * 1)])
