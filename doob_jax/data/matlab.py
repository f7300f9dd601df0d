"""MATLAB files, read alike whether they were saved as v5 or as v7.3 (HDF5)."""

from pathlib import Path
from typing import Any

import numpy as np

from doob_jax.data.files import reading


def read_mat(path: Path | str) -> dict[str, Any]:
    """Returns a file's variables by name.

    A struct becomes a dict, a cell array or an array of structs a flat list, and text a str.
    Numbers keep MATLAB's shape, so they have at least two dimensions.
    """
    import scipy.io

    with reading(path), open(path, "rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] < 2:
            variables = scipy.io.loadmat(file).items()
            return {name: _from_v5(value) for name, value in variables if name[:2] != "__"}
        import h5py

        with h5py.File(file, "r") as root:
            return {name: _from_hdf5(node) for name, node in root.items() if name[0] != "#"}


def _from_v5(value: Any) -> Any:
    if hasattr(value, "toarray"):  # sparse
        return value.toarray()
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.names:
        names = value.dtype.names
        structs = [{name: _from_v5(item[name]) for name in names} for item in value.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    if value.dtype == object:
        return [_from_v5(item) for item in value.ravel("F")]
    return "".join(value.ravel()) if value.dtype.kind == "U" else value


def _from_hdf5(node: Any) -> Any:
    import h5py

    kind = node.attrs.get("MATLAB_class")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if isinstance(node, h5py.Group):
        fields = {name: _from_hdf5(child) for name, child in node.items()}
        # An array of structs stores each field as a list that has no class of its own.
        if fields and all(
            isinstance(fields[name], list) and "MATLAB_class" not in child.attrs
            for name, child in node.items()
        ):
            rows = zip(*fields.values(), strict=True)
            return [dict(zip(fields, row, strict=True)) for row in rows]
        return fields
    if node.attrs.get("MATLAB_empty"):
        return [] if kind in ("cell", "struct") else "" if kind == "char" else np.zeros((0, 0))
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference]) for reference in node[()].ravel()]
    return "".join(map(chr, node[()].ravel())) if kind == "char" else np.transpose(node[()])
