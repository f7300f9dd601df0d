import zipfile

import numpy as np
import pytest
from PIL import Image

from doob_jax.data.predictions import (
    find_predictions,
    read_for_scoring,
    read_prediction,
    write_prediction,
)
from doob_jax.errors import UserError
from doob_jax.inference.prediction import Prediction
from tests.data.test_annotation_files import save_v5, save_v73

GREY = (np.arange(35).reshape(5, 7) * 5).astype(np.uint8)
BOUNDARY = (GREY / 255).astype(np.float32)
THETA = BOUNDARY * 6 - 3


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_our_files_come_back_exactly(tmp_path, suffix):
    path = tmp_path / f"a.b{suffix}"
    write_prediction(path, Prediction(BOUNDARY, THETA, BOUNDARY / 2, -THETA))
    assert list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(read_prediction(path), (BOUNDARY, THETA))
    np.testing.assert_array_equal(read_for_scoring(path)[0], (BOUNDARY / 2, THETA))


def test_our_npz_is_plain_numpy_with_a_version(tmp_path):
    write_prediction(path := tmp_path / "a.npz", Prediction(*[BOUNDARY.astype(float)] * 4))
    with np.load(path) as arrays:
        assert {k: v.dtype for k, v in arrays.items()} == dict.fromkeys(Prediction._fields, "f4")
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment += b"0"
    with pytest.raises(UserError, match="a.npz: has format 10, from a newer"):
        read_prediction(path)


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_other_detectors_matlab_files(tmp_path, save):
    ucm = np.ones((11, 15))
    ucm[2::2, 2::2] = BOUNDARY
    for name, variables in {
        "doobnet": {"edge_ori": {"edge": BOUNDARY, "ori": THETA}},
        "together": {"edgemap": BOUNDARY, "occmap": THETA},
        "apart_edge": {"edgemap": BOUNDARY},
        "apart_ori": {"occmap": THETA},
        "gpb": {"ucm2": ucm},
        "hed": {"result": BOUNDARY},
    }.items():
        save(tmp_path / f"{name}.mat", variables)
    found = {name: read_prediction(path) for name, (path,) in find_predictions(tmp_path).items()}
    assert found.keys() == {"doobnet", "together", "apart", "apart_edge", "gpb", "hed"}
    for name, maps in found.items():
        np.testing.assert_array_equal(maps.boundary, BOUNDARY)
        np.testing.assert_array_equal(maps.orientation, None if name in ("gpb", "hed") else THETA)


def with_palette(path):
    picture = Image.fromarray(255 - GREY)
    picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    picture.save(path)


FORMS = {
    "grey.png": lambda path: Image.fromarray(GREY).save(path),
    "rgba.PNG": lambda path: Image.fromarray(GREY).convert("RGBA").save(path),
    "deep.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "palette.png": with_palette,
    "batch.npy": lambda path: np.save(path, BOUNDARY[None, None]),
    "unnamed.npz": lambda path: np.savez_compressed(path, BOUNDARY),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_map(tmp_path, name):
    FORMS[name](tmp_path / name)
    boundary, orientation = read_prediction(tmp_path / name)
    np.testing.assert_array_equal(boundary, BOUNDARY)
    assert orientation is None


WRONG = {
    "colour.png": (lambda p: Image.fromarray(np.dstack([GREY, GREY, ~GREY])).save(p), "colour"),
    "keys.npz": (lambda path: np.savez(path, e=BOUNDARY, o=THETA), "holds e, o"),
    "pickle.npz": (lambda path: np.savez(path, boundary=np.array([{}])), "cannot be read"),
    "truth.mat": (lambda path: save_v5(path, {"gtStruct": {"a": THETA}}), "holds gtStruct"),
    "half.mat": (lambda path: save_v5(path, {"edge_ori": {"edge": BOUNDARY}}), "no field 'ori'"),
    "empty.npz": (lambda path: path.touch(), "cannot be read"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, name):
    save, cause = WRONG[name]
    save(tmp_path / name)
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        read_prediction(tmp_path / name)


def test_docs_real_output(real_data):
    (path,) = find_predictions(real_data / "doc_prediction")["2008_000123"]
    boundary, orientation = read_prediction(path)
    assert boundary.shape == orientation.shape == (333, 500)
    assert 0.99 < boundary.max() < 1 < orientation.max()
