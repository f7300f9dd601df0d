"""Precision–recall curves, and their summaries ODS, OIS and AP."""

from typing import NamedTuple

import numpy as np

from doob_jax.evaluation.matching.counts import Counts

CURVES = ("boundary", "occlusion", "occlusion_strict", "accuracy")
SCORED = CURVES[:3]  # `accuracy` is only plotted
_RECALLS = np.arange(101) / 100
_STEPS = np.linspace(0, 1, 100)


class Point(NamedTuple):
    """A point on a curve."""

    threshold: float
    recall: float
    precision: float
    f: float


class Curve(NamedTuple):
    """Recall and precision at rising thresholds, each [T]."""

    thresholds: np.ndarray
    recall: np.ndarray
    precision: np.ndarray

    def best(self) -> Point:
        """Returns the best F along straight lines between the thresholds: ODS, on summed counts."""
        return Point(
            *_best_points(self.thresholds, self.recall[None], self.precision[None])[0].tolist()
        )

    def average_precision(self) -> float:
        """Returns the area under the part of the recall axis that the curve reaches."""
        recall, first = np.unique(self.recall, return_index=True)
        if len(recall) < 2:
            return 0.0
        samples = np.interp(_RECALLS, recall, self.precision[first], left=0, right=0)
        return float(samples.sum() / 100)


def _best_points(thresholds: np.ndarray, recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Returns `Point`s [S, 4] of curves [S, T]."""
    table = np.stack(np.broadcast_arrays(thresholds, recall, precision))
    table = np.repeat(table, 2, axis=2) if len(thresholds) == 1 else table
    # F rises with both, so a line whose best corner is below the best point has no better.
    corners = np.maximum(table[1:, :, :-1], table[1:, :, 1:])
    floor = f_measure(recall, precision).max(axis=1, keepdims=True) - 1e-9
    curves, lines = np.nonzero(f_measure(*corners) >= floor)
    start, stop = table[:, curves, lines, None], table[:, curves, lines + 1, None]
    points = start + _STEPS * (stop - start)
    f = f_measure(*points[1:])
    on_line = np.vstack([points, f[None]])[:, np.arange(len(f)), f.argmax(axis=1)].T
    order = np.lexsort((-on_line[:, 3], curves))
    return on_line[order[np.searchsorted(curves, np.arange(len(recall)))]]


def f_measure(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Returns the harmonic mean, or 0 where both are 0."""
    return _ratio(2 * recall * precision, recall + precision)


def rates(counts: np.ndarray, curve: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns recall and precision [..., T] on one of `CURVES`, from counts [..., 9, T]."""
    c = Counts(*np.moveaxis(counts, -2, 0))
    if curve == "boundary":
        return _ratio(c.matched_truth, c.total_truth), _ratio(c.matched_pred, c.total_pred)
    found = c.oriented_truth if curve == "occlusion_strict" else c.judged_matched_truth
    unmatched = 0 if curve == "accuracy" else c.total_pred - c.matched_pred
    return _ratio(found, c.judged_truth), _ratio(c.oriented_pred, c.judged_matched_pred + unmatched)


def at_best_thresholds(counts: np.ndarray, curve: str) -> np.ndarray:
    """Returns each image's counts at its first best threshold: [I, 9, T] to [I, 9, 1].

    Their sum gives OIS.
    """
    best = f_measure(*rates(counts, curve)).argmax(axis=-1)
    return np.take_along_axis(counts, best[:, None, None], axis=-1)


def summarise(
    counts: np.ndarray, levels: np.ndarray, curve: str, weights: np.ndarray
) -> np.ndarray:
    """Returns ODS, OIS and AP [S, 3] for S samples of the images.

    `counts` is [I, 9, T], and `weights` [S, I] says how often each sample takes each image.
    """
    recalls, precisions = rates(np.tensordot(weights, counts, 1), curve)
    curves = [Curve(levels, *each) for each in zip(recalls, precisions, strict=True)]
    ois = f_measure(*rates(np.tensordot(weights, at_best_thresholds(counts, curve), 1), curve))
    blocks = (slice(first, first + 100) for first in range(0, len(curves), 100))
    ods = np.concatenate([_best_points(levels, recalls[b], precisions[b])[:, 3] for b in blocks])
    return np.column_stack([ods, ois, [each.average_precision() for each in curves]])


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole == 0, 1, whole)
