"""Runs a network over an image in overlapping tiles of one shape, and joins them with no seam."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from doob_jax import orientation
from doob_jax.inference.canvas import choose_canvas

_OVERLAP = 0.15  # at least, as a share of a tile's shorter side


def in_tiles(
    run: Callable[[np.ndarray], Sequence[np.ndarray]], image: np.ndarray, area: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the probabilities [H, W] and arrows [H, W, 2] that `run` finds in RGB [H, W, 3]."""
    height, width = image.shape[:2]
    tall, wide = choose_canvas(*((3, 2) if height > width else (2, 3)), area).padded
    short = ((0, max(tall - height, 0)), (0, max(wide - width, 0)), (0, 0))
    image = np.pad(image, short, "symmetric")
    overlap = round(_OVERLAP * min(tall, wide))
    joined = np.zeros(image.shape, np.float32)
    rows, columns = _spans(image.shape[0], tall, overlap), _spans(image.shape[1], wide, overlap)
    for (row, down), (column, across) in itertools.product(rows, columns):
        boundary, predicted = run(image[row, column])
        found = np.dstack([boundary, orientation.as_arrows(predicted)])
        joined[row, column] += found * np.outer(down, across)[..., None]
    return joined[:height, :width, 0].clip(0, 1), joined[:height, :width, 1:]


def _spans(length: int, tile: int, overlap: int) -> list[tuple[slice, np.ndarray]]:
    """Returns evenly spaced tiles along an axis, each with weights. At any pixel they sum to 1."""
    count = max(math.ceil((length - overlap) / (tile - overlap)), 1)
    starts = np.linspace(0, length - tile, count).round().astype(int)
    spans = [slice(start, start + tile) for start in starts]
    # Near its edge a tile lacks context, so it counts for almost nothing there.
    rise = np.arange(0.5, tile, dtype=np.float32)
    weights, total = np.minimum(rise, rise[::-1]) ** 2, np.zeros(length, np.float32)
    for span in spans:
        total[span] += weights
    return [(span, weights / total[span]) for span in spans]
