"""From an edgelet's features to its probability: the two forests, then the MRF."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doob_jax.video.stages import mrf
from doob_jax.video.stages.analysis import Analysis
from doob_jax.video.stages.features import Features
from doob_jax.video.stages.forest import Forest, to_bins
from doob_jax.video.stages.geometry import geometric_features


class GeometricClassifier(NamedTuple):
    """Gives regions their confidences in the five classes."""

    edges: np.ndarray  # of the descriptors' bins
    forest: Forest

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return self.forest(to_bins(descriptors, self.edges))


class EdgeletClassifier(NamedTuple):
    """The unary and pairwise forests on one set of features."""

    names: tuple[str, ...]
    edges: np.ndarray  # of those features' bins
    unary: Forest
    pairwise: Forest

    def __call__(
        self, features: Features, pairs: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the probability of each `wanted` edgelet, and that both of a pair are boundaries
        if either is wanted. The rest are not evaluated, and are 0."""
        bins = to_bins(as_rows(features, self.names), self.edges)
        unary, both = np.zeros(len(bins), np.float32), np.zeros(len(pairs), np.float32)
        linked = wanted[pairs].any(axis=1)
        unary[wanted] = self.unary(bins[wanted])[:, 0]
        both[linked] = self.pairwise(np.hstack(bins[pairs[linked].T]))[:, 0]
        return unary, both


def as_rows(features: Features, names: Sequence[str]) -> np.ndarray:
    """Returns the named features as float32 [E, F]."""
    return np.array([features[name] for name in names], np.float32).T


def all_features(analysis: Analysis, confidences: np.ndarray | None) -> Features:
    """Returns a frame's features, with the geometric ones if its regions have `confidences`."""
    if confidences is None:
        return analysis.features
    geometric = geometric_features(analysis.edgelets, analysis.descriptors, confidences)
    return analysis.features | {f"geometry/{name}": values for name, values in geometric.items()}


def infer(
    unary: np.ndarray, both: np.ndarray, pairs: np.ndarray, settled: np.ndarray, coupling: float
) -> np.ndarray:
    """Returns the MRF's probabilities. Edgelets with a `settled` probability, not NaN, bring that
    as their unary term, and only matter as the neighbours of others."""
    wanted = np.isnan(settled)
    linked = wanted[pairs].any(axis=1)
    unary = np.where(wanted, unary, settled)
    potentials = mrf.pair_potentials(both[linked], unary[pairs[linked]], coupling)
    return mrf.marginals(unary, pairs[linked], potentials)
