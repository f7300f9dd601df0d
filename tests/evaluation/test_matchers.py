import jax
import numpy as np
import pytest
import scipy.ndimage
import skimage.morphology
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.evaluation_maps import noisy
from doob_jax.data.annotations import read_annotations
from doob_jax.errors import UserError
from doob_jax.evaluation import Annotation, Evaluator
from doob_jax.evaluation.matching import assignment, bits, device, host
from doob_jax.evaluation.matching.counts import Counts
from doob_jax.evaluation.matching.problem import pose

LEVELS = np.float32([0.1, 0.3, 0.5, 0.7, 0.9])
device_pairs = jax.jit(device._pair_up)


def host_partners(problem, thin):
    pixels, _, partners = host.pair_up(problem, LEVELS, thin)
    return pixels[partners]


def device_partners(problem, thin):
    kept, _ = device._threshold(problem, LEVELS, thin)
    # With each pixel's own index as its orientation, the layout says which pixel is which.
    layout = device._lay_out(problem._replace(theta=np.arange(len(problem.strength))), kept)
    partners = layout.theta[np.asarray(device_pairs(layout, np.arange(len(LEVELS))))]
    return np.hstack([partners[:, row, : len(truth)] for row, truth in enumerate(problem.truths)])


def random_problem(seed, shape=(30, 40)):
    """Blobs or speckle, from far fewer predicted pixels than true ones to far more."""
    rng = np.random.default_rng(seed)
    noise = scipy.ndimage.gaussian_filter(rng.random(shape), rng.choice([0, 1, 2]))
    ranks = noise.ravel().argsort().argsort().reshape(shape) / noise.size
    strength = (ranks ** rng.uniform(2, 12)).astype(np.float32)
    angles = rng.uniform(-np.pi, np.pi, (3, *shape)).astype(np.float32)
    truth = [Annotation(rng.random(shape) < rng.uniform(0, 0.2), theta) for theta in angles[1:]]
    radius = rng.uniform(0.5, 3.5)
    return pose(strength, angles[0], truth, radius / np.hypot(*shape)), radius


def points(problem, pixels):
    return np.stack(np.divmod(pixels, problem.stride), axis=1)


def assert_optimal(problem, radius, thin, partners):
    """Checks for one-to-one pairs within tolerance, as many and as short as SciPy's."""
    ends = np.cumsum([len(truth) for truth in problem.truths])
    for level, row in zip(LEVELS, partners, strict=True):
        mask = (problem.strength >= level).reshape(-1, problem.stride)
        kept = np.flatnonzero(skimage.morphology.thin(mask) if thin else mask)
        for truth, found in zip(problem.truths, np.split(row, ends[:-1]), strict=True):
            distance = cdist(points(problem, truth), points(problem, kept))
            gain = np.where(distance <= radius, problem.reward - np.rint(100 * distance), 0)
            paired = found > 0
            assert np.isin(found[paired], kept).all()
            assert len(set(found[paired])) == paired.sum()
            ours = gain[paired, np.searchsorted(kept, found[paired])]
            assert ours.all()
            assert ours.sum() == gain[linear_sum_assignment(gain, maximize=True)].sum()


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("partners", [host_partners, device_partners])
def test_equals_scipys_optimal_assignment(partners, thin):
    for seed in range(40):
        problem, radius = random_problem(seed)
        assert_optimal(problem, radius, thin, partners(problem, thin))


@pytest.mark.parametrize("partners", [host_partners, device_partners])
def test_one_more_pair_can_move_a_whole_long_line(partners):
    strength, marks = np.zeros((5, 460), np.float32), np.zeros((5, 460), bool)
    marks[2, 3:453] = True
    strength[2, 4:453], strength[2, 456] = 1, 0.2  # only the far end reaches the weak pixel
    truth = [Annotation(marks, None)] * 2
    problem = pose(strength, None, truth, 4.2 / np.hypot(5, 460))
    found = partners(problem, False)
    assert_optimal(problem, 4.2, False, found)
    assert (found > 0).sum(axis=1).tolist() == [900, 898, 898, 898, 898]


@pytest.mark.parametrize("thin", [False, True])
def test_both_matchers_count_alike(thin):
    for seed in range(10):
        problem, _ = random_problem(seed)
        first, second = (Counts(*each.match(problem, LEVELS, thin)) for each in (host, device))
        with device.enable_x64():
            np.testing.assert_array_equal(device.match(problem, LEVELS, thin), second)
        for field in ("matched_truth", "total_truth", "total_pred", "judged_matched_truth"):
            np.testing.assert_array_equal(getattr(first, field), getattr(second, field))
        np.testing.assert_allclose(first, second, atol=12)  # equally good pairs can differ


def test_thresholds_in_several_batches_and_words(monkeypatch):
    problem, _ = random_problem(1)
    levels = np.linspace(0.01, 0.99, 34, dtype=np.float32)
    monkeypatch.setattr(device, "MAX_CPU_BATCH", len(LEVELS) * 2 * device.MIN_TRUTHS * 64)
    found, expected = (Counts(*each.match(problem, levels, True)) for each in (device, host))
    np.testing.assert_array_equal(found.matched_truth, expected.matched_truth)
    image = problem.to_image(problem.strength)
    thinned = [skimage.morphology.thin(image >= level).sum() for level in levels]
    assert found.total_pred.tolist() == expected.total_pred.tolist() == thinned


def test_many_sizes_share_the_compiled_programs():
    device.match(random_problem(0)[0], LEVELS, True)
    before = device._solve._cache_size(), device._keep._cache_size()
    for seed in range(12):
        device.match(random_problem(seed, (21 + seed, 45 - seed))[0], LEVELS, True)
    assert (device._solve._cache_size(), device._keep._cache_size()) == before


@pytest.mark.parametrize("matcher", [host, device])
@pytest.mark.parametrize(("strength", "marked"), [(0, False), (0, True), (1, False), (1, True)])
def test_empty_and_full_maps(matcher, strength, marked):
    truth = [Annotation(np.full((3, 4), marked), None)] * 2
    problem = pose(np.full((3, 4), strength, np.float32), None, truth, 0.0075)
    counts = matcher.match(problem, LEVELS, False)
    expected = [24 * marked * strength, 24 * marked, 12 * marked * strength, 12 * strength]
    assert (expected == counts[:4].T).all()


def test_totals_of_long_full_runs():
    strength = np.linspace(0, 1, 70_001, dtype=np.float32)
    levels = np.linspace(0, 1, 70, dtype=np.float32)
    totals = bits.totals(bits.threshold(strength, levels), len(levels))
    np.testing.assert_array_equal(totals, (strength >= levels[:, None]).sum(axis=1))


def test_sizes_past_the_limits_are_refused():
    marks = np.indices((600, 800))[0] % 2
    with pytest.raises(UserError, match="big: 8.*,.*,.* pairs .* past the limit"):
        Evaluator(tolerance=0.05).add("big", marks, None, marks, delivered=True)
    with pytest.raises(UserError, match="far: .* tolerance of 141 pixels are past the limits"):
        Evaluator(tolerance=0.1).add("far", np.eye(1000), None, np.eye(1000))
    line = np.eye(240, 320, dtype=bool)
    with pytest.raises(UserError, match="wide: too large for the device matcher"):
        Evaluator("doobnet", 5, "device", tolerance=0.1).add("wide", line, None, line)


def test_a_full_heap_keeps_each_nodes_shortest_way():
    distance = np.int32([5, 2, 9])
    ways = sorted([(7, 0), (5, 0), (2, 1), (3, 1), (9, 2), (11, 2)])
    heap = np.int64([length << 32 | node for length, node in ways])
    assert assignment._drop_outdated(heap, distance) == 3
    assert heap[0] == 2 << 32 | 1 and {*(heap[:3] & 0xFF)} == {0, 1, 2}


def test_the_ownership_images_share_under_five_programs(real_data, monkeypatch):
    programs, keep = set(), device._keep

    def noting(name, function):
        def noted(*arguments):
            programs.add((name, *map(np.shape, jax.tree.leaves(arguments))))
            return function(*arguments)

        monkeypatch.setattr(device, name, noted)

    noting("_keep", keep)
    noting("_solve", lambda layout, thresholds, totals: np.zeros((9, len(thresholds)), int))
    evaluator = Evaluator(matcher="device", thresholds=3)
    for seed, path in enumerate(sorted(real_data.glob("bsds_ownership/t*fg/*.mat"))):
        truth = read_annotations(path)
        evaluator.add(path.stem, *noisy(truth[0].boundary.shape, seed), truth)
    assert seed == 199 and 2 <= len(programs) < 5
