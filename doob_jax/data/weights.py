"""The container of every model's weights: safetensors, with a JSON header and a format version."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from doob_jax.data.files import check_version, reading
from doob_jax.errors import UserError
from doob_jax.outputs import write_bytes

FILE_NAME = "model.safetensors"  # in a workdir
_SHIPPED_FOLDER = Path(__file__).parents[1] / "weights"


class Kind(NamedTuple):
    """What a file is the weights of."""

    description: str
    key: str  # of the header, among the file's metadata
    version: int  # the newest format, which is the one written
    shipped: tuple[str, ...]


class Variant(NamedTuple):
    """A shipped image model that is another's weights, run with other settings."""

    of: str
    architecture: dict[str, Any]
    threshold: float


VARIANTS = {
    # A little beyond the annotators' output, and with no regard for time.
    "benchmark": Variant(
        "best", {"blend": -0.15, "budget": 0, "context_stride": 11.2, "mirror": True}, 0.38
    )
}
IMAGE = Kind("an image model", "doob_jax", 2, ("best", *VARIANTS, "fast"))
VIDEO = Kind(
    "a video model", "doob_jax_video", 2, ("paper",)
)  # its version covers the features too
_KINDS = (IMAGE, VIDEO)


def shipped_file(name: str) -> Path:
    """Returns the weights of a model that ships."""
    return _SHIPPED_FOLDER / f"{VARIANTS[name].of if name in VARIANTS else name}.safetensors"


def locate(name_or_path: str | os.PathLike[str], kind: Kind) -> Path:
    """Returns the file that a shipped model's name, a path or a workdir stands for."""
    path = Path(name_or_path).expanduser()
    if any(name_or_path in each.shipped for each in _KINDS):
        path = shipped_file(str(name_or_path))
    elif path.is_dir():
        path /= FILE_NAME
    if not path.is_file():
        choices = ", ".join([*kind.shipped, "a weights file"])
        raise UserError(f"{path}: no such model; give {choices} or a workdir")
    return path


def write_weights(
    path: Path, kind: Kind, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]
) -> None:
    """Writes a weights file atomically."""
    metadata = {kind.key: json.dumps({"format_version": kind.version, **header})}
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata))


def read_weights(path: Path, kind: Kind) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the header and the tensors of a file that must be of `kind`."""
    with reading(path):
        if (found := kind_of(path)) != kind:
            other = found.description if found else "not the weights of a doob_jax model"
            raise UserError(f"is {other}, where {kind.description} is needed")
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[kind.key])
            check_version(header["format_version"], kind.version)
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def kind_of(path: Path) -> Kind | None:
    """Returns what a safetensors file holds, or None if it is not one of ours."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return next((kind for kind in _KINDS if kind.key in (file.metadata() or {})), None)
    except safetensors.SafetensorError as error:
        raise UserError(f"damaged, or not a safetensors file ({error})") from error
