"""Which predicted pixels lie within tolerance of which true ones, for both matchers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from doob_jax.compilation import compiled
from doob_jax.errors import UserError
from doob_jax.evaluation.matching.problem import MAX_PAIRS, Problem


class Graph(NamedTuple):
    """One annotation's possible pairs.

    The nodes are its true pixels, then the predicted pixels within reach, nearest first. Node n
    has the edges `start[n]` to `start[n + 1]`, shortest first. An edge is stored as its step
    alone, since there may be hundreds of millions: it leads to `node_at[origin[n] ± offset]`,
    with + from a true node and − from a predicted one.
    """

    truths: int
    column: np.ndarray  # int32 [nodes], a predicted node's place in the list of predicted pixels
    start: np.ndarray  # int64 [nodes + 1]
    step: np.ndarray  # uint16 [edges], the problem's offset that leads from truth to prediction
    origin: np.ndarray  # int32 [nodes]
    node_at: np.ndarray  # int32 [2 × L], a flat map of the true nodes and then one of the others


def link(problem: Problem, pixels: np.ndarray) -> Iterator[Graph]:
    """Yields each annotation's graph with the predicted `pixels`, whose first stands for none."""
    index = np.zeros(len(problem.strength), np.int32)
    index[pixels] = np.arange(len(pixels))
    for truth in problem.truths:
        _check_pairs(problem, truth, pixels)
        yield _graph(problem, truth, pixels, index)


def _graph(problem: Problem, truth: np.ndarray, pixels: np.ndarray, index: np.ndarray) -> Graph:
    node_of = np.zeros(len(pixels), np.int32)
    column, degree = np.zeros((2, len(truth) + len(pixels)), np.int32)
    nodes = _number_nodes(truth, problem.offsets, index, node_of, column, degree)
    start = np.append(0, np.cumsum(degree[:nodes]))
    step = np.empty(start[-1], np.uint16)
    _write_edges(truth, problem.offsets, index, node_of, start.copy(), step)
    near, size = pixels[column[len(truth) : nodes]], len(index)
    node_at = np.zeros(2 * size, np.int32)
    node_at[np.concatenate([truth, near + size])] = np.arange(nodes)
    origin = np.concatenate([truth + size, near], dtype=np.int32)
    return Graph(len(truth), column[:nodes], start, step, origin, node_at)


def _check_pairs(problem: Problem, truth: np.ndarray, pixels: np.ndarray) -> None:
    """Refuses too many pairs, which it counts by rows of offsets before any is stored."""
    if len(truth) * len(problem.offsets) <= MAX_PAIRS:
        return
    offsets = np.sort(problem.offsets)
    rows = np.split(offsets, np.flatnonzero(np.diff(offsets) > 1) + 1)
    spans = (np.searchsorted(pixels[1:], [truth + row[0], truth + row[-1] + 1]) for row in rows)
    if (pairs := sum(int((stop - first).sum()) for first, stop in spans)) > MAX_PAIRS:
        raise UserError(
            f"{pairs:,} pairs of a true and a predicted pixel are within the tolerance, past the "
            f"limit of {MAX_PAIRS:,}; use thinner maps, smaller images or a smaller tolerance"
        )


def renumber(columns: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns which of `size` columns are 0 or among `columns`, and each one's rank among those."""
    used = np.zeros(size, bool)
    used[0] = used[columns] = True
    return used, used.cumsum(dtype=np.int32) - 1


@compiled
def _number_nodes(
    truth: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
    node_of: np.ndarray,
    column: np.ndarray,
    degree: np.ndarray,
) -> int:
    nodes = len(truth)
    for offset in offsets:
        for true in range(len(truth)):
            found = index[truth[true] + offset]
            if found:
                if not node_of[found]:
                    node_of[found], column[nodes] = nodes, found
                    nodes += 1
                degree[true] += 1
                degree[node_of[found]] += 1
    return nodes


@compiled
def _write_edges(
    truth: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
    node_of: np.ndarray,
    cursor: np.ndarray,
    step: np.ndarray,
) -> None:
    for k in range(len(offsets)):
        for true in range(len(truth)):
            found = index[truth[true] + offsets[k]]
            if found:
                pred = node_of[found]
                step[cursor[true]] = step[cursor[pred]] = k
                cursor[true] += 1
                cursor[pred] += 1
