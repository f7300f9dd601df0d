"""Forests, belief propagation, temporal smoothing and scoring."""

import itertools

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from doob_jax.video.experiment.scoring import FrameScorer
from doob_jax.video.experiment.truth import make_truth
from doob_jax.video.stages import forest, mrf
from doob_jax.video.stages.classifier import infer
from doob_jax.video.stages.flow import Link
from doob_jax.video.stages.smoothing import smooth


def brute_force(unary, pairs, potentials):
    states = np.array(list(itertools.product((0, 1), repeat=len(unary))))
    weights = np.where(states, unary, 1 - unary).prod(axis=1)
    for (first, second), table in zip(pairs, potentials, strict=True):
        weights *= np.exp(table[states[:, first], states[:, second]])
    return weights @ states / weights.sum()


@pytest.mark.parametrize("seed", range(20))
def test_belief_propagation_is_exact_on_trees(seed):
    generator = np.random.default_rng(seed)
    nodes = generator.integers(2, 11)
    pairs = np.array([generator.permutation([n, generator.integers(n)]) for n in range(1, nodes)])
    field = generator.uniform(0.02, 0.98, nodes), pairs, generator.normal(size=(nodes - 1, 2, 2))
    assert mrf.marginals(*field) == pytest.approx(brute_force(*field), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_belief_propagation_is_close_on_loopy_graphs(seed):
    generator = np.random.default_rng(seed)
    pairs = generator.permutation(list(itertools.combinations(range(9), 2)))[:16]
    field = generator.uniform(0.02, 0.98, 9), pairs, generator.normal(0, 0.5, (16, 2, 2))
    assert mrf.marginals(*field) == pytest.approx(brute_force(*field), abs=0.02)


def test_pair_potentials_are_the_joint_table_over_the_unary_terms():
    unary = np.array([[0.5, 0.4]])
    potentials = mrf.pair_potentials(np.array([0.35]), unary, coupling=1)
    joint = np.exp(potentials[0]) * np.outer([0.5, 0.5], [0.6, 0.4])
    assert joint == pytest.approx(np.array([[0.45, 0.05], [0.15, 0.35]]))
    assert mrf.pair_potentials(np.array([0.2]), unary, coupling=1) == pytest.approx(0)


def test_an_edgelet_follows_neighbours_that_the_pairwise_forest_ties_it_to():
    pairs = np.array([[0, 1], [1, 2]])

    def middle(ends, both):
        unary = np.array([ends, 0.5, ends])
        return infer(unary, np.full(2, both), pairs, np.full(3, np.nan), coupling=0.15)[1]

    assert middle(ends=0.95, both=0.1) < 0.48
    assert middle(ends=0.95, both=0.9) > 0.52


def problem(seed, rows=3000):
    generator = np.random.default_rng(seed)
    inputs = generator.normal(size=(rows, 12)).astype(np.float32)
    signal = inputs[:, 0] * inputs[:, 1] + inputs[:, 2] + generator.normal(0, 0.3, rows)
    return inputs, np.digitize(signal, [-0.5, 0.5])


def test_a_forest_is_as_accurate_as_scikit_learns_and_finds_what_matters():
    (inputs, labels), (unseen, answers) = problem(0), problem(1)
    growth, edges = forest.Growth(trees=40, features=4, min_leaf=4), forest.bin_edges(inputs)
    rows = forest.to_bins(inputs, edges), np.eye(3)[labels], np.ones(len(labels))
    grown = forest.grow(*rows, growth)
    ours = grown(forest.to_bins(unseen, edges))
    peer = RandomForestClassifier(40, max_features=4, min_samples_leaf=4, random_state=0)
    theirs = peer.fit(inputs, labels).predict_proba(unseen)
    errors = [np.mean((found - np.eye(3)[answers]) ** 2) for found in (ours, theirs)]
    assert errors[0] < 1.05 * errors[1]
    assert ours.sum(axis=1) == pytest.approx(1, abs=0.01)
    assert grown.is_sound(12, 3)
    rises = forest.importance(grown, *rows, growth, [[column] for column in range(12)])
    assert rises[:3].min() > 10 * np.abs(rises[3:]).max()
    assert all(map(np.array_equal, grown, forest.grow(*rows, growth)))


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_makes_scikit_learns_weighted_splits(seed):
    generator = np.random.default_rng(seed)
    bins = generator.integers(0, 8, (600, 5), np.uint8)
    targets, weights = generator.random((600, 1)), generator.uniform(0.1, 3, 600)
    growth = forest.Growth(trees=1, features=5, depth=3, min_leaf=20)
    bag, _ = forest._bag(600, growth, 0)
    peer = DecisionTreeRegressor(max_depth=3, min_samples_leaf=20)
    expected = peer.fit(bins[bag], targets[bag], weights[bag]).predict(bins[bag])
    found = forest.grow(bins, targets, weights, growth)(bins[bag])[:, 0]
    assert found == pytest.approx(expected, abs=1 / 255)


def test_bins_count_the_edges_below():
    inputs, _ = problem(0, 500)
    inputs[:, 3] = inputs[:, 3].round()
    edges = forest.bin_edges(inputs)
    expected = [np.searchsorted(*column) for column in zip(edges, inputs.T, strict=True)]
    assert np.array_equal(forest.to_bins(inputs, edges).T, expected)


@pytest.mark.parametrize("window", [1, 3, 30])
def test_smoothing_is_the_mean_over_an_edgelets_first_frames(window):
    generator = np.random.default_rng(window)
    # Each edgelet has its own lifespan, within which it may miss a frame.
    births = generator.integers(0, 40, 60)
    seen = (np.arange(50)[:, None] >= births) & (np.arange(50)[:, None] < births + 12)
    seen &= (generator.random(seen.shape) < 0.8) | (np.arange(50)[:, None] % 2 == 0) | (window == 1)
    values = generator.random((*seen.shape, 2))
    evaluated, consumed = np.zeros_like(seen), []

    def frames():
        for time, present in enumerate(seen):
            consumed.append(time)
            yield np.flatnonzero(present), time

    def evaluate(time, settled):
        evaluated[time, seen[time]] = np.isnan(settled[:, 0])
        return values[time, seen[time]]

    early = seen & (np.arange(50)[:, None] < seen.argmax(axis=0) + window)
    expected = (values * early[..., None]).sum(axis=0) / early.sum(axis=0)[:, None]
    times = []
    for time, means in smooth(frames(), evaluate, window):
        assert means == pytest.approx(expected[seen[time]], abs=1e-5)
        assert consumed[-1] < time + window
        times.append(time)
    assert times == list(range(50))
    assert np.array_equal(evaluated, early)


def line(column, value=1.0, rows=slice(None)):
    boundary = np.zeros((20, 30), np.float32)
    boundary[rows, column] = value
    return boundary


@pytest.fixture
def truth():
    """An object right of column 9."""
    objects = (np.indices((20, 30))[1] > 9).astype(np.uint16)
    return make_truth(objects, np.full((20, 30), 255, np.uint8))


def test_scoring_allows_one_pixel_and_takes_the_best_threshold(truth):
    def score(boundary):
        return FrameScorer(truth, None)(boundary, None).summary()

    assert [score(line(column))["f1"] for column in range(7, 12)] == [0, 1, 1, 1, 0]
    assert score(line(9, 0.6) + line(20, 0.4))["f1"] == 1
    assert score(line(9, 0.4) + line(20, 0.6))["precision"] == 0.5
    assert score(line(9, rows=slice(9)))["recall"] == 0.5


def test_flicker_and_ownership_follow_the_flow(truth):
    back = np.tile(np.float32([-2, 0]), (20, 30, 1))
    score = FrameScorer(truth, Link(np.zeros((20, 30), np.uint8), back, -back))

    def maps(column, value, side):
        return np.dstack([line(column, value), line(column, side), line(column, 0)])

    steady = score(maps(9, 0.8, 1), maps(7, 0.8, 1)).summary()
    assert (steady["flicker"], steady["ownership_flips"], steady["ownership_accuracy"]) == (0, 0, 1)
    changed = score(maps(9, 0.8, -1), maps(7, 0.4, 1)).summary()
    assert changed["flicker"] == pytest.approx(0.4 / 28)  # two columns come from outside
    assert changed["relative_flicker"] == pytest.approx(0.4 / 0.6)
    assert (changed["ownership_flips"], changed["ownership_accuracy"]) == (1, 0)
