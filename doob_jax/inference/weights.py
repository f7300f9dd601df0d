"""An image model in a weights file."""

import dataclasses
import os
from pathlib import Path

import numpy as np
from flax import traverse_util

from doob_jax.data import weights as container
from doob_jax.data.files import reading
from doob_jax.models.network import Architecture, Model, Variables

PRECISIONS = ("float32", "float16", "int8")
_STEP = ":step"  # suffix of the tensor that holds an int8 kernel's step for each output channel
_SMALL = 4096  # tensors with fewer values are not worth rounding


def to_tensors(variables: Variables, precision: str) -> dict[str, np.ndarray]:
    """Returns variables as a file holds them, with the large kernels rounded to `precision`."""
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


def from_tensors(tensors: dict[str, np.ndarray]) -> Variables:
    """Undoes `to_tensors`."""
    variables = {
        name: np.multiply(tensor, tensors.get(name + _STEP, 1), dtype=np.float32)
        for name, tensor in tensors.items()
        if not name.endswith(_STEP)
    }
    return traverse_util.unflatten_dict(variables, sep="/")


def as_stored(variables: Variables, precision: str) -> Variables:
    """Returns the variables that a file of `precision` gives back."""
    return from_tensors(to_tensors(variables, precision))


def save_model(path: Path, model: Model, precision: str = "float32") -> None:
    """Writes a model, with its large kernels rounded to `precision`."""
    header = {"architecture": dataclasses.asdict(model.architecture), "threshold": model.threshold}
    container.write_weights(path, container.IMAGE, header, to_tensors(model.variables, precision))


def load_model(name_or_path: str | os.PathLike[str]) -> Model:
    """Reads a shipped model by its name, a weights file, or the one in a workdir."""
    path = container.locate(name_or_path, container.IMAGE)
    header, tensors = container.read_weights(path, container.IMAGE)
    with reading(path):
        if isinstance(name_or_path, str) and (variant := container.VARIANTS.get(name_or_path)):
            header["architecture"] |= variant.architecture
            header["threshold"] = variant.threshold
        architecture = Architecture.of(header["architecture"])
        return Model(architecture, from_tensors(tensors), header["threshold"])
