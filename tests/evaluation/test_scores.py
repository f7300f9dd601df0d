import json
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest

from doob_jax.errors import UserError
from doob_jax.evaluation import Annotation, Evaluator
from doob_jax.evaluation.matching.problem import pose
from doob_jax.evaluation.outcomes import Outcome, find_outcomes
from doob_jax.evaluation.pairing import Case, pair_files
from doob_jax.evaluation.scores import Curve

SHAPE = (200, 200)  # the tolerance is 2.12 pixels


def line(row, start, stop, value=1.0):
    drawn = np.zeros(SHAPE, np.float32)
    drawn[row, start:stop] = value
    return drawn


def scored(boundary, orientation, truth, **options):
    evaluator = Evaluator(suppress=False, **options)
    evaluator.add("image", boundary, orientation, truth)
    return evaluator.result()


def middle(result):
    return {name: (c.recall[49], c.precision[49]) for name, c in result.curves.items()}


def test_the_four_curves():
    """Of 100 true pixels, 80 are found and 60 of those oriented; 40 more are predicted."""
    truth = Annotation(line(50, 0, 100) > 0, np.full(SHAPE, 3.0))
    theta = np.where(np.arange(200) < 60, -3.0, 0.0) * np.ones(SHAPE)  # −3 is next to 3
    result = scored(line(52, 0, 80) + line(150, 0, 40), theta, truth)
    assert middle(result) == {
        "boundary": (0.8, 80 / 120),
        "occlusion": (0.8, 60 / 120),
        "occlusion_strict": (0.6, 60 / 120),
        "accuracy": (0.8, 60 / 80),
    }
    assert result.metrics()["occlusion"]["ods"] == pytest.approx(2 * 0.8 * 0.5 / 1.3)


def test_pairs_are_one_to_one_but_a_prediction_serves_every_annotation():
    thick = line(50, 0, 100) + line(51, 0, 100)
    assert middle(scored(thick, None, line(50, 0, 100))) == {"boundary": (1, 0.5)}
    truth = [line(50, 0, 100), line(51, 0, 100), line(53, 0, 100)]
    assert middle(scored(line(50, 0, 100), None, truth)) == {"boundary": (2 / 3, 1)}


def test_unknown_orientations_count_as_boundary_only():
    marks = line(50, 0, 100) + line(100, 0, 50) > 0
    truth = Annotation(marks, np.where(line(100, 0, 50), np.nan, 0))
    boundary = line(50, 0, 50) + line(100, 0, 50) + line(150, 0, 25)
    curves = middle(scored(boundary, np.zeros(SHAPE), truth))
    assert curves["boundary"] == (100 / 150, 100 / 125)
    assert curves["occlusion"] == curves["occlusion_strict"] == (0.5, 50 / 75)
    assert curves["accuracy"] == (0.5, 1)
    unknown = Annotation(marks, np.full(SHAPE, np.nan))
    assert "occlusion" not in scored(boundary, np.zeros(SHAPE), unknown).metrics()


def test_outcomes_of_each_pixel():
    truth = Annotation(line(50, 0, 100) > 0, np.zeros(SHAPE))
    theta = line(50, 60, 80, 3.0)
    problem = pose(line(50, 0, 80) + line(150, 0, 40), theta, [truth], 0.0075)
    expected = (
        line(50, 0, 60, Outcome.CORRECT)
        + line(50, 60, 80, Outcome.WRONG_SIDE)
        + line(50, 80, 100, Outcome.MISSED)
        + line(150, 0, 40, Outcome.FALSE)
    )
    np.testing.assert_array_equal(find_outcomes(problem, 0.5, False), expected)


def test_ois_takes_each_images_own_threshold():
    evaluator = Evaluator(thresholds=9, suppress=False)
    for name, true, false in [("weak", 0.3, 0.2), ("strong", 0.8, 0.7)]:
        evaluator.add(name, line(9, 0, 50, true) + line(99, 0, 50, false), None, line(9, 0, 50))
    result = evaluator.result()
    assert result.metrics()["boundary"]["ois"] == 1
    assert result.metrics()["boundary"]["ods"] == pytest.approx(0.8)
    assert result.best_threshold == pytest.approx(0.3)  # a pixel at the threshold is kept


def test_ods_interpolates_and_ap_covers_only_the_recall_reached():
    curve = Curve(np.array([0.2, 0.8]), np.array([0.8, 0.2]), np.array([0.2, 0.8]))
    assert curve.best() == pytest.approx((0.5, 0.5, 0.5, 0.5), abs=0.004)
    assert curve.average_precision() == pytest.approx(61 * 0.5 / 100)


def test_order_and_threads_change_nothing():
    rng = np.random.default_rng(0)
    images = [(f"im{i}", rng.random((60, 70)), None, rng.random((60, 70)) < 0.1) for i in range(12)]
    first, second = Evaluator(tolerance=0.03), Evaluator(tolerance=0.03)
    for image in images:
        first.add(*image)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda image: second.add(*image), images[::-1]))
    first, second = first.result(), second.result()
    assert first.names == second.names == tuple(image[0] for image in images)
    assert (first.metrics(), first.intervals) == (second.metrics(), second.intervals)
    low, high = first.intervals["boundary"]["ods"]
    assert low < first.metrics()["boundary"]["ods"] < high < low + 0.05


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: values[None, ..., None],
        lambda values: values.astype(np.float16),
        lambda values: jnp.asarray(values, jnp.bfloat16),
        lambda values: np.rint(values * 255).astype(np.uint8),
        lambda values: np.rint(values * 65535).astype(">u2"),
        lambda values: pytest.importorskip("torch").tensor(values, requires_grad=True).bfloat16(),
    ],
)
def test_arrays_of_any_kind(convert):
    boundary = line(9, 0, 50, 0.755) + line(99, 0, 50, 0.255)
    expected = scored(boundary, None, line(9, 0, 60)).counts
    found = scored(convert(boundary), None, convert(line(9, 0, 60))).counts
    np.testing.assert_array_equal(found, expected)


GOOD = line(9, 0, 50)


@pytest.mark.parametrize(
    ("boundary", "orientation", "truth", "cause"),
    [
        (GOOD * 255, None, GOOD, "0 to 255"),
        (GOOD * 9 - 5, None, GOOD, "logits"),
        (GOOD * np.nan, None, GOOD, "NaN"),
        (np.stack([GOOD, GOOD]), None, GOOD, "one height × width map"),
        (GOOD[:100], None, GOOD, "200×100 but the truth is 200×200"),
        (GOOD[:100], None, GOOD[:100].T, "transposed"),
        (GOOD, GOOD * 90, GOOD, "degrees"),
        (GOOD, GOOD * np.nan, GOOD, "orientation map holds NaN"),
        (GOOD, GOOD[1:], GOOD, "orientation map is 200×199"),
        (GOOD, GOOD, Annotation(GOOD, GOOD * 90), "truth: .* degrees"),
        (GOOD, None, GOOD + line(20, 0, 9, 0.5), "truth: .* soft map"),
        (GOOD, None, 1 - GOOD, "filled regions"),
        (GOOD, None, (GOOD, GOOD * 0.7), "Annotation"),
        (GOOD, None, [], "no annotation"),
    ],
)
def test_doubtful_arrays_are_refused(boundary, orientation, truth, cause):
    with pytest.raises(UserError, match=f"^image: .*{cause}"):
        scored(boundary, orientation, truth)


def test_misuse_of_the_accumulator():
    evaluator = Evaluator()
    with pytest.raises(UserError, match="no images"):
        evaluator.result()
    evaluator.add("a", GOOD, GOOD, Annotation(GOOD, GOOD))
    with pytest.raises(UserError, match="a: added twice"):
        evaluator.add("a", GOOD, GOOD, GOOD)
    evaluator.add("b", GOOD, None, Annotation(GOOD, GOOD))
    with pytest.raises(UserError, match="b: the prediction has no orientations"):
        evaluator.result()
    for options in [{"protocol": "x"}, {"matcher": "x"}, {"thresholds": 0}, {"tolerance": 2}]:
        with pytest.raises(UserError, match=next(iter(options))):
            Evaluator(**options)


def evaluate(cases, *options):
    evaluator = Evaluator(*options)
    for case in cases:
        case.add_to(evaluator)
    return evaluator.result()


def golden_cases(real_data):
    paths = sorted((real_data / "occlusion_golden/predictions").glob("*.mat"))
    return [Case(p.stem, p, real_data / "bsds_ownership/testfg" / p.name) for p in paths]


def test_occlusion_scores_agree_with_the_berkeley_matcher(real_data):
    result = evaluate(golden_cases(real_data))
    expected = json.loads((real_data / "occlusion_golden/expected.json").read_text())
    for curve, scores in expected.items():
        assert result.metrics()[curve] == pytest.approx(scores, abs=0.002)
    counts = [np.loadtxt(real_data / f"occlusion_golden/counts/{n}.txt") for n in result.names]
    np.testing.assert_allclose(result.counts.sum((0, 2))[:6], np.sum(counts, (0, 1))[1:], 0.005)


def test_the_device_matcher_agrees_on_real_occlusion_maps(real_data):
    cases = [case for case in golden_cases(real_data) if case.name in ("105053", "198004")]
    on_host, on_device = (evaluate(cases, "doobnet", 9, m).metrics() for m in ("host", "device"))
    assert on_device["protocol"]["matcher"] == "device"
    for scores in (on_host, on_device):  # at so few thresholds, one pixel can move it by a step
        del scores["occlusion_strict"]["ap"]
    for curve in ("boundary", "occlusion", "occlusion_strict"):
        assert on_device[curve] == pytest.approx(on_host[curve], abs=0.001)


@pytest.mark.parametrize("matcher", ["host", "device"])
def test_the_berkeley_self_test(real_data, matcher):
    five = real_data / "bsds500_bench/five"
    result = evaluate(pair_files(five / "png", five).cases, "bsds", 5, matcher)
    expected = np.loadtxt(five / "expected/eval_bdry.txt")[[3, 6, 7]]
    assert list(result.metrics()["boundary"].values()) == pytest.approx(expected, abs=0.002)


def test_published_gpb_scores_of_each_image(real_data):
    gpb = real_data / "bsds500_bench/gpb"
    result = evaluate(pair_files(gpb / "ucm2", gpb).cases, "bsds")
    expected = {str(int(row[0])): row[4] for row in np.loadtxt(gpb / "expected_per_image.txt")}
    assert {
        name: point.f
        for name, point in zip(result.names, result.per_image("boundary"), strict=True)
    } == pytest.approx(expected, abs=0.002)


def test_published_summaries_follow_from_their_curves(real_data):
    paths = list(real_data.glob("published_curves/*/*/eval_bdry_thr_*.txt"))
    assert len(paths) == 24
    for path in paths:
        curve = Curve(*np.loadtxt(path).T[:3])
        expected = np.loadtxt(path.with_name(path.name.replace("_thr", "")))[[3, 7]]
        assert [curve.best().f, curve.average_precision()] == pytest.approx(expected, abs=1e-4)
