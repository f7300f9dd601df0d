import h5py
import numpy as np
import pytest
import scipy.io

from doob_jax.data.annotations import Annotation, read_annotations, write_annotations
from doob_jax.data.images import write_png
from doob_jax.data.matlab import read_mat
from doob_jax.errors import UserError
from tests.piod_files import write_piod

BOUNDARY = np.eye(5, 7, dtype=bool)
THETA = (BOUNDARY * np.linspace(-3, 3, 7)).astype(np.float32)


def save_v73(path, variables):
    """Writes dicts, lists and arrays in the way MATLAB's `save -v7.3` lays them out."""

    def store(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                store(node, field, inner)
        elif isinstance(value, list):
            held = group.file.require_group("#refs#")
            cells = [[store(held, f"{id(value)}_{i}", item).ref] for i, item in enumerate(value)]
            node, kind = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_v5(path, variables):
    def convert(value):
        if isinstance(value, dict):
            return {name: convert(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return np.fromiter(map(convert, value), object)
        return value

    scipy.io.savemat(path, convert(variables))


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one.boundary, other.boundary, strict=True)
        np.testing.assert_array_equal(one.theta, other.theta, strict=True)


INDICES = np.flatnonzero(BOUNDARY.T) + 1.0
PIOD = {"imsize": [5, 7] * np.ones(2), "ne": 2.0, "OrientMap": THETA}
PAIR = np.dstack([BOUNDARY, THETA])
MATLAB = {
    "piod": (
        {"bndinfo_pascal": PIOD | {"edges": {"indices": [INDICES[:1], INDICES[1:]]}}},
        [Annotation(BOUNDARY, THETA)],
    ),
    "ownership": (
        {"gtStruct": {"gt_theta": [PAIR, PAIR[::-1]]}},
        [Annotation(BOUNDARY, THETA), Annotation(BOUNDARY[::-1], THETA[::-1])],
    ),
    "bsds500": (
        {"groundTruth": [{"Boundaries": BOUNDARY * 1.0}, {"Boundaries": BOUNDARY[::-1] * 1.0}]},
        [Annotation(BOUNDARY, None), Annotation(BOUNDARY[::-1], None)],
    ),
    "one row": (
        {"groundTruth": [{"Boundaries": BOUNDARY[:1] * 1.0}]},
        [Annotation(BOUNDARY[:1], None)],
    ),
}


@pytest.mark.parametrize("save", [save_v5, save_v73])
@pytest.mark.parametrize("layout", MATLAB)
def test_matlab_layouts_in_both_versions(tmp_path, save, layout):
    variables, expected = MATLAB[layout]
    save(tmp_path / "a.mat", variables)
    assert_same(read_annotations(tmp_path / "a.mat"), expected)


def test_piod_with_no_fragment_and_with_one(tmp_path):
    for name, annotation in write_piod(tmp_path).items():
        assert_same(read_annotations(tmp_path / "Data" / f"{name}.mat"), [annotation])


def test_h5_keeps_exact_and_unknown_angles(tmp_path):
    annotations = [
        Annotation(BOUNDARY, THETA),
        Annotation(BOUNDARY, np.where(THETA > 0, np.nan, THETA)),
    ]
    write_annotations(tmp_path / "a.h5", annotations)
    assert_same(read_annotations(tmp_path / "a.h5"), annotations)


@pytest.mark.parametrize("white", [1, 255])
def test_png_has_no_orientations(tmp_path, white):
    write_png(tmp_path / "a.png", BOUNDARY * np.uint8(white))
    assert_same(read_annotations(tmp_path / "a.png"), [Annotation(BOUNDARY, None)])


def h5(**datasets):
    def save(path):
        with h5py.File(path, "w") as file:
            file.update(datasets)

    return save


@pytest.mark.parametrize(
    ("name", "save", "cause"),
    [
        ("a.h5", h5(label=[[BOUNDARY, np.degrees(THETA)]]), "degrees"),
        ("a.h5", h5(label=[[THETA, BOUNDARY]]), "one other value"),
        ("a.h5", h5(label=np.zeros((5, 7, 2))), r"not \(1, 2, H, W\)"),
        ("a.h5", h5(edges=PAIR), "only edges"),
        ("a.h5", lambda path: path.write_text("text"), "cannot be read"),
        ("a.mat", lambda path: path.write_bytes(b""), "cannot be read"),
        ("a.mat", lambda path: save_v5(path, {"edge_ori": {"ori": THETA}}), "holds edge_ori"),
        ("a.h5", h5(label=[[BOUNDARY, THETA, THETA]]), "not DOC's"),
        ("a.mat", lambda path: save_v5(path, {"bndinfo_pascal": PIOD}), "no field 'edges'"),
        ("a.png", lambda path: write_png(path, np.tri(60, dtype=np.uint8)), "filled regions"),
        ("a.png", lambda path: None, "no such file"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, name, save, cause):
    save(tmp_path / name)
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        read_annotations(tmp_path / name)


def test_real_ownership_labels(real_data):
    path = real_data / "bsds_ownership/trainfg/100075.mat"
    stored = read_mat(path)["gtStruct"]["gt_theta"]
    expected = [Annotation(pair[..., 0] > 0, pair[..., 1].astype(np.float32)) for pair in stored]
    assert_same(read_annotations(path), expected)
    assert [each.boundary.shape for each in expected] == [(321, 481)] * 2


UPRIGHT = np.eye(7, dtype=np.uint8)[[2] * 5]


@pytest.mark.parametrize(
    ("name", "save", "expected"),
    [
        ("a.mat", lambda path: save_v5(path, {"gt": BOUNDARY * 255.0}), [(BOUNDARY, None)]),
        (
            "a.mat",
            lambda path: save_v73(path, {"groundTruth": [BOUNDARY * 1.0] * 2}),
            [(BOUNDARY, None)] * 2,
        ),
        ("a.npy", lambda path: np.save(path, BOUNDARY), [(BOUNDARY, None)]),
        ("a.png", lambda path: write_png(path, ~BOUNDARY * np.uint8(255)), [(BOUNDARY, None)]),
        (
            "a.png",
            lambda path: write_png(path, np.uint8(BOUNDARY[..., None] * [0, 0, 0, 255])),
            [(BOUNDARY, None)],
        ),
        ("a.h5", h5(label=[[BOUNDARY, BOUNDARY, THETA]]), [(BOUNDARY, THETA)]),
        ("a.h5", h5(label=[[UPRIGHT, 0 * UPRIGHT]]), [(UPRIGHT > 0, None)]),
    ],
)
def test_plainer_forms_of_truth(tmp_path, name, save, expected):
    save(tmp_path / name)
    assert_same(read_annotations(tmp_path / name), [Annotation(*each) for each in expected])
