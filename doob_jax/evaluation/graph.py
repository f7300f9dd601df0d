"""Which predicted pixels lie within tolerance of which true ones, for both matchers."""

from typing import NamedTuple

import numba
import numpy as np

from doob_jax.evaluation.problem import Problem

kernel = numba.njit(cache=True, nogil=True)


class Graph(NamedTuple):
    """One annotation's possible pairs.

    The nodes are its true pixels, then the predicted pixels within reach, nearest first. Node n
    has the edges `start[n]` to `start[n + 1]`, shortest first.
    """

    truths: int
    column: np.ndarray  # int32 [nodes], a predicted node's place in the list of predicted pixels
    start: np.ndarray  # int64 [nodes + 1]
    target: np.ndarray  # int32 [edges]
    step: (
        np.ndarray
    )  # uint16 [edges], which of the problem's offsets leads from truth to prediction


def link(problem: Problem, pixels: np.ndarray) -> list[Graph]:
    """Returns each annotation's graph with the predicted `pixels`, whose first stands for none."""
    index = np.zeros(len(problem.strength), np.int32)
    index[pixels] = np.arange(len(pixels))
    graphs = []
    for truth in problem.truths:
        node_of = np.zeros(len(pixels), np.int32)
        column, degree = np.zeros((2, len(truth) + len(pixels)), np.int32)
        nodes = _number_nodes(truth, problem.offsets, index, node_of, column, degree)
        start = np.append(0, np.cumsum(degree[:nodes]))
        target, step = np.empty(start[-1], np.int32), np.empty(start[-1], np.uint16)
        _write_edges(truth, problem.offsets, index, node_of, start.copy(), target, step)
        graphs.append(Graph(len(truth), column[:nodes], start, target, step))
    return graphs


def renumber(columns: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns which of `size` columns are 0 or among `columns`, and each one's rank among those."""
    used = np.zeros(size, bool)
    used[0] = used[columns] = True
    return used, used.cumsum(dtype=np.int32) - 1


@kernel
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


@kernel
def _write_edges(
    truth: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
    node_of: np.ndarray,
    cursor: np.ndarray,
    target: np.ndarray,
    step: np.ndarray,
) -> None:
    for k in range(len(offsets)):
        for true in range(len(truth)):
            found = index[truth[true] + offsets[k]]
            if found:
                pred = node_of[found]
                target[cursor[true]], step[cursor[true]] = pred, k
                target[cursor[pred]], step[cursor[pred]] = true, k
                cursor[true] += 1
                cursor[pred] += 1
