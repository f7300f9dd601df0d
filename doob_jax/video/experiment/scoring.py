"""The paper's precision and recall; flicker; and how right and how steady ownership is."""

import dataclasses

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.evaluation.scores import Curve
from doob_jax.video.experiment.truth import Truth, borders, dilate
from doob_jax.video.stages.flow import Link, destinations, sample, trackable

LEVELS = 256  # maps are scored as the 8-bit values that `doob video` writes


@dataclasses.dataclass
class Tally:
    """Sums over frames, for one method."""

    # By level: predicted pixels, those near the truth, and true pixels by their best prediction.
    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((3, LEVELS), int))
    # By name, a numerator and a denominator.
    ratios: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        names = self.ratios | other.ratios
        sums = {name: np.add(self.ratios.get(name, 0), other.ratios.get(name, 0)) for name in names}
        return Tally(self.counts + other.counts, sums)

    def curve(self) -> Curve:
        predicted, correct, found = self.counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        precision, recall = correct / np.maximum(predicted, 1), found / max(found[0], 1)
        return Curve(np.arange(1, LEVELS) / (LEVELS - 1), recall[1:], precision[1:])

    def summary(self) -> dict[str, float]:
        """Returns the best F1 with its point on the curve, and the ratios."""
        best = self.curve().best()
        return {
            "f1": best.f,
            "precision": best.precision,
            "recall": best.recall,
            "threshold": best.threshold,
            **quotients(self.ratios),
        }


def quotients(ratios: dict[str, np.ndarray]) -> dict[str, float]:
    """Divides each numerator by its denominator, leaving out those with none."""
    return {name: float(top / bottom) for name, (top, bottom) in ratios.items() if bottom}


class FrameScorer:
    """Scores any number of maps of one frame.

    A predicted pixel is correct within one pixel of the truth, and a true pixel is found within
    one pixel of a prediction. Flicker is the change since the previous frame along the flow, over
    the pixels that it tracks. Ownership is read on the true boundary.
    """

    def __init__(
        self, truth: Truth, previous: Link | None, theta: np.ndarray | None = None
    ) -> None:
        """The true side is `theta` [H, W], or else that of `truth.foreground`."""
        self._truth, self._near = truth, dilate(truth.boundary) & truth.known
        if theta is None:
            self._outline = borders(truth.foreground) & truth.boundary
            depth = cv2.GaussianBlur(truth.foreground.astype(np.float32), (0, 0), 1.5)
            normal = [cv2.Sobel(depth, cv2.CV_32F, *axis) for axis in ((1, 0), (0, 1))]
        else:
            self._outline, normal = truth.boundary & ~np.isnan(theta), [*orientation.normal(theta)]
        self._inwards = np.column_stack([each[self._outline] for each in normal])
        self._link = previous and (destinations(previous.there), trackable(previous))

    def __call__(self, maps: np.ndarray, before: np.ndarray | None) -> Tally:
        """Scores probabilities [H, W], or [H, W, 3] with a vector (x, y) towards the occluder.

        `before` is the same method's result for the previous frame.
        """
        maps, truth = np.atleast_3d(maps), self._truth
        boundary, normals = maps[..., 0], maps[..., 1:]
        levels = cv2.convertScaleAbs(boundary, alpha=LEVELS - 1)
        parts = levels[truth.known], levels[self._near], dilate(levels)[truth.boundary]
        counts = np.array([np.bincount(part, minlength=LEVELS) for part in parts])
        ratios = {}
        if normals.size:
            ratios["ownership_accuracy"] = _agreement(normals[self._outline], self._inwards)
        if before is not None and self._link:
            points, tracked = self._link
            past = np.atleast_3d(sample(before, points))
            now, then = boundary[tracked], past[..., 0][tracked]
            change = np.abs(now - then).sum()
            ratios["flicker"] = np.array([change, len(now)])
            ratios["relative_flicker"] = np.array([change, (now + then).sum() / 2], float)
            if normals.size:
                where = truth.boundary & tracked
                ratios["ownership_flips"] = _agreement(normals[where], -past[where][:, 1:])
        return Tally(counts, ratios)


def _agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns how many pairs of vectors [N, 2] are within a right angle, and N."""
    return np.array([np.count_nonzero((first * second).sum(axis=1) > 0), len(first)])
