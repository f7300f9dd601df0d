import json

import cv2
import numpy as np
import pytest
import tifffile

from doob_jax import orientation
from doob_jax.data.annotations import read_annotations
from doob_jax.data.images import read_map, write_png
from doob_jax.data.labels.masks import from_masks
from doob_jax.inference.predictor import Predictor
from tests.helpers import doob, listing
from tests.inference.test_depth_order import COLOURS, FOUND, IDS

STACK = np.stack([card == IDS for card in (2, 3, 1)])
CORNERS = {2: (80, 55), 3: (20, 20), 1: (140, 90)}


@pytest.fixture
def photo(tmp_path, monkeypatch):
    """The cards, for which a faultless network stands in."""
    monkeypatch.setattr(Predictor, "_resized", lambda self, image: (FOUND.boundary, *FOUND[:2]))
    (tmp_path / "photos").mkdir()
    write_png(tmp_path / "photos/cards.png", COLOURS[IDS])
    return tmp_path / "photos/cards.png"


def run_lengths(mask):
    changes = np.flatnonzero(np.diff(np.r_[False, mask.T.ravel()]))
    return {"size": mask.shape, "counts": np.diff(np.r_[0, changes, mask.size]).tolist()}


def write_masks(kind, folder):
    """Writes the cards, and returns the path with their names from front to back."""
    folder.mkdir()
    records = [{"segmentation": run_lengths(mask)} for mask in STACK]
    boxes = [[[x, y], [x + 90, y + 80]] for x, y in CORNERS.values()]
    match kind:
        case "picture":
            write_png(folder / "cards_mask.png", np.uint8(10 * IDS))
            return folder, [10, 20, 30, 0]
        case "coco":
            image = {"id": 1, "file_name": "cards.png", "height": 200, "width": 260}
            other = image | {"id": 2, "file_name": "absent.png"}
            entries = [each | {"id": 5 + i, "image_id": 1} for i, each in enumerate(records)]
            document = {"images": [other, image], "annotations": entries}
            (folder / "all.json").write_text(json.dumps(document))
            return folder / "all.json", [7, 5, 6, 0]
        case "labelme":
            shapes = [{"label": "card", "shape_type": "rectangle", "points": b} for b in boxes]
            document = {"shapes": shapes, "imageHeight": 200, "imageWidth": 260}
            (folder / "cards.json").write_text(json.dumps(document))
            return folder, ["card (3)", "card (1)", "card (2)", "_background_"]
        case "npy":
            np.save(folder / "cards.npy", STACK)
        case "npz":
            np.savez(folder / "cards.npz", scores=np.ones(3), masks=STACK[:, None])
        case "tiff":
            tifffile.imwrite(folder / "cards.tif", np.uint8(STACK), photometric="minisblack")
        case "records":
            (folder / "cards.json").write_text(json.dumps(records))
        case "folder":
            for index, mask in enumerate(STACK):
                write_png(folder / f"cards/{index}.png", np.uint8(255 * mask))
            (folder / "cards/metadata.csv").write_text("id,area\n")
    return folder, [2, 0, 1]


KINDS = ["picture", "coco", "labelme", "npy", "npz", "tiff", "records", "folder"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_form_of_masks_is_ordered_and_then_labelled(kind, photo, tmp_path):
    masks, names = write_masks(kind, tmp_path / "masks")
    for images in photo, photo.parent:
        doob("order", images, "--masks", masks, "--out", tmp_path / "order", "--model", "fast")
        assert listing(tmp_path / "order") == ["cards.json"]
        found = json.loads((tmp_path / "order/cards.json").read_text())
        assert found["front_to_back"] == names
        assert [names[:2], names[1:3]] == [
            [front, behind]
            for front, behind in zip(names[:2], names[1:], strict=False)
            for pair in found["pairs"]
            if (pair["front"], pair["behind"]) == (front, behind) and pair["confidence"] > 0.2
        ]

    doob("labels", "masks", masks, "--order", tmp_path / "order", "--out", tmp_path / "data")
    ((boundary, theta),) = read_annotations(next(tmp_path.glob("data/labels/cards*.h5")))
    truth = from_masks(IDS, [1, 2, 3])
    assert (boundary == truth.boundary).all() and orientation.agree(theta, truth.theta).all()


def test_a_folder_of_named_masks_goes_with_one_photo(photo, tmp_path):
    for name, mask in zip(("green", "blue", "red"), STACK, strict=True):
        write_png(tmp_path / f"masks/{name}.png", np.uint8(255 * mask))
    doob("order", photo, "--masks", tmp_path / "masks", "--out", tmp_path, "--model", "fast")
    assert json.loads((tmp_path / "cards.json").read_text())["front_to_back"] == [
        *("red", "green", "blue")
    ]


def test_mistakes_are_named_and_lose_nothing(photo, tmp_path):
    def refusal(images, masks, out=tmp_path / "out"):
        with pytest.raises(SystemExit) as stopped:
            doob("order", images, "--masks", masks, "--out", out, "--model", "fast")
        return str(stopped.value)

    write_png(small := tmp_path / "small/other.png", np.uint8(IDS[1:]))
    assert "is 260×199, but" in refusal(photo, small)
    assert "no masks there are named for" in refusal(photo.parent, small)
    assert "no such file" in refusal(photo, tmp_path / "absent")
    write_png(photo.with_stem("other"), COLOURS[IDS])
    write_png(small.with_stem("third"), np.uint8(IDS))
    assert "but none for" in refusal(photo, small.parent)
    masks, _ = write_masks("labelme", tmp_path / "masks")
    before = (masks / "cards.json").read_bytes()
    assert "is an input" in refusal(photo, masks, masks)
    assert (masks / "cards.json").read_bytes() == before


def test_predict_writes_layers_and_junctions(photo, tmp_path):
    out = tmp_path / "out"
    doob("predict", photo, "--out", out, "--model", "fast", "--layers", "--contours", "json")
    ids, order = (
        read_map(out / "layers/cards.png"),
        json.loads((out / "layers/cards.json").read_text()),
    )
    assert ids.dtype == np.uint16 and np.unique(ids).tolist() == order["front_to_back"]
    assert (np.diff([np.bincount(ids[card == IDS]).argmax() for card in (1, 2, 3, 0)]) > 0).all()
    assert cv2.imread(str(out / "layered/cards.png")).shape == (*IDS.shape, 3)
    assert len(json.loads((out / "contours/cards.json").read_text())["junctions"]) == 4

    doob("predict", photo, "--out", out, "--model", "fast", "--regions", 2)
    assert read_map(out / "layers/cards.png").max() == 2
    doob("predict", photo, "--out", out, "--model", "fast")
    assert listing(out) == ["cards.npz", "cards.png"]
