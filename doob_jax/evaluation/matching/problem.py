"""One image's matching problem, in the form that both matchers take.

Maps are padded with a margin and flattened, so that a pixel is one index, its neighbours are that
index plus fixed offsets, and no offset leaves the map or wraps round a row.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.errors import UserError

UNIT = 100  # costs are whole hundredths of a pixel
UNPAIRED = 100  # an unpaired pixel costs as much as this many tolerances
MAX_RADIUS = 140  # pixels, so that 16 bits number the offsets
MAX_CANDIDATES = 20_000_000_000  # an annotation's pixels × the pixels within tolerance of each
MAX_PAIRS = 400_000_000  # those of them that are predicted


class Problem(NamedTuple):
    """L is the length of a flat map, K the pixels within tolerance, N all annotations' pixels."""

    strength: np.ndarray  # float32 [L]
    theta: np.ndarray | None  # float32 [L], predicted; None if there is none to score
    stride: int  # the length of a padded row
    margin: int
    offsets: np.ndarray  # int32 [K], nearest first
    costs: np.ndarray  # int32 [K]
    reward: int  # what a pair saves, before its cost, over leaving both pixels unpaired
    truths: list[np.ndarray]  # int32 pixels of each annotation
    truth_theta: np.ndarray  # float32 [N]; NaN where unknown

    def theta_at(self, pixels: np.ndarray) -> np.ndarray:
        """Returns the predicted orientations of `pixels`, or zeros if there are none."""
        return np.zeros(len(pixels), np.float32) if self.theta is None else self.theta[pixels]

    def to_image(self, flat: np.ndarray) -> np.ndarray:
        """Returns a flat map [L] as an image [H, W]."""
        inside = slice(self.margin, -self.margin)
        return flat.reshape(-1, self.stride)[inside, inside]


def reach(annotations: Sequence[Annotation], tolerance: float) -> tuple[float, float]:
    """Returns the tolerance in pixels, and the most pairs that any annotation could have."""
    radius = tolerance * math.hypot(*annotations[0].boundary.shape)
    most = max(np.count_nonzero(annotation.boundary) for annotation in annotations)
    return radius, most * math.pi * radius**2


def bytes_needed(pixels: int, pairs: float, truths: int, thresholds: int) -> int:
    """Returns the most memory that reading and matching one image takes."""
    return int(pixels * (50 + thresholds / 2) + 4 * min(pairs, MAX_PAIRS) + 8 * thresholds * truths)


def pose(
    strength: np.ndarray,
    theta: np.ndarray | None,
    annotations: Sequence[Annotation],
    tolerance: float,
) -> Problem:
    """Lays out maps [H, W] and their truth. `tolerance` is a share of the diagonal."""
    radius, candidates = reach(annotations, tolerance)
    if radius > MAX_RADIUS or candidates > MAX_CANDIDATES:
        raise UserError(
            f"this truth and a tolerance of {radius:.0f} pixels are past the limits, "
            f"{MAX_RADIUS} pixels and {MAX_CANDIDATES:,} pixels within reach; "
            "use smaller images or a smaller tolerance"
        )
    ignored = [each.ignore for each in annotations if each.ignore is not None]
    if len(ignored) == len(annotations):  # what any annotator judged is scored
        strength = np.where(np.all(ignored, axis=0), 0, strength)
    margin = max(int(radius), 1)
    stride = strength.shape[1] + 2 * margin
    y, x = np.mgrid[-margin : margin + 1, -margin : margin + 1].reshape(2, -1)
    distance = np.hypot(x, y)
    near = np.argsort(distance, kind="stable")[: np.count_nonzero(distance <= radius)]

    def flatten(image: np.ndarray) -> np.ndarray:
        return np.pad(image, margin).ravel()

    truths = [np.flatnonzero(flatten(each.boundary)).astype(np.int32) for each in annotations]
    truth_theta = [
        np.full(len(pixels), np.nan) if each.theta is None else each.theta[each.boundary]
        for each, pixels in zip(annotations, truths, strict=True)
    ]
    return Problem(
        strength=flatten(strength),
        theta=None if theta is None else flatten(theta),
        stride=stride,
        margin=margin,
        offsets=(y * stride + x)[near].astype(np.int32),
        costs=np.rint(UNIT * distance[near]).astype(np.int32),
        reward=2 * math.ceil(UNPAIRED * UNIT * radius),
        truths=truths,
        truth_theta=np.concatenate(truth_theta, dtype=np.float32),
    )
