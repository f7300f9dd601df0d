"""Optimal one-to-one matching, kept up to date as predicted pixels come and go.

A pair gains the problem's reward less its cost, and each node of the graph has a price ≥ 0. The
matching is optimal while

- the prices at the two ends of every edge add up to at least its gain,
- those of a pair add up to exactly its gain, and
- unpaired nodes are priced at 0.

A pixel that arrives, or loses its partner, breaks only the last rule, at one node. One
shortest-path search from there mends it, and nearly always ends within a few steps.
"""

import numpy as np

from doob_jax.compilation import compiled
from doob_jax.evaluation.matching.bits import WORD
from doob_jax.evaluation.matching.graph import Graph
from doob_jax.evaluation.matching.problem import Problem

NONE = -1
ABSENT = 1 << 29  # the price of a pixel that the threshold does not keep: no search reaches it
FAR = 1 << 30


def assign(problem: Problem, graph: Graph, kept: np.ndarray, thresholds: int) -> np.ndarray:
    """Returns each true pixel's partner at each threshold, as a column of `kept` or 0: [T, N]."""
    partners = np.empty((thresholds, graph.truths), np.int32)
    gain = problem.reward - problem.costs
    _sweep(
        (graph.start, graph.step, gain, problem.offsets, graph.origin, graph.node_at),
        np.take(kept, graph.column, axis=1),
        graph.column,
        np.empty((5, len(graph.column)), np.int32),
        np.empty(2 * len(graph.column), np.int64),
        partners,
    )
    return partners


@compiled
def _sweep(
    graph: tuple,
    kept: np.ndarray,
    column: np.ndarray,
    state: np.ndarray,
    heap: np.ndarray,
    partners: np.ndarray,
) -> None:
    """Goes from the highest threshold to the lowest, and reads the matching off at each."""
    start, step, gain, offsets, origin, node_at = graph
    mate, price, distance = state[0], state[1], state[2]
    thresholds, truths = partners.shape
    for node in range(len(mate)):
        mate[node], price[node], distance[node] = NONE, 0 if node < truths else ABSENT, FAR

    for t in range(thresholds - 1, -1, -1):
        word, bit = kept[t // WORD], 1 << t % WORD
        for pred in range(truths, len(mate)):
            if price[pred] != ABSENT and not word[pred] & bit:
                if mate[pred] != NONE:
                    mate[mate[pred]] = NONE
                mate[pred], price[pred] = NONE, ABSENT
        for pred in range(truths, len(mate)):
            if price[pred] == ABSENT and word[pred] & bit:
                price[pred] = 0
                for edge in range(start[pred], start[pred + 1]):
                    if gain[step[edge]] <= price[pred]:  # and so are all later edges
                        break
                    true = node_at[origin[pred] - offsets[step[edge]]]
                    price[pred] = max(price[pred], gain[step[edge]] - price[true])
                if price[pred]:
                    _mend(pred, -1, graph, state, heap)
        for true in range(truths):
            if mate[true] == NONE and price[true]:
                _mend(true, 1, graph, state, heap)
        for true in range(truths):
            partners[t, true] = 0 if mate[true] == NONE else column[mate[true]]


@compiled
def _mend(root: int, side: int, graph: tuple, state: np.ndarray, heap: np.ndarray) -> None:
    """Pairs up `root`, or lowers its price to 0, along the cheapest alternating path.

    The path ends at an unpaired node on the far side, or at one on the root's side that gives up
    its partner. Distances are sums of slack: the prices of an edge less its gain. `side` is 1
    for a true root, and −1 for a predicted one.
    """
    start, step, gain, offsets, origin, node_at = graph
    mate, price, distance, parent, seen = state[0], state[1], state[2], state[3], state[4]
    best, end = FAR, NONE  # `end` is the path's last far-side node
    node, reached, queued, touched = root, 0, 0, 0
    while True:
        if reached + price[node] < best:
            best, end = reached + price[node], mate[node]
        for edge in range(start[node], start[node + 1]):
            length = reached + price[node] - gain[step[edge]]
            if length >= best:  # and so are all later edges
                break
            other = node_at[origin[node] + side * offsets[step[edge]]]
            length += price[other]
            if length < best and length < distance[other]:
                if distance[other] == FAR:
                    seen[touched] = other
                    touched += 1
                distance[other], parent[other] = length, node
                if mate[other] == NONE:
                    best, end = length, other
                else:
                    if queued == len(heap):
                        queued = _drop_outdated(heap, distance)
                    _push(heap, queued, length << 32 | other)
                    queued += 1
        node = NONE
        while node == NONE and queued and heap[0] >> 32 < best:
            reached, other = heap[0] >> 32, heap[0] & 0xFFFFFFFF
            queued -= 1
            _pop(heap, queued)
            if reached == distance[other]:  # or else a shorter way was found since
                node = mate[other]
        if node == NONE:
            break

    price[root] -= best
    for i in range(touched):
        other = seen[i]
        if distance[other] < best:
            price[other] += best - distance[other]
            price[mate[other]] -= best - distance[other]
        distance[other] = FAR
    if end != NONE and mate[end] != NONE:
        mate[mate[end]] = NONE
    while end != NONE:
        node = parent[end]
        mate[end] = node
        end, mate[node] = mate[node], end


@compiled
def _drop_outdated(heap: np.ndarray, distance: np.ndarray) -> int:
    """Keeps of a full heap only each node's shortest way, and returns how many are left."""
    size = 0
    for index in range(len(heap)):
        key = heap[index]
        if key >> 32 == distance[key & 0xFFFFFFFF]:
            _push(heap, size, key)
            size += 1
    return size


@compiled
def _push(heap: np.ndarray, size: int, key: int) -> None:
    while size and heap[(size - 1) >> 1] > key:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = key


@compiled
def _pop(heap: np.ndarray, size: int) -> None:
    """Drops the least key, which leaves `size` keys."""
    key, hole = heap[size], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = key
