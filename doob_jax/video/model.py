"""A trained video model, and its file: safetensors with its settings and a format version."""

import dataclasses
import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from doob_jax.data.files import reading, write_bytes
from doob_jax.data.video_sets import CLASSES
from doob_jax.errors import UserError
from doob_jax.inference.weights import FILE_NAME, SHIPPED
from doob_jax.video.classifier import EdgeletClassifier, GeometricClassifier
from doob_jax.video.forest import BINS, Forest
from doob_jax.video.geometry import DESCRIPTORS
from doob_jax.video.refinement import Refiner
from doob_jax.video.settings import Settings

FORMAT_VERSION = 1  # covers the features' definitions too
DEFAULT = Path(__file__).parents[1] / "weights" / "video.safetensors"
_HEADER = "doob_jax_video"


class VideoModel(NamedTuple):
    """Everything that is learnt. `geometry` is None if no training frame had classes."""

    settings: Settings
    geometry: GeometricClassifier | None
    classifier: EdgeletClassifier
    refiner: Refiner


def save_model(path: Path, model: VideoModel) -> None:
    """Writes a model atomically."""
    tensors = {"edges": model.classifier.edges}
    forests = {"unary": model.classifier.unary, "pairwise": model.classifier.pairwise}
    if model.geometry:
        tensors["geometry.edges"], forests["geometry"] = model.geometry
    for name, forest in forests.items():
        tensors |= {f"{name}.{field}": array for field, array in forest._asdict().items()}
    for index, layer in enumerate(model.refiner.layers):
        tensors[f"refiner.{index}.kernel"], tensors[f"refiner.{index}.bias"] = layer
    header = {
        "format_version": FORMAT_VERSION,
        "settings": dataclasses.asdict(model.settings),
        "features": model.classifier.names,
        "layers": len(model.refiner.layers),
    }
    tensors = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    write_bytes(path, safetensors.numpy.save(tensors, {_HEADER: json.dumps(header)}))


def load_model(path: str | os.PathLike[str] | None = None) -> VideoModel:
    """Reads a model's file, the one in a workdir, or by default the one that ships."""
    if path in SHIPPED:
        raise UserError(f"{path} is an image model; name a video model's file, or none")
    path = Path(path or DEFAULT).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        if _HEADER not in (file.metadata() or {}):
            raise UserError("not a video model; those are trained by configs/video.py")
        header, tensor = json.loads(file.metadata()[_HEADER]), file.get_tensor
        if header["format_version"] != FORMAT_VERSION:
            raise UserError(
                f"has format {header['format_version']}, and this doob_jax reads {FORMAT_VERSION}"
            )

        # The compiled loops do not check their indices.
        def forest(name: str, features: int, outputs: int) -> Forest:
            found = Forest(*(tensor(f"{name}.{field}") for field in Forest._fields))
            if not found.is_sound(features, outputs):
                raise UserError(f"its {name} forest is damaged")
            return found

        def edges(name: str, features: int) -> np.ndarray:
            return tensor(name).astype(np.float32).reshape(features, BINS - 1)

        geometry = None
        if "geometry.edges" in file.keys():  # noqa: SIM118
            geometry = GeometricClassifier(
                edges("geometry.edges", DESCRIPTORS), forest("geometry", DESCRIPTORS, len(CLASSES))
            )
        names = tuple(header["features"])
        classifier = EdgeletClassifier(
            names,
            edges("edges", len(names)),
            forest("unary", len(names), 1),
            forest("pairwise", 2 * len(names), 1),
        )
        layers = [
            (tensor(f"refiner.{index}.kernel"), tensor(f"refiner.{index}.bias"))
            for index in range(header["layers"])
        ]
        return VideoModel(Settings(**header["settings"]), geometry, classifier, Refiner(layers))
