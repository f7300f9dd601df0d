"""What lies in front of what: for an image's own regions, or for a user's masks."""

import itertools
import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.data.labels import regions as areas
from doob_jax.data.labels.instances import Cells
from doob_jax.data.labels.stacks import from_arrays
from doob_jax.data.orders import DepthOrder, Name, Pair
from doob_jax.datasets.scale import shrink
from doob_jax.errors import UserError
from doob_jax.inference import regions
from doob_jax.inference.borders import find_borders
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.ranking import rank

REGIONS = 150
_MOST = 2000
_AREA = 1_000_000  # pixels that the work is done in


class Layers(NamedTuple):
    """An image's regions, and their order. The first is the one in front."""

    ids: np.ndarray  # uint16 [H, W], from 1
    front_to_back: list[Name]
    pairs: list[Pair]
    heights: np.ndarray  # [regions], falling: how many occlusions each stands above the last


def check_count(count: int, what: str) -> None:
    """Refuses a count of regions or masks that cannot be ordered."""
    if not 1 <= count <= _MOST:
        raise UserError(f"from 1 to {_MOST:,} {what} can be ordered, not {count:,}")


def find_layers(image: np.ndarray, prediction: Prediction, most: int = REGIONS) -> Layers:
    """Divides an RGB image into at most `most` closed regions, and orders them."""
    check_count(most, "regions")
    boundary, theta = _reduced(prediction.boundary, prediction.orientation)
    found = regions.find_regions(shrink(image, _AREA), boundary, most)
    count = int(found.max()) + 1
    leads, lengths = _evidence(found, [{each} for each in range(count)], count, boundary, theta)
    order, confidences, heights = _settle(leads, lengths)
    numbers = np.argsort(order).astype(np.int32) + 1
    ids = regions.enlarge(numbers[found], image).astype(np.uint16)
    pairs = _pairs(confidences[np.ix_(order, order)], names := [*range(1, count + 1)])
    return Layers(ids, [*names], pairs, np.sort(heights)[::-1] - heights.min())


def order_masks(masks: Any, prediction: Prediction) -> DepthOrder:
    """Orders an id map [H, W], a stack [N, H, W] or a list of SAM's records, which may overlap."""
    cells, (boundary, theta, *_) = from_arrays(masks).cells(), prediction
    if cells.ids.shape != boundary.shape:
        raise UserError(f"masks are {list(cells.ids.shape)}, and the image {list(boundary.shape)}")
    return order_cells(cells, boundary, theta)


def order_cells(cells: Cells, boundary: np.ndarray, theta: np.ndarray) -> DepthOrder:
    """Orders masks by the boundaries [H, W] along which they meet."""
    if not cells.names:
        return DepthOrder([], [])
    check_count(len(cells.names), "masks")
    boundary, theta = _reduced(boundary, theta)
    ids = shrink(cells.ids, _AREA, cv2.INTER_NEAREST_EXACT)
    # Tools leave slivers between masks that touch.
    gaps = np.isin(ids, cells.blank)
    ids = areas.filled(ids, gaps & ~areas.wide_parts(gaps, areas.slack(ids.shape)))
    order, confidences, _ = _settle(
        *_evidence(ids, cells.members, len(cells.names), boundary, theta)
    )
    names = [cells.names[each] for each in order]
    return DepthOrder(names, _pairs(confidences[np.ix_(order, order)], names))


def _reduced(boundary: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return shrink(boundary, _AREA), shrink(theta, _AREA, cv2.INTER_NEAREST_EXACT)


def _evidence(
    ids: np.ndarray, members: list[set[int]], count: int, boundary: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [count, count]: how much boundary has i in front of j, and how long their border is.

    Both are in pixels of a 320×480 image. `members` are the masks that each id's pixels lie in.
    """
    borders, unit = find_borders(ids), math.sqrt(ids.size / (320 * 480))
    reach = 2 * round(1.5 * max(unit, 1)) + 1  # a mask's outline is seldom exact
    strength = borders.sample(cv2.dilate(boundary, np.ones((reach, reach), np.uint8))).max(1)
    x, y = (each.mean(1) for each in orientation.normal(borders.sample(theta)))
    toward = x * borders.steps[:, 0] + y * borders.steps[:, 1]
    sums = np.c_[borders.total(strength * toward), borders.total()] / unit
    leads, lengths = np.zeros((2, count, count))
    for (one, other), (lead, length) in zip(borders.regions.tolist(), sums.tolist(), strict=True):
        both = members[one] & members[other]
        for i, j in itertools.product(members[one], members[other]):
            if not (i in both and j in both):  # one of the two ends here
                leads[i, j] += lead
                lengths[i, j] += length
    return leads - leads.T, lengths + lengths.T


def _settle(leads: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the order, the confidence [N, N] that i is in front of j, and heights that fit those.

    The confidence is NaN for two that do not touch, and negative if j is in front.
    """
    confidences = np.tanh(leads / (lengths + 4) ** 0.8).round(3)
    stiffness = np.sqrt(lengths)
    laplacian = np.diag(stiffness.sum(1) + 1e-3) - stiffness
    heights = np.linalg.solve(laplacian, (stiffness * confidences).sum(1))
    order = rank(confidences.clip(0), np.argsort(-heights, kind="stable"))
    return order, np.where(lengths > 0, confidences, np.nan), heights


def _pairs(confidences: np.ndarray, names: list[Name] | list[int]) -> list[Pair]:
    """Lists the pairs that touch, the surest first. `confidences` are in front-to-back order."""
    pairs = [
        Pair(names[i], names[j], abs(value)) if value >= 0 else Pair(names[j], names[i], -value)
        for i, j in np.argwhere(np.triu(~np.isnan(confidences))).tolist()
        for value in [float(confidences[i, j])]
    ]
    return sorted(pairs, key=lambda pair: -pair.confidence)
