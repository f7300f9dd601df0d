"""Refusing inputs that would give a plausible wrong score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from doob_jax.data.annotations import Annotation, make_annotation
from doob_jax.errors import UserError

ROUNDING = 1e-3  # how far resizing or half precision may take a probability outside 0 to 1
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
        raise UserError(f"{span}; divide a scale of 0 to 255 by 255, or give logits a sigmoid")
    return array


def as_orientation(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a predicted orientation map as float32 radians."""
    theta = _sized(as_map(values, "orientation map"), shape, "orientation map").astype(np.float32)
    if not np.isfinite(theta).all():
        raise UserError("the orientation map holds NaN or infinity")
    size = np.abs(theta)
    if np.count_nonzero(size > MAX_RADIANS) > np.count_nonzero(size > 0) / 4:
        raise UserError(
            f"the orientations reach {size.max():.4g}; they must be radians, not degrees"
        )
    return theta


def as_annotations(truth: Any, shape: tuple[int, ...]) -> list[Annotation]:
    """Returns the truth as annotations: from one or a list, each an `Annotation` or a map."""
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
        try:
            annotations.append(make_annotation(marks, theta))
        except UserError as error:
            raise UserError(f"in the truth: {error}") from None
    if not annotations:
        raise UserError("the truth holds no annotation")
    return annotations


def _sized(array: np.ndarray, shape: tuple[int, ...], what: str) -> np.ndarray:
    if array.shape != shape:
        hint = "; one of them is transposed or rotated" if array.shape == shape[::-1] else ""
        raise UserError(
            f"the boundary map is {shape[1]}×{shape[0]} but the {what} is "
            f"{array.shape[1]}×{array.shape[0]}{hint}"
        )
    return array
