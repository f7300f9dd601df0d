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
    # Each of the three implies those before it, so a predicted pixel needs only its highest grade.
    grades = matched.astype(xp.int32) + judged + oriented
    best = _highest(grades, partners, len(theta))

    def total(chosen: Array) -> Array:
        return chosen.sum(axis=1, dtype=xp.int32)

    counts = Counts(
        matched_truth=total(matched),
        total_truth=xp.full_like(total_pred, total_truth),
        matched_pred=total(best > 0),
        total_pred=total_pred,
        oriented_truth=total(oriented),
        oriented_pred=total(best > 2),
        judged_truth=xp.full_like(total_pred, known.sum()),
        judged_matched_truth=total(judged),
        judged_matched_pred=total(best > 1),
    )
    return xp.stack(counts)


def _highest(values: Array, indices: Array, size: int) -> Array:
    """Returns [T, size]: the highest of each row's `values` [T, N] at each of its `indices`."""
    best = values.__array_namespace__().zeros(len(values) * size, values.dtype)
    flat = (indices + np.arange(len(values))[:, None] * size).ravel()
    if isinstance(best, np.ndarray):
        np.maximum.at(best, flat, values.ravel())
    else:
        best = best.at[flat].max(values.ravel())
    return best.reshape(-1, size)
