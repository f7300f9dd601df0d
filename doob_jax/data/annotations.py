"""Ground truth: one person's boundaries and orientations, from each format in use."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from doob_jax.data.decoding import check_size
from doob_jax.data.files import check_version, list_files, reading
from doob_jax.data.images import read_map
from doob_jax.data.masks import read_mask
from doob_jax.data.matlab import read_mat
from doob_jax.errors import UserError
from doob_jax.outputs import write_bytes

ANNOTATION_SUFFIXES = frozenset({".h5", ".hdf5", ".mat", ".npy", ".png"})
LABEL_FORMAT_VERSION = 2  # a file with no ignored region is written as version 1


class _Lines(NamedTuple):
    boundary: np.ndarray  # bool [H, W]
    # float32 [H, W] by the left rule: 0 off the boundary, NaN where the side in front is unknown.
    # None if the labelling has no orientations at all.
    theta: np.ndarray | None


class Annotation(_Lines):
    """One labelling of an image, which unpacks as `boundary, theta`.

    Attributes:
        ignore: bool [H, W], the regions that the loss and the scores pass over; None for none.
    """

    ignore: np.ndarray | None = None

    def __new__(
        cls, boundary: np.ndarray, theta: np.ndarray | None, ignore: np.ndarray | None = None
    ) -> Self:
        annotation = super().__new__(cls, boundary, theta)
        annotation.ignore = ignore
        return annotation

    def ignoring(self, regions: np.ndarray | None) -> "Annotation":
        """Returns it with `regions` [H, W] ignored too, and with no boundary in them."""
        if regions is None or not regions.any():
            return self
        theta = None if self.theta is None else np.where(regions, 0, self.theta)
        ignore = regions if self.ignore is None else regions | self.ignore
        return Annotation(self.boundary & ~regions, theta, ignore)


def read_annotations(path: Path | str) -> list[Annotation]:
    """Returns every annotation in a label file, or in a folder with a file for each annotator."""
    path = Path(path)
    with reading(path):
        annotations = [each for file in label_files(path) for each in _read_file(file)]
        if not annotations:
            raise UserError("holds no annotation")
        if len({annotation.boundary.shape for annotation in annotations}) > 1:
            raise UserError("its annotations differ in size")
        return annotations


def label_files(path: Path) -> list[Path]:
    """Returns the files that one image's labels lie in."""
    return list_files(path, ANNOTATION_SUFFIXES) if path.is_dir() else [path]


def write_annotations(path: Path, annotations: Sequence[Annotation]) -> None:
    """Writes an `.h5` file whose data set `label` is [annotations, 2, H, W]: boundary, then θ."""
    import h5py

    count, shape = len(annotations), annotations[0].boundary.shape
    ignores = any(annotation.ignore is not None for annotation in annotations)
    stream = io.BytesIO()  # so that a full disk is a plain OSError, not a failure inside HDF5
    with h5py.File(stream, "w") as file:
        file.attrs["format_version"] = LABEL_FORMAT_VERSION if ignores else 1
        file.create_dataset("label", (count, 2, *shape), np.float32, compression=1)
        if ignores:
            file.create_dataset("ignore", (count, *shape), np.uint8, compression=1)
        for index, annotation in enumerate(annotations):
            boundary, theta = annotation
            file["label"][index, 0] = boundary.astype(np.float32)
            file["label"][index, 1] = np.where(boundary, np.nan if theta is None else theta, 0)
            if annotation.ignore is not None:
                file["ignore"][index] = annotation.ignore.astype(np.uint8)
    write_bytes(path, stream.getvalue())


def make_annotation(
    boundary: np.ndarray, theta: np.ndarray | None, ignore: np.ndarray | None = None
) -> Annotation:
    """Returns the annotation of maps [H, W], refusing what cannot be boundaries and radians."""
    if boundary.ndim != 2:
        raise UserError(f"a boundary map is [H, W], not {list(boundary.shape)}")
    check_size(*boundary.shape)
    for name, other in ("θ", theta), ("the ignored regions' map", ignore):
        if other is not None and other.shape != boundary.shape:
            raise UserError(
                f"boundaries are {list(boundary.shape)} but {name} is {list(other.shape)}"
            )
    mask = np.ascontiguousarray(boundary != 0)
    marks = boundary[mask]
    if len(marks) and not marks.max() == marks.min() > 0:
        raise UserError(
            f"a boundary map holds 0 and one other value, but this one has {marks.min():g} to "
            f"{marks.max():g}; threshold a soft map, or convert masks with `doob labels masks`"
        )
    solid = cv2.erode(mask.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=(0,))
    if 2 * np.count_nonzero(solid) > len(marks):
        raise UserError(
            "holds filled regions, where boundaries are thin lines; "
            "convert masks with `doob labels masks`"
        )
    if theta is not None:
        angles = theta[mask]
        if (abs(angles) > 2 * math.pi + 1e-3).any():
            raise UserError(
                f"θ reaches {np.nanmax(abs(angles)):g}; it must be radians, not degrees"
            )
        theta = np.zeros(mask.shape, np.float32)
        theta[mask] = angles
    return Annotation(mask, theta).ignoring(None if ignore is None else ignore != 0)


def _read_file(path: Path) -> list[Annotation]:
    suffix = path.suffix.lower()
    with reading(path):
        if suffix not in ANNOTATION_SUFFIXES:
            raise UserError(f"labels end in one of {', '.join(sorted(ANNOTATION_SUFFIXES))}")
        if suffix == ".mat":
            return _from_matlab(read_mat(path))
        if suffix in (".h5", ".hdf5"):
            return _from_h5(path)
        return [_from_drawing(read_mask(path) if suffix == ".png" else read_map(path))]


def _from_drawing(values: np.ndarray) -> Annotation:
    """Takes light lines on black, or black lines on a light page."""
    if 2 * np.count_nonzero(values) > values.size and (values[values != 0] == values.max()).all():
        values = values == 0
    return make_annotation(values, None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _from_matlab(variables: dict[str, Any]) -> list[Annotation]:
    if "bndinfo_pascal" in variables:
        return [_from_piod(variables["bndinfo_pascal"])]
    if "gtStruct" in variables:
        maps = _as_list(variables["gtStruct"]["gt_theta"])
        return [make_annotation(pair[:, :, 0], pair[:, :, 1]) for pair in maps]
    only = next(iter(variables.values())) if len(variables) == 1 else None
    items = _as_list(variables.get("groundTruth", only))
    if all(isinstance(item, dict) and "Boundaries" in item for item in items):
        return [make_annotation(item["Boundaries"], None) for item in items]
    if all(isinstance(item, np.ndarray) for item in items):
        return [_from_drawing(item) for item in items]
    raise UserError(
        "ground truth holds bndinfo_pascal (PIOD), gtStruct (BSDS ownership), groundTruth "
        f"(BSDS500) or one matrix alone, but this file holds {', '.join(variables) or 'nothing'}"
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
        if label.ndim not in (3, 4) or label.shape[-3] > 3:
            raise UserError(f"`label` is {label.shape}, not (1, 2, H, W): boundary, then θ")
        check_size(*label.shape[-2:])
        ignores = file["ignore"] if file.attrs.get("format_version", 1) > 1 else None
        return [
            _from_channels(channels, None if ignores is None else ignores[index])
            for index, channels in enumerate(label if label.ndim == 4 else [label[()]])
        ]


def _from_channels(channels: np.ndarray, ignore: np.ndarray | None) -> Annotation:
    """Takes a boundary alone, or with θ, or twice and then θ as DOC has it."""
    boundary, theta = channels[0], channels[-1] if len(channels) > 1 else None
    if len(channels) == 3 and not np.isin(channels[1], (0, boundary.max())).all():
        raise UserError("`label` has three channels, but not DOC's: boundary, boundary and θ")
    if theta is not None and not theta.any():  # true only of level lines; else it is a filler
        upright = np.count_nonzero(boundary[1:] * boundary[:-1])
        theta = None if 10 * upright > np.count_nonzero(boundary) else theta
    return make_annotation(boundary, theta, ignore)
