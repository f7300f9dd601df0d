"""Refusing inputs that would give a plausible wrong score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from doob_jax.data.annotations import Annotation, make_annotation
from doob_jax.errors import UserError
from doob_jax.evaluation.angles import Convention
from doob_jax.orientation import agree

ROUNDING = 1e-3  # how far resizing or half precision may take a probability outside 0 to 1
THICK = 0.5  # the share of true pixels in 2×2 blocks that marks thick lines; BSDS reaches 0.24
MAX_RADIANS = 4 * math.pi  # a regressed angle may overshoot ±π, but not by whole turns


def as_map(values: Any, what: str) -> np.ndarray:
    """Returns an array [H, W], without any batch or channel axes of length 1."""
    if hasattr(values, "detach"):  # a PyTorch tensor, on any device
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    array = np.asarray(values)
    if array.ndim > 2:
        array = array.squeeze()
    if array.ndim != 2 or not array.size or not np.can_cast(array.dtype, np.longdouble):
        raise UserError(
            f"the {what} must be one height × width map of numbers, "
            f"not {array.dtype} of shape {tuple(np.shape(values))}"
        )
    return array


def as_probability(values: Any) -> np.ndarray:
    """Returns a boundary map as float32 from 0 to 1.

    8- and 16-bit integers span their range, except in a mask of zeros and ones.
    """
    array = as_map(values, "boundary map")
    if array.dtype.kind == "u" and array.itemsize <= 2 and array.max() > 1:
        return (array / np.iinfo(array.dtype).max).astype(np.float32)
    array = array.astype(np.float32, copy=False)
    low, high = array.min(), array.max()
    if not np.isfinite([low, high]).all():
        raise UserError("the boundary map holds NaN or infinity")
    span = f"the boundary map runs from {low:.4g} to {high:.4g}, not 0 to 1"
    if low < -ROUNDING:
        raise UserError(f"{span}; if these are logits, apply a sigmoid")
    if high > 1 + ROUNDING:
        raise UserError(f"{span}; for 0 to 255 pass --full-scale 255, and give logits a sigmoid")
    return array


def as_orientation(values: Any, shape: tuple[int, ...], stated: Convention | None) -> np.ndarray:
    """Returns a predicted orientation map as float32 θ, from the `stated` convention if any."""
    theta = _sized(as_map(values, "orientation map"), shape, "orientation map").astype(np.float32)
    if not np.isfinite(theta).all():
        raise UserError("the orientation map holds NaN or infinity")
    if stated:
        return stated.to_left_rule(theta)
    size = np.abs(theta)
    if 90 <= size.max() <= 360 and 4 * np.count_nonzero(size > MAX_RADIANS) > np.count_nonzero(
        size
    ):
        raise UserError(
            f"the orientations reach {size.max():.4g}; pass --angles degrees or --angles bytes, "
            "or --angles radians for an untrained model's"
        )
    return theta


def as_annotations(truth: Any, shape: tuple[int, ...], thin: bool) -> list[Annotation]:
    """Returns the truth as annotations: from one or a list, each an `Annotation` or a map.

    Thick lines are thinned with `thin`, and else refused.
    """
    if type(truth) is tuple and not any(isinstance(each, Annotation) for each in truth):
        raise UserError(
            "a tuple of maps is ambiguous; give Annotation(boundary, theta), or a list of maps"
        )
    several = isinstance(truth, Sequence) and not isinstance(truth, Annotation)
    annotations = []
    for each in truth if several else [truth]:
        marks, theta = each if isinstance(each, Annotation) else (each, None)
        marks = _sized(as_map(marks, "truth"), shape, "truth")
        theta = None if theta is None else as_map(theta, "true orientation")
        if (ignore := getattr(each, "ignore", None)) is not None:
            ignore = as_map(ignore, "map of ignored regions")
        try:
            annotations.append(_with_thin_lines(make_annotation(marks, theta, ignore), thin))
        except UserError as error:
            raise UserError(f"in the truth: {error}") from None
    if not annotations:
        raise UserError("the truth holds no annotation")
    return annotations


def _with_thin_lines(annotation: Annotation, may_thin: bool) -> Annotation:
    """Two lines that lie side by side and run opposite ways, as round a wire, are not one."""
    mask, theta = annotation
    blocks = mask[1:, 1:] & mask[:-1, 1:] & mask[1:, :-1] & mask[:-1, :-1]
    if 4 * np.count_nonzero(blocks) <= (most := THICK * np.count_nonzero(mask)):
        return annotation
    y, x = np.nonzero(blocks)
    is_one_line = slice(None) if theta is None else agree(theta[y, x], theta[y + 1, x + 1])
    covered = np.zeros_like(mask)
    for down, across in np.ndindex(2, 2):
        covered[y[is_one_line] + down, x[is_one_line] + across] = True
    if np.count_nonzero(covered) <= most:
        return annotation
    if not may_thin:
        raise UserError(
            "its lines are thicker than a pixel, so no thin contour could match them all; use the "
            "thin originals, or pass --thin-truth to score against the lines' middles"
        )
    from skimage.morphology import thin

    return make_annotation(thin(mask), theta, annotation.ignore)


def _sized(array: np.ndarray, shape: tuple[int, ...], what: str) -> np.ndarray:
    if array.shape != shape:
        hint = "; one of them is transposed or rotated" if array.shape == shape[::-1] else ""
        raise UserError(
            f"the boundary map is {shape[1]}×{shape[0]} but the {what} is "
            f"{array.shape[1]}×{array.shape[0]}{hint}"
        )
    return array
