"""The host matcher: one exact pass over all thresholds, on one CPU core."""

import functools
from typing import NamedTuple

import numpy as np

from doob_jax.compilation import compiled
from doob_jax.evaluation.matching import bits
from doob_jax.evaluation.matching.assignment import assign
from doob_jax.evaluation.matching.counts import count
from doob_jax.evaluation.matching.graph import link, renumber
from doob_jax.evaluation.matching.problem import Problem

_BLOCK = 1 << 16  # pairs that are counted at once, so that they stay in the processor's cache
_removable = compiled(bits.removable)


class Pairs(NamedTuple):
    """An image's matchings at T thresholds."""

    pixels: np.ndarray  # [P], those that any threshold keeps, after one that stands for none
    total_pred: np.ndarray  # [T], how many each threshold keeps
    partners: np.ndarray  # int32 [T, N], each true pixel's index into `pixels`; 0 if unpaired


def pair_up(problem: Problem, levels: np.ndarray, thin: bool) -> Pairs:
    """Thresholds at rising float32 `levels` [T], thins if asked, and matches each annotation."""
    pixels = np.append(0, np.flatnonzero(problem.strength >= levels[0]))
    kept = bits.threshold(problem.strength[pixels], levels)
    if thin:
        _thin(kept, pixels, problem)
        left = np.append(0, np.flatnonzero(kept.any(axis=0)))
        pixels, kept = pixels[left], np.take(kept, left, axis=1)
    match_one = functools.partial(assign, problem, kept=kept, thresholds=len(levels))
    partners = list(map(match_one, link(problem, pixels)))  # so that one graph is held at a time
    return Pairs(pixels, bits.totals(kept, len(levels)), np.concatenate(partners, axis=1))


def match(problem: Problem, levels: np.ndarray, thin: bool) -> np.ndarray:
    """Returns an image's counts [9, T]."""
    pixels, total_pred, partners = pair_up(problem, levels, thin)
    ever_paired, rank = renumber(partners, len(pixels))
    theta, truths = problem.theta_at(pixels[ever_paired]), partners.shape[1]
    rows = max(_BLOCK // (truths + 1), 1)
    blocks = [slice(first, first + rows) for first in range(0, len(levels), rows)]
    return np.hstack(
        [
            count(rank[partners[block]], total_pred[block], theta, truths, problem.truth_theta)
            for block in blocks
        ]
    )


def _thin(kept: np.ndarray, pixels: np.ndarray, problem: Problem) -> None:
    """Thins every threshold's pixels, in place."""
    rings = np.array([bits.ring(problem.stride, half) for half in range(2)])
    size = len(problem.strength)
    for word in kept:
        grid = np.zeros(size, np.uint32)
        grid[pixels] = word
        queue, changed = np.empty((2, len(pixels)), np.int64)
        _thin_word(grid, rings, queue, changed, np.empty_like(word), np.zeros(size, np.uint8))
        word[:] = grid[pixels]


@compiled
def _thin_word(
    grid: np.ndarray,
    rings: np.ndarray,
    queue: np.ndarray,
    changed: np.ndarray,
    removed: np.ndarray,
    due: np.ndarray,
) -> None:
    """Thins 32 thresholds at once. After a neighbour changes, a pixel is due two more looks."""
    queued, half = 0, 0
    for pixel in range(len(grid)):
        if grid[pixel]:
            queue[queued], due[pixel] = pixel, 2
            queued += 1
    while queued:
        r, waiting, changes = rings[half], 0, 0
        for i in range(queued):
            p = queue[i]
            removed[changes] = grid[p] & _removable(
                grid[p + r[0]], grid[p + r[1]], grid[p + r[2]], grid[p + r[3]],
                grid[p + r[4]], grid[p + r[5]], grid[p + r[6]], grid[p + r[7]],
            )  # fmt: skip
            changed[changes], queue[waiting] = p, p
            due[p] -= 1
            changes += removed[changes] != 0
            waiting += due[p] != 0
        for i in range(changes):
            grid[changed[i]] ^= removed[i]
        for i in range(changes):
            for offset in r:
                p = changed[i] + offset
                if grid[p]:
                    if not due[p]:
                        queue[waiting] = p
                        waiting += 1
                    due[p] = 2
        queued, half = waiting, 1 - half
