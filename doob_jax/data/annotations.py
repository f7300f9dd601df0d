"""Ground truth: one person's boundaries and orientations, from each format in use."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from doob_jax.data.files import check_version, reading
from doob_jax.data.images import check_size, read_map
from doob_jax.data.matlab import read_mat
from doob_jax.errors import UserError
from doob_jax.outputs import write_bytes

ANNOTATION_SUFFIXES = frozenset({".h5", ".hdf5", ".mat", ".png"})
LABEL_FORMAT_VERSION = 1


class Annotation(NamedTuple):
    """One labelling of an image."""

    boundary: np.ndarray  # bool [H, W]
    # float32 [H, W] by the left rule: 0 off the boundary, NaN where the side in front is unknown.
    # None if the labelling has no orientations at all.
    theta: np.ndarray | None


def read_annotations(path: Path | str) -> list[Annotation]:
    """Returns every annotation in a PIOD, BSDS ownership, BSDS500, `.h5` or PNG file."""
    path = Path(path)
    suffix = path.suffix.lower()
    with reading(path):
        if suffix not in ANNOTATION_SUFFIXES:
            raise UserError(f"labels end in one of {', '.join(sorted(ANNOTATION_SUFFIXES))}")
        if suffix == ".mat":
            annotations = _from_matlab(read_mat(path))
        elif suffix == ".png":
            annotations = [make_annotation(read_map(path, colours=True, indices=False), None)]
        else:
            annotations = _from_h5(path)
        if not annotations:
            raise UserError("holds no annotation")
        if len({annotation.boundary.shape for annotation in annotations}) > 1:
            raise UserError("its annotations differ in size")
        return annotations


def write_annotations(path: Path, annotations: Sequence[Annotation]) -> None:
    """Writes an `.h5` file whose data set `label` is [annotations, 2, H, W]: boundary, then θ."""
    import h5py

    shape = (len(annotations), 2, *annotations[0].boundary.shape)
    stream = io.BytesIO()  # so that a full disk is a plain OSError, not a failure inside HDF5
    with h5py.File(stream, "w") as file:
        file.attrs["format_version"] = LABEL_FORMAT_VERSION
        label = file.create_dataset("label", shape, np.float32, compression=1)
        for index, (boundary, theta) in enumerate(annotations):
            label[index, 0] = boundary.astype(np.float32)
            label[index, 1] = np.where(boundary, np.nan if theta is None else theta, 0)
    write_bytes(path, stream.getvalue())


def make_annotation(boundary: np.ndarray, theta: np.ndarray | None) -> Annotation:
    """Returns the annotation of two maps [H, W], refusing what cannot be boundaries and radians."""
    if boundary.ndim != 2:
        raise UserError(f"a boundary map is [H, W], not {list(boundary.shape)}")
    check_size(*boundary.shape)
    mask = np.ascontiguousarray(boundary != 0)
    marks = np.unique(boundary[mask])
    if len(marks) > 1 or not (marks > 0).all():
        raise UserError(
            f"a boundary map holds 0 and one other value, but this one has {marks[0]:g} to "
            f"{marks[-1]:g}; threshold a soft map, or convert masks with `doob labels masks`"
        )
    solid = cv2.erode(mask.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=(0,))
    if 2 * np.count_nonzero(solid) > np.count_nonzero(mask):
        raise UserError(
            "holds filled regions, where boundaries are light lines on black; "
            "invert dark lines, or convert masks with `doob labels masks`"
        )
    if theta is None:
        return Annotation(mask, None)
    if theta.shape != mask.shape:
        raise UserError(f"boundaries are {list(mask.shape)} but θ is {list(theta.shape)}")
    angles = theta[mask]
    if (abs(angles) > 2 * math.pi + 1e-3).any():
        raise UserError(f"θ reaches {np.nanmax(abs(angles)):g}; it must be radians, not degrees")
    on_boundary = np.zeros(mask.shape, np.float32)
    on_boundary[mask] = angles
    return Annotation(mask, on_boundary)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _from_matlab(variables: dict[str, Any]) -> list[Annotation]:
    if "bndinfo_pascal" in variables:
        return [_from_piod(variables["bndinfo_pascal"])]
    if "gtStruct" in variables:
        maps = _as_list(variables["gtStruct"]["gt_theta"])
        return [make_annotation(pair[:, :, 0], pair[:, :, 1]) for pair in maps]
    if "groundTruth" in variables:
        return [
            make_annotation(item["Boundaries"], None) for item in _as_list(variables["groundTruth"])
        ]
    raise UserError(
        "ground truth holds bndinfo_pascal (PIOD), gtStruct (BSDS ownership) or groundTruth "
        f"(BSDS500), but this file holds {', '.join(variables) or 'nothing'}"
    )


def _from_piod(info: dict[str, Any]) -> Annotation:
    height, width = (int(side) for side in info["imsize"].ravel()[:2])
    check_size(height, width)
    if info["ne"].item() == 0:  # such a file need not have the other fields
        return Annotation(np.zeros((height, width), bool), np.zeros((height, width), np.float32))
    fragments = _as_list(info["edges"]["indices"])
    indices = np.concatenate([fragment.ravel().astype(np.int64) for fragment in fragments]) - 1
    if ((indices < 0) | (indices >= height * width)).any():
        raise UserError(f"edges.indices points outside an image of {width}×{height}")
    columns = np.zeros(width * height, bool)
    columns[indices] = True
    return make_annotation(columns.reshape(width, height).T, info["OrientMap"])


def _from_h5(path: Path) -> list[Annotation]:
    import h5py

    with h5py.File(path, "r") as file:
        check_version(file.attrs.get("format_version", 1), LABEL_FORMAT_VERSION)
        if "label" not in file:
            raise UserError(f"has no data set `label`, only {', '.join(file) or 'nothing'}")
        label = file["label"]
        if label.ndim not in (3, 4) or label.shape[-3] != 2:
            raise UserError(f"`label` is {label.shape}, not (1, 2, H, W): boundary, then θ")
        check_size(*label.shape[-2:])
        return [make_annotation(*pair) for pair in (label if label.ndim == 4 else [label[()]])]
