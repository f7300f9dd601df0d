"""Random forests on binned features, grown and evaluated as plain arrays.

Cross-validating every feature set takes about a hundred forests, and histogram splits grow them
many times faster than scikit-learn's exact ones. Targets are class probabilities, for which
least squares is the Gini criterion.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from doob_jax.compilation import compiled
from doob_jax.errors import UserError

BINS = 128
_LEAF = -1
_OUT_OF_BAG_ROWS = 400  # for each tree, when measuring importance


@dataclasses.dataclass(frozen=True)
class Growth:
    """How a forest is grown. The first three defaults are the paper's."""

    trees: int = 105
    features: int = 11  # tried at each node
    depth: int = 35
    min_leaf: int = 8  # rows
    max_rows: int = 30_000  # drawn, with replacement, for each tree
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if value < (least := int(name != "seed")):
                raise UserError(f"a forest's {name} must be at least {least}, not {value}")


class Forest(NamedTuple):
    """The nodes of all trees. A row goes to node `child + (bins[feature] > threshold)`."""

    roots: np.ndarray  # int32 [trees]
    features: np.ndarray  # int16 [nodes], −1 at a leaf
    thresholds: np.ndarray  # uint8 [nodes]
    children: np.ndarray  # int32 [nodes]; at a leaf, its row in `leaves`
    leaves: np.ndarray  # uint8 [leaves, K], probabilities times 255

    def __call__(self, bins: np.ndarray) -> np.ndarray:
        """Returns the probabilities [N, K] of binned rows [N, F]."""
        return _predict(np.ascontiguousarray(bins), *self)

    def is_sound(self, features: int, outputs: int) -> bool:
        """Returns whether every walk from a root stays inside the arrays and ends at a leaf."""
        nodes = self.features.size
        kinds = [(array.dtype.name, array.ndim) for array in self]
        if kinds != [("int32", 1), ("int16", 1), ("uint8", 1), ("int32", 1), ("uint8", 2)]:
            return False
        if not (self.roots.size and nodes == len(self.thresholds) == len(self.children)):
            return False
        leaf = self.features == _LEAF
        lowest = np.where(leaf, 0, np.arange(nodes) + 1)
        highest = np.where(leaf, len(self.leaves) - 1, nodes - 2)
        return bool(
            self.leaves.shape[1] == outputs
            and np.all((self.roots >= 0) & (self.roots < nodes))
            and np.all((self.features >= _LEAF) & (self.features < features))
            and np.all((lowest <= self.children) & (self.children <= highest))
        )


def bin_edges(rows: np.ndarray) -> np.ndarray:
    """Returns each column's quantiles, float32 [F, BINS − 1]."""
    ordered = np.sort(rows[:: max(len(rows) // 20_000, 1)], axis=0)
    return np.ascontiguousarray(ordered[np.arange(1, BINS) * len(ordered) // BINS].T, np.float32)


def to_bins(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Returns how many of its column's edges each value exceeds, uint8 [N, F]."""
    return _to_bins(np.ascontiguousarray(rows, np.float32), edges)


def grow(bins: np.ndarray, targets: np.ndarray, weights: np.ndarray, growth: Growth) -> Forest:
    """Grows a forest on binned rows [N, F] with probabilities [N, K] and weights [N]."""
    moments = np.column_stack([weights, weights[:, None] * targets]).astype(np.float32)
    columns = np.ascontiguousarray(bins.T)
    limits = min(growth.features, bins.shape[1]), growth.depth, growth.min_leaf
    roots, trees, nodes, leaves = [], [], 0, 0
    for tree in range(growth.trees):
        bag, generator = _bag(len(bins), growth, tree)
        features, thresholds, children, values = _grow_tree(
            columns[:, bag].copy(), moments[bag], *limits, int(generator.integers(2**31))
        )
        children += np.where(features == _LEAF, leaves, nodes).astype(np.int32)
        roots.append(nodes)
        trees.append((features, thresholds, children, np.round(values * 255).astype(np.uint8)))
        nodes, leaves = nodes + len(features), leaves + len(values)
    return Forest(np.array(roots, np.int32), *map(np.concatenate, zip(*trees, strict=True)))


def importance(
    forest: Forest,
    bins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    growth: Growth,
    column_sets: list[list[int]],
) -> np.ndarray:
    """Returns how far the out-of-bag squared error rises when each set of columns is shuffled.

    The other arguments are those that `forest` was grown with.
    """
    errors, total = np.zeros(len(column_sets) + 1), 0.0
    for tree in range(growth.trees):
        bag, generator = _bag(len(bins), growth, tree)
        unseen = np.flatnonzero(np.bincount(bag, minlength=len(bins)) == 0)
        rows = generator.permutation(unseen)[:_OUT_OF_BAG_ROWS]
        trials = np.tile(bins[rows], (len(errors), 1, 1))
        for trial, columns in zip(trials[1:], column_sets, strict=True):
            trial[:, columns] = np.roll(trial[:, columns], 1, axis=0)
        single = forest._replace(roots=forest.roots[tree : tree + 1])
        predicted = single(np.concatenate(trials)).reshape(len(errors), *targets[rows].shape)
        errors += ((predicted - targets[rows]) ** 2).sum(axis=2) @ weights[rows]
        total += weights[rows].sum()
    return (errors[1:] - errors[0]) / (total or 1)


def _bag(rows: int, growth: Growth, tree: int) -> tuple[np.ndarray, np.random.Generator]:
    generator = np.random.default_rng([growth.seed, tree])
    return np.sort(generator.integers(rows, size=min(rows, growth.max_rows))), generator


@compiled
def _to_bins(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.empty(rows.shape, np.uint8)
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            below, step = 0, BINS // 2
            while step:
                below += step * (rows[row, column] > edges[column, below + step - 1])
                step //= 2
            bins[row, column] = below
    return bins


@compiled
def _predict(
    bins: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    sums = np.zeros((len(bins), leaves.shape[1]), np.float32)
    nodes = np.empty(len(bins), np.uint32)
    walking = np.empty(len(bins), np.uint32)
    for root in roots:
        # All rows step down together and without branches, so their memory loads overlap.
        for row in range(len(bins)):
            nodes[row], walking[row] = root, row
        count = len(bins) if features[root] != _LEAF else 0
        while count:
            left = np.uint32(0)
            for slot in range(count):
                walker = walking[slot]
                node = nodes[walker]
                turn = bins[walker, np.uint16(features[node])] > thresholds[node]
                node = np.uint32(children[node] + turn)
                nodes[walker], walking[left] = node, walker
                left = np.uint32(left + (features[node] != _LEAF))
            count = int(left)
        for row in range(len(bins)):
            for output in range(leaves.shape[1]):
                sums[row, output] += leaves[children[nodes[row]], output]
    return sums / np.float32(255 * len(roots))


@compiled(fastmath=True)
def _best_threshold(
    column: np.ndarray,
    rows: np.ndarray,
    moments: np.ndarray,
    total: np.ndarray,
    min_leaf: int,
    histogram: np.ndarray,
) -> tuple[float, int]:
    """Returns the best split's between-child sum of squares, and its threshold.

    `histogram` [BINS + 1, K + 2] is scratch space, zero before and after. Its last column counts
    rows, and its last row holds the sums left of the threshold.
    """
    width = len(total)
    lowest, highest = BINS, 0
    for row in rows:
        value = column[row]
        lowest, highest = min(lowest, value), max(highest, value)
        histogram[value, width] += 1
        histogram[value, 0] += moments[row, 0]
        histogram[value, 1] += moments[row, 1]
        for moment in range(2, width):
            histogram[value, moment] += moments[row, moment]
    best, threshold = 0.0, 0
    for value in range(lowest, highest + 1):
        if histogram[value, width] == 0:
            continue
        for moment in range(width + 1):
            histogram[BINS, moment] += histogram[value, moment]
            histogram[value, moment] = 0
        if min_leaf <= histogram[BINS, width] <= len(rows) - min_leaf:
            weight, spread = histogram[BINS, 0], 0.0
            for moment in range(1, width):
                spread += (histogram[BINS, moment] * total[0] - total[moment] * weight) ** 2
            gain = spread / (weight * (total[0] - weight) * total[0])
            if gain > best:
                best, threshold = gain, value
    for moment in range(width + 1):
        histogram[BINS, moment] = 0
    return best, threshold


@compiled
def _grow_tree(
    columns: np.ndarray, moments: np.ndarray, tries: int, depth: int, min_leaf: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Grows one tree on `columns` [F, N] and `moments` [N, 1 + K]: weight, weighted targets."""
    np.random.seed(seed)
    count, width = moments.shape
    capacity = 2 * (count // min_leaf) + 1
    features = np.full(capacity, _LEAF, np.int16)
    thresholds = np.zeros(capacity, np.uint8)
    children = np.zeros(capacity, np.int32)
    leaves = np.zeros((capacity, width - 1))
    order, spare = np.arange(count, dtype=np.uint32), np.empty(count, np.uint32)
    candidates = np.arange(len(columns))
    histogram, total = np.zeros((BINS + 1, width + 1)), np.zeros(width)
    node_count, leaf_count = 1, 0
    stack = [(0, 0, count, 0)]
    while stack:
        node, start, stop, level = stack.pop()
        rows = order[start:stop]
        total[:] = 0
        for row in rows:
            for moment in range(width):
                total[moment] += moments[row, moment]
        best = 1e-7 * total[0]  # smaller gains are rounding error
        if level < depth and len(rows) >= 2 * min_leaf and total[1:].max() > 0:
            for attempt in range(tries):
                pick = np.random.randint(attempt, len(candidates))
                feature = candidates[pick]
                candidates[pick], candidates[attempt] = candidates[attempt], feature
                gain, threshold = _best_threshold(
                    columns[feature], rows, moments, total, min_leaf, histogram
                )
                if gain > best:
                    best, features[node], thresholds[node] = gain, feature, threshold
        if features[node] == _LEAF:
            leaves[leaf_count] = total[1:] / total[0]
            children[node] = leaf_count
            leaf_count += 1
            continue
        low = high = 0
        for row in rows:
            above = columns[features[node], row] > thresholds[node]
            rows[low], spare[high] = row, row
            low, high = low + (not above), high + above
        for slot in range(high):
            rows[low + slot] = spare[slot]
        children[node] = node_count
        stack.append((node_count, start, start + low, level + 1))
        stack.append((node_count + 1, start + low, stop, level + 1))
        node_count += 2
    nodes = slice(node_count)
    return features[nodes], thresholds[nodes], children[nodes], leaves[:leaf_count]
