"""Masks and depth with the quirks of real tools, and regions that nobody labelled."""

import base64
import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

from doob_jax.data.annotations import read_annotations, write_annotations
from doob_jax.data.images import encode_png, read_image, write_png
from doob_jax.data.labels.depth import from_depth
from doob_jax.data.labels.masks import from_masks
from doob_jax.datasets.augment import Augmentation, random_crop
from doob_jax.evaluation import Evaluator
from doob_jax.models.layers import Outputs
from doob_jax.training.objective import Objective
from tests.helpers import doob, listing
from tfds_builders import open_split, prepare

Y, X = np.indices((90, 120))
PHOTO = np.dstack([X, Y, X + Y]).astype(np.uint8)


def box(left, top, right, bottom):
    return (left <= X) & (top <= Y) & (right > X) & (bottom > Y)


def ring(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


CUP, CROWD = (15, 20, 45, 60), (70, 10, 110, 80)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels(*arguments, name="a"):
    doob("labels", *arguments, "--out", "out", "--overwrite")
    return read_annotations(f"out/labels/{name}.h5")[0]


def coco(*annotations, names=("a.jpg",), **more):
    images = [
        {"id": i, "file_name": name, "height": 90, "width": 120} for i, name in enumerate(names, 4)
    ]
    entries = [{"id": i, "image_id": "04"} | entry for i, entry in enumerate(annotations)]
    Path("coco.json").write_text(json.dumps({"images": images, "annotations": entries} | more))
    return "coco.json"


def labelme(*shapes, **more):
    entries = [
        {"label": label, "points": np.reshape(ring(*at), (4, 2)).tolist()} for label, at in shapes
    ]
    Path("a.json").write_text(
        json.dumps({"shapes": entries} | (more or {"imageHeight": 90, "imageWidth": 120}))
    )
    return "a.json"


def picture(ids, folder="masks", name="a"):
    write_png(
        Path(folder, f"{name}.png"),
        ids.astype(np.uint8) if ids.max() < 256 else ids.astype(np.uint16),
    )
    return folder


def panoptic():
    """The cup before a wall, beside a crowd above an unlabelled region."""
    ids = np.select([box(*CUP), box(*CROWD) & (Y < 40), box(*CROWD)], [70_000, 9, 0], 300)
    write_png(Path("coco/a.png"), np.uint8(ids[..., None] >> [0, 8, 16] & 255))
    segments = [
        {"id": 300, "category_id": 2},
        {"id": 70_000, "category_id": 1},
        {"id": 9, "iscrowd": 1},
    ]
    categories = [{"id": 1, "isthing": 1}, {"id": 2, "isthing": 0}]
    return coco({"file_name": "a.png", "segments_info": segments}, categories=categories)


IGNORING = {
    "crowd": lambda: [
        coco({"segmentation": [ring(*CUP)]}, {"segmentation": [ring(*CROWD)], "iscrowd": 1})
    ],
    "box alone": lambda: [
        coco({"segmentation": [ring(*CUP)]}, {"segmentation": [], "bbox": [70, 10, 40, 70]})
    ],
    "panoptic": lambda: [panoptic()],
    "labelme": lambda: [labelme(("cup", CUP), ("__ignore__", CROWD))],
    "an id": lambda: [picture(box(*CUP) + 7 * box(*CROWD)), "--ignore", "7"],
    "partial": lambda: [picture(box(*CUP)), "--partial"],
}


@pytest.mark.parametrize("kind", IGNORING)
def test_an_unlabelled_region_is_ignored_and_gives_no_boundary(kind):
    found = labels("masks", *IGNORING[kind]())
    np.testing.assert_equal(found, from_masks(box(*CUP) * 1))
    assert found.ignore[box(*CROWD)].all() and not found.ignore[box(13, 18, 47, 62)].any()


def test_zero_in_a_panoptic_picture_is_no_background_and_slivers_hide_nothing():
    ids = np.select([box(*CROWD), X < 30, X > 31], [0, 1, 2])
    found = labels("masks", picture(ids, "panoptic_val"))
    assert found.ignore[box(*CROWD)].all() and (found.boundary.sum(axis=1) == 1).all()
    assert np.isnan(found.theta[found.boundary]).all()


def test_real_panoptic_masks(real_data):
    masks = sorted((real_data / "coco/annotations/panoptic_val2017").iterdir())[0]
    found = labels("masks", masks, "--images", real_data / "coco/images", name=masks.stem)
    assert 0 < found.ignore.mean() < 0.2 < np.isnan(found.theta[found.boundary]).mean() < 0.9


def test_ignored_regions_reach_the_loss_and_the_scores():
    truth = from_masks(box(*CUP) * 1, ignore=box(*CROWD))
    for name in "ab":
        write_annotations(Path(f"set/labels/{name}.h5"), [from_masks(box(*CUP) * 1), truth])
        write_png(Path(f"set/images/{name}.png"), PHOTO)
    plain, built = open_split(prepare("folder", "set", "built"), "test")[0].annotations
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(built)).ignore, truth.ignore)
    assert plain.ignore is None

    def outcomes(labels):
        """Returns the loss and the precision of a prediction that also scribbles in the crowd."""
        found = truth.boundary | box(*CROWD) & (X % 8 == 0)
        evaluator = Evaluator()
        evaluator.add("a", found, None, labels)
        options = Augmentation(120, flip=True, quarter_turns=True)
        crop = random_crop(
            np.uint8(np.dstack([found] * 3)), labels, 1, options, np.random.default_rng(1)
        )
        batch = {name: each[None] for name, each in crop._asdict().items() if each is not None}
        outputs = Outputs(40.0 * batch["image"][..., 0] - 20, np.zeros((1, 120, 120, 1)))
        hidden = Objective()(outputs, batch | {"ignore": np.ones_like(batch["valid"])})
        assert np.sum(hidden) == 0
        return Objective()(outputs, batch)[0], evaluator.result().curves["boundary"].precision[50]

    assert outcomes(built) == (pytest.approx(0, abs=1e-3), 1)
    loss, precision = outcomes(plain)
    assert loss > 100 and precision < 0.4


def test_coco_mistakes_are_named():
    for annotations, cause in [
        ([{"segmentation": [ring(*CUP)], "image_id": 11}], "image_id 11, and no image has"),
        ([{"bbox": [1, 2, 3, 4]}], "boxes will not do"),
    ]:
        with pytest.raises(SystemExit, match=f"coco.json: .*{cause}"):
            labels("masks", coco(*annotations))


def test_one_file_name_in_two_folders():
    for folder, photo in ("day", PHOTO), ("night", PHOTO // 3):
        write_png(Path(f"photos/{folder}/7.png"), photo)
    source = coco({"segmentation": [ring(*CUP)]}, names=["day/7.png", "night\\7.png"])
    assert labels("masks", source, "--images", "photos", name="day_7").boundary.any()
    np.testing.assert_array_equal(read_image("out/images/night_7.png"), PHOTO // 3)


def test_labelme_paints_in_the_files_order():
    shapes = [
        ("_background_", (0, 0, 99, 80)),
        ("small", (30, 30, 50, 50)),
        ("large", (40, 10, 100, 70)),
    ]
    found = labels("masks", labelme(*shapes, ("_background_", (60, 30, 70, 40))))
    ids = np.select([box(60, 30, 70, 40), box(40, 10, 100, 70), box(30, 30, 50, 50)], [0, 2, 1])
    np.testing.assert_equal(found, from_masks(ids))


def test_labelme_brings_its_photo_and_a_polygon_by_the_frame_ends_on_it():
    data = base64.b64encode(encode_png(PHOTO)).decode()
    found = labels(
        "masks", labelme(("floor", (0.8, 50, 119, 89)), imagePath="gone.jpg", imageData=data)
    )
    np.testing.assert_array_equal(found.boundary, Y == 50)
    np.testing.assert_array_equal(read_image("out/images/a.png"), PHOTO)


@pytest.mark.parametrize(
    "colours", [[0, 15, 255], [0, 38, 220], [[0, 0, 0], [128, 0, 0], [224, 224, 192]]]
)
def test_pascals_void_border_in_copies_with_no_palette(colours):
    kinds = np.select([box(17, 22, 43, 58), box(13, 18, 47, 62)], [1, 2])
    found = labels("masks", picture(np.array(colours)[kinds]))
    assert (found.boundary.sum(axis=0)[20:40] == 2).all() and found.boundary[20, 30]


def test_a_white_object_round_another_and_a_wire_are_objects():
    ids = np.select([box(40, 35, 60, 55), box(20, 15, 80, 75), X == 100], [128, 255, 60])
    np.testing.assert_equal(labels("masks", picture(ids)), from_masks(ids))


@pytest.mark.parametrize("sigma", [0.35, 0.5])
def test_a_slightly_soft_edge_is_refused_but_not_on_a_layer(sigma):
    soft = cv2.GaussianBlur(box(*CUP) * np.uint8(200), (3, 3), sigma)
    with pytest.raises(SystemExit, match="slivers along edges"):
        labels("masks", picture(soft))
    layer = np.dstack([np.zeros_like(PHOTO), soft])
    np.testing.assert_equal(labels("masks", picture(layer)), from_masks(box(*CUP) * 1))


def test_black_within_white_needs_the_background_named():
    folder = picture(~box(*CUP) * 255)
    with pytest.raises(SystemExit, match="--background 255 or --background 0"):
        labels("masks", folder)
    np.testing.assert_equal(labels("masks", folder, "--background=255"), from_masks(box(*CUP) * 1))
    np.testing.assert_equal(labels("masks", folder, "--background=0"), from_masks(~box(*CUP) * 1))


@pytest.mark.parametrize(
    ("depth", "photo", "name"),
    [
        ("d/s1_depth", "p/s1_rgb", "s1"),
        ("p/frame-3.depth", "p/frame-3.color", "frame-3"),
        ("d/sync_depth_07", "p/rgb_07", "07"),
        ("d/ulm_01_19_disparity", "p/ulm/ulm_01_19_leftImg8bit", "ulm_01_19"),
    ],
)
def test_depth_finds_its_photo_by_role(depth, photo, name):
    write_png(Path(f"{depth}.png"), np.uint16(3000 - 900 * box(*CUP)))
    write_png(Path(f"{photo}.png"), PHOTO)
    labels("depth", depth[0], "--images=p", "--kind=depth", name=name)
    assert listing("out") == [f"images/{name}.png", f"labels/{name}.h5", f"previews/{name}.png"]
    np.testing.assert_array_equal(read_image(f"out/images/{name}.png"), PHOTO)


def test_cityscapes_gives_its_instances_before_its_stuff():
    ids = np.select([box(*CUP), box(*CROWD)], [26_001, 1], 7)
    for kind, values in ("instanceIds", ids), ("labelIds", ids // 1000), ("color", PHOTO):
        picture(values, "gtFine", f"ulm_01_19_gtFine_{kind}")
    picture(PHOTO, "left", "ulm_01_19_leftImg8bit")
    found = labels("masks", "gtFine", "--images=left", name="ulm_01_19")
    np.testing.assert_equal(found, from_masks(box(*CUP) * 1))
    assert found.ignore[box(*CROWD)].all()


@pytest.mark.parametrize("margins", [(7, 7, 7, 7), (12, 3, 9, 0)])
def test_a_junk_margin_gives_no_labels_and_a_clean_one_keeps_them(margins):
    y, x = np.indices((480, 640))
    depth = np.where(np.hypot(x - 200, y - 400) < 130, 1.5, 4 + x / 600)
    top, bottom, left, right = margins
    junk = np.where((y < top) | (y >= 480 - bottom) | (x < left) | (x >= 640 - right), 2.6, depth)
    clean, found = from_depth(depth), from_depth(junk)
    assert clean.ignore is None and clean.boundary[-1].any()
    np.testing.assert_array_equal(found.boundary, clean.boundary & ~found.ignore)
    assert found.ignore.mean() < 0.1


def test_a_wide_hole_is_ignored():
    found = from_depth(np.select([box(*CROWD), box(*CUP)], [0, 1], 3.0))
    np.testing.assert_equal(found, from_masks(box(*CUP) * 1))
    assert found.ignore[box(*CROWD)].all()
