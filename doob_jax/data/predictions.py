"""Prediction files: ours, and those that other detectors write."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from isal import isal_zlib

from doob_jax.data.decoding import check_size
from doob_jax.data.files import check_version, list_files, reading
from doob_jax.data.images import JPEG, read_map
from doob_jax.data.matlab import read_mat
from doob_jax.errors import UserError
from doob_jax.outputs import atomic_path

ARRAY_SUFFIXES = frozenset({".mat", ".npy", ".npz"})
FORMAT_VERSION = 1
_COMPRESSED_FROM = 500_000  # pixels; smaller files are quicker to score as they are
_MARK = b"doob_jax prediction, version "  # the comment of our .npz archives starts so
# Kinds of picture, of which a folder's first is taken: photos may lie beside their maps.
_PICTURE_SUFFIXES = ({".png"}, {".bmp", ".pgm", ".tif", ".tiff"}, JPEG)
# What arrays are called, in any case. Where a file has several, the first of these is taken.
_BOUNDARY_NAMES = ("boundary", "boundaries", "edge", "edges", "edgemap")
_ANGLE_NAMES = (
    "orientation",
    "ori",
    "occmap",
    "theta",
    "orientations",
    "angle",
    "angles",
    "tangent",
)
_EDGE, _ORI = "_edge", "_ori"  # DOC writes <id>_edge.mat and <id>_ori.mat


class Maps(NamedTuple):
    """A prediction as it is stored, but with boundaries light, and grey levels from 0 to 1."""

    boundary: np.ndarray  # [H, W]
    orientation: np.ndarray | None = None  # [H, W]


def write_prediction(path: Path, prediction: Any) -> None:
    """Writes a `Prediction` as `.npz`, or as `.mat` with DOOBNet's `edge_ori` struct."""
    maps = {name: np.asarray(each, np.float32) for name, each in prediction._asdict().items()}
    with atomic_path(path) as partial:
        if path.suffix == ".mat":
            import scipy.io

            struct = {"edge": maps.pop("boundary"), "ori": maps.pop("orientation"), **maps}
            scipy.io.savemat(partial, {"edge_ori": {**struct, "format_version": FORMAT_VERSION}})
        else:
            _write_npz(partial, maps)


def _write_npz(path: Path, maps: dict[str, np.ndarray]) -> None:
    """As `np.savez`. Large maps are compressed, by a deflate five times as fast as zlib's."""
    is_large = maps["boundary"].size > _COMPRESSED_FROM
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_DEFLATED if is_large else zipfile.ZIP_STORED
    ) as archive:
        archive.comment = b"%s%d" % (_MARK, FORMAT_VERSION)
        for name, values in maps.items():
            with archive.open(f"{name}.npy", "w") as entry:
                if is_large:
                    entry._compressor = isal_zlib.compressobj(1, wbits=-15)  # type: ignore[attr-defined]
                np.lib.format.write_array_header_1_0(
                    entry, np.lib.format.header_data_from_array_1_0(values)
                )
                entry.write(values.ravel("A").data)


def find_predictions(folder: Path) -> dict[str, list[Path]]:
    """Returns the files in `folder` that hold a boundary map, under each id they may stand for.

    In a folder with array files, pictures show those and are passed over.
    """
    kinds = (list_files(folder, suffixes) for suffixes in (ARRAY_SUFFIXES, *_PICTURE_SUFFIXES))
    paths = next(filter(None, kinds), [])
    stems = {path.stem for path in paths}
    found: dict[str, list[Path]] = {}
    for path in paths:
        if not (path.stem.endswith(_ORI) and path.stem.removesuffix(_ORI) + _EDGE in stems):
            found.setdefault(path.stem, []).append(path)
            if path.stem.endswith(_EDGE) and path.stem.removesuffix(_EDGE) not in stems:
                found.setdefault(path.stem.removesuffix(_EDGE), []).append(path)
    return found


def read_prediction(path: Path | str, *, full_scale: float | None = None) -> Maps:
    """Reads `.npz`, `.mat`, `.npy` or a picture.

    `full_scale` is the value of a certain boundary, if it is not 1 or its integer type's highest.
    """
    return _read(Path(path), full_scale, delivered=False)[0]


def read_for_scoring(path: Path, full_scale: float | None = None) -> tuple[Maps, bool]:
    """As `read_prediction`, with `thin` as the boundary map if it is there, and whether it is."""
    return _read(path, full_scale, delivered=True)


def stored_boundary(path: Path) -> np.ndarray:
    """Returns a boundary map's values as they are in the file."""
    with reading(path):
        return _stored(path, delivered=False)[0].boundary


def is_ours(path: Path) -> bool:
    """Returns whether `write_prediction` wrote a file."""
    if path.suffix == ".mat":
        return "format_version" in read_mat(path).get("edge_ori", ())
    with zipfile.ZipFile(path) as archive:
        return archive.comment.startswith(_MARK)


def _read(path: Path, full_scale: float | None, delivered: bool) -> tuple[Maps, bool]:
    with reading(path):
        (values, theta), is_delivered = _stored(path, delivered)
        if is_delivered:
            return Maps(values, theta), True
        is_picture = path.suffix.lower() not in ARRAY_SUFFIXES
        white = full_scale or 1
        if not full_scale and values.dtype.kind == "u" and values.itemsize <= 2:
            white = np.iinfo(values.dtype).max if is_picture or values.max() > 1 else 1
        if _is_dark_on_white(values, white):
            values = white - values.astype(np.float32)
        elif not (full_scale or is_picture):
            return Maps(values, theta), False
        values = (values / white).astype(np.float32)
        return Maps(
            _without_ringing(values) if path.suffix.lower() in JPEG else values, theta
        ), False


def _without_ringing(values: np.ndarray) -> np.ndarray:
    """Levels the saturated parts of a JPEG, whose ripples suppression would take for ridges."""
    is_beside_full = cv2.dilate(values, np.ones((5, 5), np.uint8)) == 1
    return np.where(is_beside_full & (values > 0.982), np.float32(1), values)


def _is_dark_on_white(values: np.ndarray, white: float) -> bool:
    """Returns whether most of a map is light, and what stands out from that is darker."""
    if values.dtype.kind not in "biuf" or not values.size:
        return False
    sample = values.ravel()[::7].astype(np.float32) / white
    if 2 * np.count_nonzero(sample > 0.6) <= len(sample) or sample.min() < 0 or sample.max() > 1:
        return False
    darkest, middle, lightest = np.percentile(sample, [1, 50, 99])
    return bool(middle > 0.95 or middle - darkest > 2 * (lightest - middle))


def _stored(path: Path, delivered: bool) -> tuple[Maps, bool]:
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            if archive.comment.startswith(_MARK):
                check_version(int(archive.comment.removeprefix(_MARK)), FORMAT_VERSION)
            # No map within the limit takes more than eight bytes a pixel.
            check_size(1, max(entry.file_size for entry in archive.infolist()) // 8)
        with np.load(path) as arrays:
            return _by_name(arrays, delivered)
    if path.suffix.lower() != ".mat":
        return Maps(read_map(path)), False
    variables = read_mat(path)
    if "ucm2" in variables:  # it has twice the image's resolution, plus one
        return Maps(variables["ucm2"][2::2, 2::2]), False
    if struct := variables.get("edge_ori"):
        check_version(np.max(struct.get("format_version", 1)), FORMAT_VERSION)
        variables = struct | {"ori": struct["ori"]}  # it must have both
    partner = path.with_stem(path.stem.removesuffix(_EDGE) + _ORI)
    if "edgemap" in variables and "occmap" not in variables and partner.exists():
        with reading(partner):
            variables["occmap"] = read_mat(partner)["occmap"]
    return _by_name(variables, delivered)


def _by_name(arrays: Mapping[str, Any], delivered: bool) -> tuple[Maps, bool]:
    names = {name.lower(): name for name in arrays}
    boundary, angle = (
        next((names[name] for name in known if name in names), None)
        for known in (_BOUNDARY_NAMES, _ANGLE_NAMES)
    )
    if boundary is None and len(others := [name for name in arrays if name != angle]) == 1:
        (boundary,) = others
    if is_delivered := delivered and {"thin", "tangent"} <= names.keys():
        boundary = names["thin"]
    if boundary is None or not isinstance(values := arrays[boundary], np.ndarray):
        raise UserError(
            "a prediction holds `boundary` and any `orientation`, or edge_ori, edgemap, ucm2 or "
            f"one matrix alone, but this file holds {', '.join(arrays) or 'nothing'}"
        )
    return Maps(values, arrays[angle] if angle else None), is_delivered
