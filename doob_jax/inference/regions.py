"""Closed regions from a boundary map: a watershed, whose basins merge across weak borders."""

import heapq

import cv2
import numpy as np

from doob_jax.inference.borders import find_borders

_COLOUR = 0.12  # how high the photo's own edges stand, where the map leaves a gap
_WEAKEST = 0.12  # a border with a lower mean never stays
_SMALL = 0.0008  # a region's borders count for less while it covers less of the image than this
_SQUARE = np.ones((3, 3), np.uint8)


def find_regions(image: np.ndarray, boundary: np.ndarray, most: int) -> np.ndarray:
    """Returns int32 ids [H, W] from 0, of at most `most` connected regions."""
    from skimage.segmentation import watershed

    slopes = cv2.morphologyEx(cv2.GaussianBlur(image, (0, 0), 0.8), cv2.MORPH_GRADIENT, _SQUARE)
    contrast = cv2.cvtColor(slopes, cv2.COLOR_RGB2GRAY).astype(np.float32)
    relief = boundary + _COLOUR * contrast / (contrast + 40)
    smooth = cv2.GaussianBlur(relief, (0, 0), 0.8)
    is_pit = smooth == cv2.erode(smooth, _SQUARE)
    pits = cv2.connectedComponents(is_pit.view(np.uint8), connectivity=4)[1]
    basins = watershed(relief, pits) - 1
    return _merged(basins, relief, most)[basins]


def _merged(basins: np.ndarray, relief: np.ndarray, most: int) -> np.ndarray:
    """Returns each basin's region, once the borders of the lowest mean height are gone."""
    borders, areas = find_borders(basins), np.bincount(basins.ravel()).tolist()
    heights = borders.total(borders.sample(relief).max(1))
    neighbours: list[dict[int, list[float]]] = [{} for _ in areas]
    small, queue = _SMALL * basins.size, []

    def strength(one: int, other: int) -> float:
        height, length = neighbours[one][other]
        return height / length * min(areas[one] / small, areas[other] / small, 1) ** 0.5

    for (one, other), border in zip(
        borders.regions.tolist(), np.c_[heights, borders.total()].tolist(), strict=True
    ):
        neighbours[one][other] = neighbours[other][one] = border
        queue.append((strength(one, other), one, other))
    heapq.heapify(queue)
    merges: list[tuple[int, int]] = []
    while queue and (queue[0][0] < _WEAKEST or len(areas) - len(merges) > most):
        then, kept, gone = heapq.heappop(queue)
        if gone not in neighbours[kept]:
            continue
        if (now := strength(kept, gone)) > then:
            heapq.heappush(queue, (now, kept, gone))
            continue
        if len(neighbours[kept]) < len(neighbours[gone]):
            kept, gone = gone, kept
        areas[kept] += areas[gone]
        for other, (height, length) in neighbours[gone].items():
            del neighbours[other][gone]
            if other != kept:
                before = neighbours[kept].get(other, (0, 0))
                border = [before[0] + height, before[1] + length]
                neighbours[kept][other] = neighbours[other][kept] = border
                heapq.heappush(queue, (strength(kept, other), kept, other))
        neighbours[gone] = {}
        merges.append((gone, kept))
    roots = np.arange(len(areas))
    for gone, kept in reversed(merges):
        roots[gone] = roots[kept]
    return np.unique(roots, return_inverse=True)[1].astype(np.int32)


def enlarge(ids: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """Returns int32 `ids` from 1 at the size of a larger RGB photo, with borders on its edges."""
    if ids.shape == photo.shape[:2]:
        return ids
    values, size = ids.astype(np.float32), photo.shape[1::-1]
    inner = np.where(cv2.dilate(values, _SQUARE) == cv2.erode(values, _SQUARE), values, 0)
    seeds = np.where(cv2.dilate(inner, _SQUARE) == values, inner, values)  # thin parts stay whole
    flooded, blocky = (
        cv2.resize(each.astype(np.int32), size, interpolation=cv2.INTER_NEAREST_EXACT)
        for each in (seeds, ids)
    )
    cv2.watershed(photo, flooded)  # it leaves the frame, and a line along each border, unset
    y, x = np.nonzero(flooded <= 0)
    beside = np.maximum(flooded[y, x - (x > 0)], flooded[y - (y > 0), x])
    flooded[y, x] = np.where(beside > 0, beside, blocky[y, x])
    return flooded
