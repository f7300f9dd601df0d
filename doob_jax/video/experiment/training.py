"""Trains the geometric classifier and the edgelet forests, leaving out any fold."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from doob_jax.errors import UserError
from doob_jax.video.experiment.store import StoredFrame
from doob_jax.video.experiment.truth import Truth, dilate, edgelet_targets, region_targets
from doob_jax.video.stages import forest, refinement
from doob_jax.video.stages.analysis import Analysis
from doob_jax.video.stages.classifier import (
    EdgeletClassifier,
    GeometricClassifier,
    all_features,
    as_rows,
)
from doob_jax.video.stages.forest import Growth

_MIN_ROWS = 200  # drawn from each frame, however many frames there are
_REFINER_FRAMES = 100
_SCOUT_TREES = 20


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How the forests are trained."""

    edgelets: Growth = Growth()
    geometry: Growth = Growth(trees=40, min_leaf=12)
    refiner_steps: int = 3000
    rows: int = 200_000  # drawn from all frames for a forest, whose trees draw from these
    gap: int = 10  # frames this near a held-out frame of their video are held out too
    doubt: float = 1.0  # in frames with no classes, background this strong is taken as unlabelled
    truth: str = "drawn"  # or "grouped": as in the paper, each super-voxel takes one label

    def __post_init__(self) -> None:
        if self.truth not in ("drawn", "grouped"):
            raise UserError(f"truth is drawn or grouped, not {self.truth!r}")
        for name, least in (("refiner_steps", 1), ("rows", _REFINER_FRAMES), ("gap", 0)):
            if getattr(self, name) < least:
                raise UserError(f"{name} must be at least {least}, not {getattr(self, name)}")


class Rows(NamedTuple):
    """Training rows of a forest."""

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class Examples(NamedTuple):
    """Binned edgelets [N, F] and connected pairs [N, 2, F], with every feature."""

    names: tuple[str, ...]
    edges: np.ndarray
    edgelets: Rows
    pairs: Rows
    frames: tuple[StoredFrame, ...]
    origins: np.ndarray  # [N], each edgelet's index in `frames`

    def select(self, groups: Collection[str]) -> "Examples":
        """Returns the examples with the features of `groups` alone."""
        columns = [i for i, name in enumerate(self.names) if name.partition("/")[0] in groups]
        return self._replace(
            names=tuple(self.names[column] for column in columns),
            edges=self.edges[columns],
            edgelets=self.edgelets._replace(inputs=self.edgelets.inputs[:, columns]),
            pairs=self.pairs._replace(inputs=self.pairs.inputs[:, :, columns]),
        )


class Trainer:
    """Trains on `frames`, and for the geometric classifier on `geometry_frames` as well."""

    def __init__(
        self, frames: Sequence[StoredFrame], geometry_frames: Sequence[StoredFrame], recipe: Recipe
    ) -> None:
        self._frames, self._recipe = frames, recipe
        self._classed = [frame for frame in (*frames, *geometry_frames) if frame.has_classes]
        self._classifiers: dict[tuple[StoredFrame, ...], GeometricClassifier] = {}
        self._regions = {}
        for number, frame in enumerate(self._classed):
            analysis, truth = frame.load()
            targets, areas = region_targets(analysis.edgelets, truth)
            # Boundaries lie mostly between small regions, so area counts for less than it might.
            rows = self._draw(np.sqrt(areas), len(self._classed), number)
            self._regions[frame] = Rows(
                analysis.descriptors[rows], targets[rows], np.ones(len(rows))
            )

    def fold(self, number: int) -> list[StoredFrame]:
        """Returns the frames of one fold."""
        return [frame for frame in self._frames if frame.fold == number]

    def geometry(self, held_out: Collection[StoredFrame] = ()) -> GeometricClassifier | None:
        """Returns a geometric classifier that has seen no frame in or near `held_out`, or None if
        no frame has classes."""
        if not self._classed:
            return None
        frames = self._apart(self._classed, held_out)
        if frames not in self._classifiers:
            inputs, targets, weights = _join([self._regions[frame] for frame in frames])
            edges = forest.bin_edges(inputs)
            grown = forest.grow(
                forest.to_bins(inputs, edges), targets, weights, self._recipe.geometry
            )
            self._classifiers[frames] = GeometricClassifier(edges, grown)
        return self._classifiers[frames]

    def examples(self, held_out: Collection[StoredFrame] = ()) -> Examples:
        """Draws edgelets and pairs from the frames that are not in or near `held_out`.

        A frame's geometric features come from a classifier that saw neither `held_out` nor the
        frame's own fold, so they are no better than they will be on new video.
        """
        frames = self._apart(self._frames, held_out)
        folds = {frame.fold for frame in frames}
        geometry = {fold: self.geometry([*held_out, *self.fold(fold)]) for fold in folds}
        singles, pairs = [], []
        for number, frame in enumerate(frames):
            analysis, truth = self._load(frame)
            classify = geometry[frame.fold]
            features = all_features(analysis, classify(analysis.descriptors) if classify else None)
            names = tuple(sorted(features))
            inputs, linked = as_rows(features, names), analysis.edgelets.pairs
            targets, lengths = edgelet_targets(analysis.edgelets, truth)
            draw = (len(frames), number)
            singles.append(self._balanced(inputs, targets, lengths, *draw))
            chosen = self._balanced(
                linked, targets[linked].min(axis=1), lengths[linked].prod(axis=1) ** 0.5, *draw
            )
            pairs.append(chosen._replace(inputs=inputs[chosen.inputs]))
        edgelets, paired = _join(singles), _join(pairs)
        edges = forest.bin_edges(edgelets.inputs)

        def binned(rows: Rows) -> Rows:
            flat = forest.to_bins(rows.inputs.reshape(-1, len(names)), edges)
            return rows._replace(inputs=flat.reshape(rows.inputs.shape))

        origins = np.repeat(range(len(frames)), [len(rows.inputs) for rows in singles])
        return Examples(names, edges, binned(edgelets), binned(paired), frames, origins)

    def classifier(self, examples: Examples) -> EdgeletClassifier:
        """Grows the unary and the pairwise forest."""
        unary, pairwise = (
            forest.grow(inputs.reshape(len(inputs), -1), targets, weights, self._recipe.edgelets)
            for inputs, targets, weights in (examples.edgelets, examples.pairs)
        )
        return EdgeletClassifier(examples.names, examples.edges, unary, pairwise)

    def refiner(
        self, examples: Examples, held_out: Collection[StoredFrame] = ()
    ) -> refinement.Refiner:
        """Trains the pixel network on the frames of `examples`, which left out `held_out`.

        A frame's edgelet probabilities come from a small forest that did not see its fold.
        """
        generator = np.random.default_rng(self._recipe.edgelets.seed)
        chosen = [examples.frames[i] for i in generator.permutation(len(examples.frames))]
        chosen = chosen[:_REFINER_FRAMES]
        growth = dataclasses.replace(self._recipe.edgelets, trees=_SCOUT_TREES)
        parts = []
        for fold in sorted({frame.fold for frame in chosen}):
            apart = set(self._apart(examples.frames, self.fold(fold)))
            usable = np.array([frame in apart for frame in examples.frames])[examples.origins]
            scout = forest.grow(*_join([Rows(*(a[usable] for a in examples.edgelets))]), growth)
            classify = self.geometry([*held_out, *self.fold(fold)])
            for frame in (frame for frame in chosen if frame.fold == fold):
                analysis, truth = self._load(frame)
                confidences = classify(analysis.descriptors) if classify else None
                inputs = as_rows(all_features(analysis, confidences), examples.names)
                probabilities = scout(forest.to_bins(inputs, examples.edges))[:, 0]
                evidence = refinement.gather_evidence(
                    frame.load_motion().rgb, analysis, confidences, probabilities
                )
                near = dilate(truth.boundary)
                pixels = evidence.pixels[truth.known.flat[evidence.pixels]]
                pixels = generator.permutation(pixels)[: 2 * self._recipe.rows // len(chosen)]
                parts.append(Rows(evidence.rows(pixels), near.flat[pixels], np.ones(len(pixels))))
        rows, targets, _ = _join(parts)
        return refinement.fit(rows, targets, self._recipe.refiner_steps, growth.seed)

    def importance(self, examples: Examples, classifier: EdgeletClassifier) -> dict[str, float]:
        """Returns the out-of-bag importance of each feature, and of each group as a whole."""
        sets: dict[str, list[int]] = {}
        for column, name in enumerate(examples.names):
            sets.setdefault(name.partition("/")[0], []).append(column)
            sets[name] = [column]
        rises = forest.importance(
            classifier.unary, *examples.edgelets, self._recipe.edgelets, list(sets.values())
        )
        return dict(zip(sets, rises.tolist(), strict=True))

    def _apart(
        self, frames: Sequence[StoredFrame], held_out: Collection[StoredFrame]
    ) -> tuple[StoredFrame, ...]:
        gap = self._recipe.gap
        near = {
            (frame.path.parent, frame.video, frame.time + step)
            for frame in held_out
            for step in range(-gap, gap + 1)
        }
        return tuple(f for f in frames if (f.path.parent, f.video, f.time) not in near)

    def _load(self, frame: StoredFrame) -> tuple[Analysis, Truth]:
        """Loads a frame, less the background that may hold objects that nobody marked."""
        analysis, truth = frame.load()
        if frame.has_classes:
            return analysis, truth
        marked = dilate(dilate(dilate(truth.foreground)))
        doubtful = dilate(analysis.maps[..., 2] > self._recipe.doubt) & ~marked
        return analysis, truth._replace(known=truth.known & ~doubtful)

    def _draw(self, chances: np.ndarray, frames: int, number: int) -> np.ndarray:
        """Returns one frame's share of the rows, drawn without replacement."""
        generator = np.random.default_rng([self._recipe.edgelets.seed, number])
        count = min(max(self._recipe.rows // frames, _MIN_ROWS), len(chances) // 2 + 1)
        candidates = np.flatnonzero(chances)
        race = generator.exponential(size=len(candidates)) / chances[candidates]
        return candidates[np.argsort(race)[:count]]

    def _balanced(
        self, inputs: np.ndarray, targets: np.ndarray, lengths: np.ndarray, frames: int, number: int
    ) -> Rows:
        """Draws long edgelets and boundaries more often. Weights undo the draw, so that a forest's
        output is the chance that a pixel of the edgelet is correct."""
        share = (targets * lengths).sum() / (lengths.sum() or 1)
        chances = lengths * (1 + targets / (2 * share + 0.02))
        # Each row is kept on its own, so its chance of being kept is known exactly.
        wanted = max(self._recipe.rows / frames, _MIN_ROWS)
        kept = np.minimum(chances * wanted / (chances.sum() or 1), 1)
        rows = np.random.default_rng([self._recipe.edgelets.seed, number]).random(len(kept)) < kept
        return Rows(inputs[rows], targets[rows, None], lengths[rows] / kept[rows])


def _join(parts: Sequence[Rows]) -> Rows:
    if not any(len(part.inputs) for part in parts):
        raise UserError(
            "too few labelled frames are left to train on once folds are held out; add videos, "
            "or lower train.gap"
        )
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))
