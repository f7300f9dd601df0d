"""Cross-validation: every ablation and baseline, scored on the same held-out frames."""

import collections
import dataclasses
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from doob_jax.datasets.video_sets import NO_CLASS
from doob_jax.inference.suppression import suppress
from doob_jax.video.experiment.baselines import colour_gradient
from doob_jax.video.experiment.scoring import FrameScorer, Tally
from doob_jax.video.experiment.store import StoredFrame
from doob_jax.video.experiment.training import Trainer
from doob_jax.video.experiment.truth import borders, dilate, edgelet_targets
from doob_jax.video.stages.classifier import (
    EdgeletClassifier,
    GeometricClassifier,
    all_features,
    infer,
)
from doob_jax.video.stages.edgelets import supervoxel_ids
from doob_jax.video.stages.keyframes import ImageModel, KeyFrames
from doob_jax.video.stages.painting import paint
from doob_jax.video.stages.refinement import Refiner, refine
from doob_jax.video.stages.settings import Settings
from doob_jax.video.stages.smoothing import smooth
from doob_jax.video.stages.steadying import Stabiliser

GROUPS = ("appearance", "flow", "geometry", "image")  # each feature set adds the next
FULL = "full system"


@dataclasses.dataclass
class Results:
    """What cross-validation measures.

    Attributes:
        tallies: By method, then by fold.
        ratios: By name, a numerator and a denominator summed over the held-out frames.
        importances: Each fold's out-of-bag importance of features and groups.
    """

    tallies: dict[str, dict[int, Tally]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(lambda: collections.defaultdict(Tally))
    )
    ratios: dict[str, np.ndarray] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(lambda: np.zeros(2))
    )
    importances: list[dict[str, float]] = dataclasses.field(default_factory=list)

    def to_json(self) -> str:
        def plain(value: Any) -> Any:
            return vars(value) if isinstance(value, Tally) else value.tolist()

        return json.dumps(vars(self), default=plain)

    @classmethod
    def from_json(cls, text: str) -> Self:
        saved = json.loads(text)
        results = cls(importances=saved["importances"])
        for name, folds in saved["tallies"].items():
            for fold, tally in folds.items():
                results.tallies[name][int(fold)] += Tally(**tally)
        for name, ratio in saved["ratios"].items():
            results.ratios[name] += ratio
        return results


class _Fitted(NamedTuple):
    geometry: GeometricClassifier | None
    classifiers: dict[str, EdgeletClassifier]  # by feature set, the fullest last
    refiner: Refiner


class _Evaluated(NamedTuple):
    """What smoothing needs of a frame: little enough to hold for a whole video."""

    keys: np.ndarray
    pairs: np.ndarray
    votes: np.ndarray
    confidences: np.ndarray | None
    forests: dict[str, tuple[np.ndarray, np.ndarray]]  # by feature set: unary and pairwise


@dataclasses.dataclass
class Validator:
    """Trains without a fold and scores on it, adding to `results`."""

    trainer: Trainer
    settings: Settings
    image_model: ImageModel | None
    windows: Sequence[int]
    results: Results = dataclasses.field(default_factory=Results)

    def run(self, fold: int) -> None:
        held_out = self.trainer.fold(fold)
        examples = self.trainer.examples(held_out)
        groups = [g for g in GROUPS if any(name.startswith(g) for name in examples.names)]
        classifiers = {
            "+".join(groups[:count]): self.trainer.classifier(examples.select(groups[:count]))
            for count in range(1, len(groups) + 1)
        }
        fullest = classifiers["+".join(groups)]
        self.results.importances.append(self.trainer.importance(examples, fullest))
        refiner = self.trainer.refiner(examples, held_out)
        fitted = _Fitted(self.trainer.geometry(held_out), classifiers, refiner)
        for _, clip in itertools.groupby(held_out, lambda frame: (frame.path.parent, frame.video)):
            self._score_clip(list(clip), fitted)

    def _score_clip(self, clip: list[StoredFrame], fitted: _Fitted) -> None:
        evaluated = [_evaluate(frame, fitted) for frame in clip]
        self._add_lifetimes(evaluated)
        streams = self._edgelet_streams(evaluated, list(fitted.classifiers))
        smoothed = f"{list(fitted.classifiers)[-1]}, smoothed"
        steady, steady_baseline = (Stabiliser(self.settings.memory) for _ in range(2))
        every_frame = KeyFrames(self.image_model, 1) if self.image_model else None
        before: dict[str, np.ndarray] = {}
        for stored, known in zip(clip, evaluated, strict=True):
            (analysis, truth), frame = stored.load(), stored.load_motion()
            edgelets = analysis.edgelets
            values = {name: next(stream) for name, stream in streams.items()}
            maps = {name: paint(edgelets, value[:, 0]) for name, value in values.items()}
            maps["best possible edgelets"] = paint(edgelets, edgelet_targets(edgelets, truth)[0])
            refined = refine(
                fitted.refiner, frame.rgb, analysis, known.confidences, values[smoothed]
            )
            maps["refined"] = refined[..., 0]
            maps[FULL] = steady(frame, refined if every_frame else refined[..., :1])  # no owners
            maps["gradient"] = colour_gradient(frame.rgb)
            if every_frame:
                maps["image model"] = every_frame(frame)
                maps["image model, stabilised"] = steady_baseline(frame, maps["image model"])
            for name in maps.keys() & {FULL, "gradient", "image model"}:
                maps[f"{name}, thinned"] = np.asarray(suppress(np.atleast_3d(maps[name])[..., 0]))
            score = FrameScorer(truth, frame.previous)
            for name, found in maps.items():
                self.results.tallies[name][stored.fold] += score(found, before.get(name))
            before = maps

            ratios = self.results.ratios
            covered = dilate(borders(edgelets.regions))[truth.boundary]
            ratios["super-voxel boundary recall"] += covered.sum(), len(covered)
            ratios["super-voxels a frame"] += len(analysis.descriptors), 1
            ratios["edgelets a frame"] += len(edgelets.keys), 1
            if known.confidences is not None and stored.has_classes:
                right = known.confidences.argmax(axis=1)[edgelets.regions] == truth.classes
                ratios["geometric pixel accuracy"] += right.sum(), (truth.classes != NO_CLASS).sum()

    def _edgelet_streams(
        self, evaluated: list[_Evaluated], feature_sets: list[str]
    ) -> dict[str, Iterator[np.ndarray]]:
        """Returns, for each ablation, the edgelets' values [E, 2] frame after frame."""

        def evaluator(name: str) -> Callable[[_Evaluated, np.ndarray], np.ndarray]:
            def evaluate(frame: _Evaluated, settled: np.ndarray) -> np.ndarray:
                unary, both = frame.forests[name]
                found = infer(unary, both, frame.pairs, settled[:, 0], self.settings.coupling)
                return np.column_stack([found, frame.votes])

            return evaluate

        def unary(name: str) -> Iterator[np.ndarray]:
            return (frame.forests[name][0][:, None] for frame in evaluated)

        def per_frame(name: str) -> Iterator[np.ndarray]:
            return (evaluator(name)(f, np.full((len(f.keys), 2), np.nan)) for f in evaluated)

        def smoothed(name: str, window: int) -> Iterator[np.ndarray]:
            keyed = ((frame.keys, frame) for frame in evaluated)
            return (means for _, means in smooth(keyed, evaluator(name), window))

        streams = {}
        for name in feature_sets:
            streams[f"{name}, unary"] = unary(name)
            streams[f"{name}, per frame"] = per_frame(name)
            streams[f"{name}, smoothed"] = smoothed(name, self.settings.window)
        return streams | {
            f"window {size}": smoothed(feature_sets[-1], size) for size in self.windows
        }

    def _add_lifetimes(self, evaluated: list[_Evaluated]) -> None:
        keys = [frame.keys for frame in evaluated]
        ids = [np.unique(supervoxel_ids(each)) for each in keys]
        for name, seen in (("super-voxel", ids), ("edgelet", keys)):
            lives = np.unique(np.concatenate(seen), return_counts=True)[1]
            self.results.ratios[f"{name} lifetime in frames"] += lives.sum(), len(lives)


def _evaluate(stored: StoredFrame, fitted: _Fitted) -> _Evaluated:
    analysis, _ = stored.load()
    keys, pairs = analysis.edgelets.keys, analysis.edgelets.pairs
    confidences = fitted.geometry(analysis.descriptors) if fitted.geometry else None
    features, everything = all_features(analysis, confidences), np.ones(len(keys), bool)
    forests = {
        name: classifier(features, pairs, everything)
        for name, classifier in fitted.classifiers.items()
    }
    return _Evaluated(keys, pairs, analysis.votes, confidences, forests)
