"""The shipped models give what they gave, and their contours are the ones that are scored."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

from doob_jax import orientation
from doob_jax.data.annotations import write_annotations
from doob_jax.data.images import write_png
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.weights import IMAGE, VIDEO
from doob_jax.video import process
from tests.helpers import doob, shipped

PINNED = Path(__file__).with_name("shipped.json")
MODELS = [*IMAGE.shipped, *VIDEO.shipped]


def digest(model):
    """Returns, in percent on a grid over a photo, the boundary and its arrows' x and y."""
    photo = skimage.data.coffee()
    if model in VIDEO.shipped:
        *_, last = process([photo[:240, 3 * time :][:, 100:420] for time in range(3)], model)
        boundary, theta = last.boundary, last.orientation
    else:
        boundary, theta = shipped(model).maps(photo)
    maps = boundary[..., None] * np.dstack([np.ones_like(theta), *orientation.tangent(theta)])
    return 100 * cv2.resize(np.nan_to_num(maps), (6, 4), interpolation=cv2.INTER_AREA).ravel()


@pytest.mark.parametrize("model", MODELS)
def test_a_shipped_model_gives_its_pinned_output(model):
    found = digest(model)
    # The video stages make discrete choices, which another OpenCV's rounding can change.
    allowed = 1.5 if model in VIDEO.shipped else 0.05
    np.testing.assert_allclose(found, json.loads(PINNED.read_text())[model], atol=allowed)


@pytest.mark.parametrize("form", ["npz", "mat"])
def test_a_large_photo_is_scored_on_its_delivered_contours(tmp_path, form):
    horse = cv2.resize(
        np.uint8(~skimage.data.horse()) * 255, (2000, 1640), None, 0, 0, cv2.INTER_CUBIC
    )
    write_png(tmp_path / "horse.png", np.dstack([horse, horse // 2, 255 - horse]))
    write_annotations(tmp_path / "truth/horse.h5", [from_masks(np.uint8(horse > 127))])
    doob(
        "predict", tmp_path / "horse.png", "--model=fast", "--format", form, "--out", tmp_path / "p"
    )
    doob("evaluate", tmp_path / "p", tmp_path / "truth", "--out", tmp_path / "result")
    assert json.loads((tmp_path / "result/metrics.json").read_text())["boundary"]["ods"] > 0.85


if __name__ == "__main__":  # after a model is replaced
    rows = (f' "{model}": {digest(model).astype(float).round(2).tolist()}' for model in MODELS)
    PINNED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
