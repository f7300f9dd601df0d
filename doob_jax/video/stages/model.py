"""A trained video model, and its weights file."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from doob_jax.data import weights as container
from doob_jax.data.files import reading
from doob_jax.datasets.video_sets import CLASSES
from doob_jax.errors import UserError
from doob_jax.inference.weights import from_tensors, to_tensors
from doob_jax.video.stages.classifier import EdgeletClassifier, GeometricClassifier
from doob_jax.video.stages.forest import BINS, Forest
from doob_jax.video.stages.geometry import DESCRIPTORS
from doob_jax.video.stages.motion import MotionModel
from doob_jax.video.stages.paper import PaperModel
from doob_jax.video.stages.refinement import Refiner
from doob_jax.video.stages.settings import MotionSettings, Settings

DEFAULT = container.shipped_file("paper")
PRECISION = "float16"  # of a motion network's kernels

VideoModel = MotionModel | PaperModel


def with_settings(model: Any, **changes: Any) -> VideoModel:
    """Returns a model with other settings, for those of `changes` that are not None."""
    given = {key: value for key, value in changes.items() if value is not None}
    return model._replace(settings=dataclasses.replace(model.settings, **given))


def save_model(path: Path, model: VideoModel) -> None:
    """Writes a model atomically."""
    header: dict[str, Any] = {"settings": dataclasses.asdict(model.settings)}
    if isinstance(model, MotionModel):
        header["method"], tensors = "motion", to_tensors(model.variables, PRECISION)
    else:
        header |= {"features": model.classifier.names, "layers": len(model.refiner.layers)}
        tensors = _paper_tensors(model)
    container.write_weights(path, container.VIDEO, header, tensors)


def load_model(path: str | os.PathLike[str] | None = None) -> VideoModel:
    """Reads a model's file, the one in a workdir, or by default the one that ships."""
    path = container.locate(path or DEFAULT, container.VIDEO)
    header, tensors = container.read_weights(path, container.VIDEO)
    with reading(path):
        if header.get("method") != "motion":
            return _paper_model(header, tensors)
        fields = header["settings"] | {"widths": tuple(header["settings"]["widths"])}
        return MotionModel(MotionSettings(**fields), from_tensors(tensors))


def _paper_tensors(model: PaperModel) -> dict[str, np.ndarray]:
    tensors = {"edges": model.classifier.edges}
    forests = {"unary": model.classifier.unary, "pairwise": model.classifier.pairwise}
    if model.geometry:
        tensors["geometry.edges"], forests["geometry"] = model.geometry
    for name, forest in forests.items():
        tensors |= {f"{name}.{field}": array for field, array in forest._asdict().items()}
    for index, layer in enumerate(model.refiner.layers):
        tensors[f"refiner.{index}.kernel"], tensors[f"refiner.{index}.bias"] = layer
    return tensors


def _paper_model(header: dict[str, Any], tensors: dict[str, np.ndarray]) -> PaperModel:
    tensor = tensors.__getitem__

    # The compiled loops do not check their indices.
    def forest(name: str, features: int, outputs: int) -> Forest:
        found = Forest(*(tensor(f"{name}.{field}") for field in Forest._fields))
        if not found.is_sound(features, outputs):
            raise UserError(f"its {name} forest is damaged")
        return found

    def edges(name: str, features: int) -> np.ndarray:
        return tensor(name).astype(np.float32).reshape(features, BINS - 1)

    geometry = None
    if "geometry.edges" in tensors:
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
    return PaperModel(Settings(**header["settings"]), geometry, classifier, Refiner(layers))
