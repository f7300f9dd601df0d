"""From pairs to counts, for both matchers: the arrays are NumPy's or JAX's."""

from typing import NamedTuple

import numpy as np

from doob_jax.orientation import Array, agree


class Counts(NamedTuple):
    """Pixels at each threshold. Truth sums over annotations; a predicted pixel counts once."""

    matched_truth: Array
    total_truth: Array
    matched_pred: Array  # paired in any annotation
    total_pred: Array
    oriented_truth: Array
    oriented_pred: Array
    # The orientation scores leave out true pixels of unknown orientation, and their partners.
    judged_truth: Array  # total_truth, less those
    judged_matched_truth: Array
    judged_matched_pred: Array


def count(
    partners: Array, total_pred: Array, theta: Array, total_truth: Array, truth_theta: Array
) -> Array:
    """Returns the fields of `Counts` as an array [9, T].

    Args:
        partners: [T, N], each true pixel's index into `theta`, or 0 if it is unpaired.
        total_pred: [T].
        theta: [P], the predicted pixels' orientations. Index 0 stands for no pixel.
        total_truth: how many of the N are true pixels; any others are padding, never paired.
        truth_theta: [N], NaN where unknown and in padding.
    """
    xp = partners.__array_namespace__()
    matched = partners > 0
    known = ~xp.isnan(truth_theta)
    judged = matched & known
    oriented = judged & agree(xp.take(theta, partners), truth_theta)

    def truth(chosen: Array) -> Array:
        return chosen.sum(axis=1, dtype=xp.int32)

    def pred(chosen: Array) -> Array:
        return truth(_mark(partners * chosen, len(theta))[:, 1:])

    counts = Counts(
        matched_truth=truth(matched),
        total_truth=xp.full_like(total_pred, total_truth),
        matched_pred=pred(matched),
        total_pred=total_pred,
        oriented_truth=truth(oriented),
        oriented_pred=pred(oriented),
        judged_truth=xp.full_like(total_pred, known.sum()),
        judged_matched_truth=truth(judged),
        judged_matched_pred=pred(judged),
    )
    return xp.stack(counts)


def _mark(indices: Array, size: int) -> Array:
    """Returns bool [T, size], true at each row's `indices` [T, N]."""
    marks = indices.__array_namespace__().zeros(len(indices) * size, dtype=bool)
    flat = indices + np.arange(len(indices))[:, None] * size
    if isinstance(marks, np.ndarray):
        marks[flat] = True
    else:
        marks = marks.at[flat].set(True)
    return marks.reshape(-1, size)
