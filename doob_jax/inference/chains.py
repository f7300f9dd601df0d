"""Linking the pixels of a thinned map into ordered chains."""

import itertools
from typing import NamedTuple

import numpy as np

from doob_jax.compilation import compiled

_HEADING_SPAN = 5  # a walk's heading is taken over this many steps
_SHARPEST_TURN = -0.4  # the cosine below which a step would double back
_SIDE_STEP_BONUS = 0.1  # settles a tie for the nearer pixel


class Chains(NamedTuple):
    """Chains of 8-connected pixels, end to end in one array."""

    points: np.ndarray  # [N, 2], (x, y); int32 as traced
    bounds: np.ndarray  # chain i is points[bounds[i] : bounds[i + 1]]

    def spans(self) -> list[slice]:
        """Returns where each chain lies in `points`."""
        return list(itertools.starmap(slice, itertools.pairwise(self.bounds.tolist())))

    def ends(self) -> np.ndarray:
        """Returns the index of each chain's first point and of its last, in turn."""
        return np.c_[self.bounds[:-1], self.bounds[1:] - 1].ravel()

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns, for each point, the indices of its chain's first and last."""
        sizes = np.diff(self.bounds)
        return self.bounds[:-1].repeat(sizes), self.bounds[1:].repeat(sizes) - 1

    def only(self, chosen: np.ndarray) -> "Chains":
        """Returns the chains for which `chosen` is true."""
        sizes = np.diff(self.bounds)
        return Chains(self.points[chosen.repeat(sizes)], np.r_[0, sizes[chosen].cumsum()])

    def directions(self, reach: int = 5, wraps: bool = True) -> np.ndarray:
        """Returns, for each point, the step (x, y) from `reach` points before to `reach` after.

        It is shorter near a chain's ends, `wraps` round a closed chain, and is zero on a chain of
        one or two points, which has no direction to speak of.
        """
        return _directions(self.points, self.bounds, reach, wraps)


def as_complex(points: np.ndarray) -> np.ndarray:
    """Returns (x, y) [N, 2] as x + iy. A product with (1, i) would leave BLAS's threads busy."""
    return np.ascontiguousarray(points, float).view(complex)[:, 0]


def trace(strength: np.ndarray, *, drop_doubles: bool = False) -> Chains:
    """Links the positive pixels of `strength` [H, W], strongest first, each into one chain.

    At a junction a chain goes on as straight and as strong as it can. With `drop_doubles`, pixels
    that lie alongside a finished chain are left out, so a line two pixels thick gives one chain.
    """
    free = np.zeros((strength.shape[0] + 2, strength.shape[1] + 2), np.float32)
    free[1:-1, 1:-1] = strength
    values = free.ravel()
    seeds = np.flatnonzero(values > 0)
    # Positive floats sort as their bits do; the position in the low half breaks ties repeatably.
    keys = seeds - (values[seeds].view(np.int32).astype(np.int64) << 32)
    return Chains(*_trace(free, np.sort(keys) & 0xFFFFFFFF, drop_doubles))


@compiled
def _trace(
    free: np.ndarray, seeds: np.ndarray, drop_doubles: bool
) -> tuple[np.ndarray, np.ndarray]:
    points = np.empty((len(seeds), 2), np.int32)
    bounds = np.zeros(len(seeds) + 1, np.int64)
    chains = end = 0
    for seed in seeds:
        y, x = seed // free.shape[1], seed % free.shape[1]
        if not free[y, x] > 0:
            continue
        start = end
        points[start, 0], points[start, 1], free[y, x] = x, y, 0
        end = _walk(free, points, start, start + 1)
        for offset in range((end - start) // 2):  # turn round, and walk on from the seed
            for axis in range(2):
                first, last = points[start + offset, axis], points[end - 1 - offset, axis]
                points[start + offset, axis], points[end - 1 - offset, axis] = last, first
        end = _walk(free, points, start, end)
        chains += 1
        bounds[chains] = end
        for index in range(start, end):
            x, y = points[index, 0], points[index, 1]
            if drop_doubles:
                free[y - 1, x] = free[y + 1, x] = free[y, x - 1] = free[y, x + 1] = 0
            points[index, 0], points[index, 1] = x - 1, y - 1  # without the frame of zeros
    return points[:end], bounds[: chains + 1]


@compiled
def _walk(free: np.ndarray, points: np.ndarray, start: int, end: int) -> int:
    """Extends the chain points[start:end] as far as it goes, and returns its new end."""
    while True:
        x, y = points[end - 1, 0], points[end - 1, 1]
        behind = max(start, end - 1 - _HEADING_SPAN)
        heading_x, heading_y = x - points[behind, 0], y - points[behind, 1]
        length = max((heading_x**2 + heading_y**2) ** 0.5, 1.0)
        best, best_x, best_y = 0.0, 0, 0
        for step_y in range(-1, 2):
            for step_x in range(-1, 2):
                strength = free[y + step_y, x + step_x]
                if not strength > 0:
                    continue
                is_diagonal = step_x != 0 and step_y != 0
                cosine = (step_x * heading_x + step_y * heading_y) / length
                cosine *= 0.5**0.5 if is_diagonal else 1.0
                score = (1 + cosine + (0.0 if is_diagonal else _SIDE_STEP_BONUS)) * strength**0.5
                if cosine > _SHARPEST_TURN and score > best:
                    best, best_x, best_y = score, x + step_x, y + step_y
        if best == 0:
            return end
        if best_x != x and best_y != y:  # take a staircase's corner too, or it would be left over
            corner_x, corner_y = (best_x, y) if free[y, best_x] > free[best_y, x] else (x, best_y)
            if free[corner_y, corner_x] > free[best_y, best_x] / 2:
                points[end, 0], points[end, 1], free[corner_y, corner_x] = corner_x, corner_y, 0
                end += 1
        points[end, 0], points[end, 1], free[best_y, best_x] = best_x, best_y, 0
        end += 1


@compiled
def _directions(points: np.ndarray, bounds: np.ndarray, reach: int, wraps: bool) -> np.ndarray:
    steps = np.zeros(points.shape, np.float32)
    for chain in range(len(bounds) - 1):
        start, count = bounds[chain], bounds[chain + 1] - bounds[chain]
        if count < 3:
            continue
        last = start + count - 1
        gap = max(abs(points[start, 0] - points[last, 0]), abs(points[start, 1] - points[last, 1]))
        is_closed = wraps and gap <= 1 and count > 4 * reach
        for index in range(count):
            before, after = max(index - reach, 0), min(index + reach, count - 1)
            if is_closed:
                before, after = (index - reach) % count, (index + reach) % count
            for axis in range(2):
                step = points[start + after, axis] - points[start + before, axis]
                steps[start + index, axis] = step
    return steps
