"""One order from weighted pairs, which overrules as little weight as it can.

That is the minimum feedback arc set. It is solved exactly unless the cycles are very many, and
then the strongest pairs win.
"""

import numpy as np

_ROUNDS, _MOST_CYCLES = 20, 600


def rank(weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns an order of N things in which few `weights[i, j]` have j before i.

    Where the weights leave a choice, it follows the order `start`.
    """
    weights = weights[np.ix_(start, start)]
    pairs = np.argwhere(weights > 0)
    costs = weights[weights > 0]
    is_before = np.eye(len(start), dtype=bool)
    for front, behind in pairs[np.lexsort((-costs, _overruled(pairs, costs, len(start))))].tolist():
        if not (is_before[behind, front] or is_before[front, behind]):
            is_before[is_before[:, front] & ~is_before[:, behind]] |= is_before[behind]
    waiting, ranked = is_before.sum(0), []
    for _ in start:  # the earliest that nothing else is left in front of
        ranked.append(chosen := np.argmax(waiting == 1))
        waiting -= is_before[chosen]
    return start[np.array(ranked, int)]


def _overruled(pairs: np.ndarray, costs: np.ndarray, count: int) -> np.ndarray:
    """Returns which pairs to give up, by an integer program that learns of cycles as they show."""
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import csr_array

    is_overruled, cycles = np.zeros(len(pairs), bool), set[tuple[int, ...]]()
    for _ in range(_ROUNDS):
        found = _cycles(pairs, np.flatnonzero(~is_overruled), count)
        if not found or len(cycles := cycles | found) > _MOST_CYCLES:
            break
        listed = sorted(cycles)
        used, columns = np.unique(np.concatenate(listed), return_inverse=True)
        rows = np.repeat(np.arange(len(listed)), [*map(len, listed)])
        broken = LinearConstraint(csr_array((np.ones(len(rows)), (rows, columns))), lb=1)
        solved = milp(
            costs[used],
            integrality=1,
            bounds=(0, 1),
            constraints=broken,
            options={"node_limit": 50},
        )
        if solved.x is not None:
            is_overruled[used] = solved.x > 0.5
    return is_overruled


def _cycles(pairs: np.ndarray, kept: np.ndarray, count: int) -> set[tuple[int, ...]]:
    """Returns a shortest cycle through each of the `kept` pairs that lies on one, as indices."""
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(kept)), tuple(pairs[kept].T.astype(np.int32))), (count, count))
    groups = csgraph.connected_components(graph, connection="strong")[1]
    looped = kept[groups[pairs[kept, 0]] == groups[pairs[kept, 1]]]
    indices = dict(zip(map(tuple, pairs[looped].tolist()), looped.tolist(), strict=True))
    trees, cycles = {}, set[tuple[int, ...]]()
    for (front, behind), index in indices.items():
        if behind not in trees:
            trees[behind] = csgraph.breadth_first_order(graph, behind)[1].tolist()
        cycle, at = [index], front
        while at != behind:
            cycle.append(indices[trees[behind][at], at])
            at = trees[behind][at]
        cycles.add(tuple(sorted(cycle)))
        if len(cycles) > _MOST_CYCLES:
            break
    return cycles
