"""Prediction files: ours, and those that other detectors write."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from doob_jax.data.files import check_version, list_files, reading
from doob_jax.data.images import check_size, read_map
from doob_jax.data.matlab import read_mat
from doob_jax.errors import UserError
from doob_jax.orientation import wrap
from doob_jax.outputs import atomic_path

ARRAY_SUFFIXES = frozenset({".mat", ".npy", ".npz"})
FORMAT_VERSION = 1
_MARK = b"doob_jax prediction, version "  # the comment of our .npz archives starts so
_EDGE, _ORI = "_edge", "_ori"  # DOC writes <id>_edge.mat and <id>_ori.mat


class Maps(NamedTuple):
    """A prediction as it is stored; only a picture's grey levels are scaled, to run from 0 to 1."""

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
            np.savez(partial, allow_pickle=False, **maps)
            with zipfile.ZipFile(partial, "a") as archive:
                archive.comment = b"%s%d" % (_MARK, FORMAT_VERSION)


def find_predictions(folder: Path) -> dict[str, list[Path]]:
    """Returns the files in `folder` that hold a boundary map, under each id they may stand for.

    In a folder with array files, PNGs are pictures of them and are passed over.
    """
    paths = list_files(folder, ARRAY_SUFFIXES) or list_files(folder, {".png"})
    stems = {path.stem for path in paths}
    found: dict[str, list[Path]] = {}
    for path in paths:
        if not (path.stem.endswith(_ORI) and path.stem.removesuffix(_ORI) + _EDGE in stems):
            found.setdefault(path.stem, []).append(path)
            if path.stem.endswith(_EDGE) and path.stem.removesuffix(_EDGE) not in stems:
                found.setdefault(path.stem.removesuffix(_EDGE), []).append(path)
    return found


def read_prediction(path: Path | str) -> Maps:
    """Reads `.npz`, `.mat`, `.npy` or PNG."""
    return _read(Path(path), delivered=False)[0]


def read_for_scoring(path: Path) -> tuple[Maps, bool]:
    """As `read_prediction`, with `thin` as the boundary map if it is there, and whether it is."""
    maps, is_thin = _read(path, delivered=True)
    if is_thin and maps.orientation is not None:  # ours, so radians however far they overshoot
        maps = maps._replace(orientation=wrap(maps.orientation))
    return maps, is_thin


def is_ours(path: Path) -> bool:
    """Returns whether `write_prediction` wrote a file."""
    if path.suffix == ".mat":
        return "format_version" in read_mat(path).get("edge_ori", ())
    with zipfile.ZipFile(path) as archive:
        return archive.comment.startswith(_MARK)


def _read(path: Path, delivered: bool) -> tuple[Maps, bool]:
    with reading(path):
        if path.suffix.lower() == ".npz":
            return _from_npz(path, delivered)
        if path.suffix.lower() == ".mat":
            return _from_matlab(path, delivered)
        return Maps(read_map(path) if path.suffix.lower() == ".npy" else _from_picture(path)), False


def _from_npz(path: Path, delivered: bool) -> tuple[Maps, bool]:
    with zipfile.ZipFile(path) as archive:
        if archive.comment.startswith(_MARK):
            check_version(int(archive.comment.removeprefix(_MARK)), FORMAT_VERSION)
        # No map within the limit takes more than eight bytes a pixel.
        check_size(1, max(entry.file_size for entry in archive.infolist()) // 8)
    with np.load(path) as arrays:
        if "boundary" in arrays:
            name = "thin" if delivered and "thin" in arrays else "boundary"
            return Maps(arrays[name], arrays.get("orientation")), name == "thin"
        if len(arrays) == 1:
            return Maps(*arrays.values()), False
        raise UserError(
            f"a prediction holds `boundary`, and `orientation` if it has one, but this file holds "
            f"{', '.join(arrays)}"
        )


def _from_matlab(path: Path, delivered: bool) -> tuple[Maps, bool]:
    variables = read_mat(path)
    if "edge_ori" in variables:
        struct = variables["edge_ori"]
        check_version(np.max(struct.get("format_version", 1)), FORMAT_VERSION)
        name = "thin" if delivered and "thin" in struct else "edge"
        return Maps(struct[name], struct["ori"]), name == "thin"
    if "edgemap" in variables:
        partner = path.with_stem(path.stem.removesuffix(_EDGE) + _ORI)
        if "occmap" not in variables and partner.exists():
            with reading(partner):
                variables["occmap"] = read_mat(partner)["occmap"]
        return Maps(variables["edgemap"], variables.get("occmap")), False
    if "ucm2" in variables:  # it has twice the image's resolution, plus one
        return Maps(variables["ucm2"][2::2, 2::2]), False
    if len(variables) == 1 and isinstance(only := next(iter(variables.values())), np.ndarray):
        return Maps(only), False
    raise UserError(
        "a prediction holds edge_ori, edgemap, ucm2 or one matrix alone, but this file holds "
        f"{', '.join(variables) or 'nothing'}"
    )


def _from_picture(path: Path) -> np.ndarray:
    values = read_map(path, indices=False)
    boundary = (values / np.iinfo(values.dtype).max).astype(np.float32)
    if np.median(boundary[::4, ::4]) > 0.8 and boundary.min() < 0.5:
        raise UserError("shows dark boundaries on white; invert it, so that boundaries are light")
    return boundary
