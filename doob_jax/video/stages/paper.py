"""The paper's method, from frames to maps: super-voxels, forests, the MRF and smoothing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from doob_jax.streams import ahead
from doob_jax.video.stages.analysis import Analysis, analyse, segment
from doob_jax.video.stages.classifier import (
    EdgeletClassifier,
    GeometricClassifier,
    all_features,
    infer,
)
from doob_jax.video.stages.flow import MovingFrame
from doob_jax.video.stages.keyframes import ImageModel
from doob_jax.video.stages.refinement import Refiner, refine
from doob_jax.video.stages.settings import Settings
from doob_jax.video.stages.smoothing import smooth


class PaperModel(NamedTuple):
    """Everything that is learnt. `geometry` is None if no training frame had classes."""

    settings: Settings
    geometry: GeometricClassifier | None
    classifier: EdgeletClassifier
    refiner: Refiner


class Scene(NamedTuple):
    """One frame at the working size, ready for the edgelet forests."""

    frame: MovingFrame
    analysis: Analysis
    confidences: np.ndarray | None  # [R, 5], the regions' geometric classes


def find_maps(
    frames: Iterable[np.ndarray], model: PaperModel, image_model: ImageModel | None
) -> Iterator[tuple[MovingFrame, np.ndarray]]:
    """Yields each frame at the working size, with maps [H, W, 3] as `refine` lays them out."""
    with (
        ahead(segment(frames, model.settings)) as segmented,
        ahead(
            Scene(frame, analysis, model.geometry and model.geometry(analysis.descriptors))
            for frame, analysis in analyse(segmented, model.settings, image_model)
        ) as scenes,
    ):
        for (frame, analysis, confidences), means in _classify(scenes, model):
            yield frame, refine(model.refiner, frame.rgb, analysis, confidences, means)


def _classify(scenes: Iterable[Scene], model: PaperModel) -> Iterator[tuple[Scene, np.ndarray]]:
    """Yields each scene with its edgelets' smoothed probabilities and ownership votes [E, 2]."""

    def evaluate(scene: Scene, settled: np.ndarray) -> np.ndarray:
        pairs, features = scene.analysis.edgelets.pairs, all_features(*scene[1:])
        unary, both = model.classifier(features, pairs, np.isnan(settled[:, 0]))
        probabilities = infer(unary, both, pairs, settled[:, 0], model.settings.coupling)
        return np.column_stack([probabilities, scene.analysis.votes])

    keyed = ((scene.analysis.edgelets.keys, scene) for scene in scenes)
    return smooth(keyed, evaluate, model.settings.window)
