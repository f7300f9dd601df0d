"""Weights files: safetensors that carry their architecture and a format version."""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from doob_jax.data.files import write_bytes
from doob_jax.errors import UserError
from doob_jax.models.network import Architecture, Model, Variables

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"
PRECISIONS = ("float32", "float16", "int8")
SHIPPED = ("best", "fast")
_HEADER = "doob_jax"
_STEP = ":step"  # suffix of the tensor that holds an int8 kernel's step for each output channel
_SMALL = 4096  # tensors with fewer values are not worth rounding


def _encode(variables: Variables, precision: str) -> dict[str, np.ndarray]:
    tensors = {}
    for name, value in traverse_util.flatten_dict(variables, sep="/").items():
        tensor = np.ascontiguousarray(value, np.float32)
        if tensor.size >= _SMALL and tensor.ndim == 4:
            if precision == "int8":
                step = np.abs(tensor).max(axis=(0, 1, 2)).clip(min=1e-30) / 127
                tensors[name + _STEP], tensor = step, np.rint(tensor / step)
            tensor = tensor.astype(precision)
        tensors[name] = tensor
    return tensors


def _decode(tensors: dict[str, np.ndarray]) -> Variables:
    variables = {
        name: np.multiply(tensor, tensors.get(name + _STEP, 1), dtype=np.float32)
        for name, tensor in tensors.items()
        if not name.endswith(_STEP)
    }
    return traverse_util.unflatten_dict(variables, sep="/")


def as_stored(variables: Variables, precision: str) -> Variables:
    """Returns the variables that a file of `precision` gives back."""
    return _decode(_encode(variables, precision))


def save_model(path: Path, model: Model, precision: str = "float32") -> None:
    """Writes a model, with its large kernels rounded to `precision`."""
    tensors = _encode(model.variables, precision)
    header = {
        "format_version": FORMAT_VERSION,
        "architecture": dataclasses.asdict(model.architecture),
        "threshold": model.threshold,
    }
    write_bytes(path, safetensors.numpy.save(tensors, {_HEADER: json.dumps(header)}))


def load_model(name_or_path: str | os.PathLike[str]) -> Model:
    """Reads a shipped model by its name, a weights file, or the one in a workdir."""
    path = Path(name_or_path).expanduser()
    if name_or_path in SHIPPED:
        path = Path(__file__).parents[1] / "weights" / f"{name_or_path}.safetensors"
    elif path.is_dir():
        path /= FILE_NAME
    if not path.is_file():
        raise UserError(f"{path}: no such model; give best, fast, a weights file or a workdir")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get(_HEADER, "{}"))
            if "architecture" not in header:
                raise UserError(f"{path}: not the weights of a doob_jax image model")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise UserError(f"{path}: damaged, or not a safetensors file ({error})") from error
    if header["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path}: has format {header['format_version']}; upgrade doob_jax")
    fields = header["architecture"] | {"widths": tuple(header["architecture"]["widths"])}
    return Model(Architecture(**fields), _decode(tensors), header["threshold"])
