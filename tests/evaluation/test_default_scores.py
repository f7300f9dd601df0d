"""Other tools' files give the right score under the defaults, or a refusal that says why."""

import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.io
from PIL import Image

from doob_jax import orientation
from doob_jax.data.annotations import Annotation, write_annotations
from doob_jax.data.images import write_png
from doob_jax.datasets.scenes import make_scene
from doob_jax.errors import UserError
from doob_jax.evaluation import Evaluator
from doob_jax.inference.suppression import suppress
from tests.helpers import doob, listing
from tfds_builders import open_split, prepare

(TRUTH,) = make_scene(3, 200).annotations
LINES = TRUTH.boundary * np.uint8(255)
NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 200)), (0, 0), 3)
SOFT = np.clip(cv2.GaussianBlur(LINES / 255, (0, 0), 1.3) * 2 + 2 * NOISE, 0, 1).astype(np.float32)
GREY = np.rint(SOFT * 255).astype(np.uint8)
ARROWS = (
    cv2.GaussianBlur(part * TRUTH.boundary, (0, 0), 2) for part in orientation.tangent(TRUTH.theta)
)
THETA = orientation.from_tangent(*ARROWS)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_annotations(Path("truth/a.h5"), [TRUTH])
    Path("found").mkdir()
    monkeypatch.setattr("doob_jax.viz.curves.PLOTS", {})  # they take most of the time


def evaluate(*options, truth="truth"):
    doob("evaluate", "found", truth, "--out", "out", *options)
    return json.loads(Path("out/metrics.json").read_text())


def expected(curve="boundary", protocol="doobnet", truth=TRUTH):
    evaluator = Evaluator(protocol, suppress=True)
    evaluator.add("a", SOFT, THETA, truth)
    return pytest.approx(evaluator.result().metrics()[curve]["ods"], abs=0.01)


@pytest.mark.parametrize("protocol", ["doobnet", "bsds"])
def test_thick_maps_are_suppressed_and_thin_ones_left_alone(protocol):
    for boundary, treatment in (SOFT, "suppressed"), (suppress(SOFT), "already_thin"):
        np.save("found/a.npy", boundary)
        found = evaluate("--protocol", protocol)
        assert found["maps"][treatment] == 1
        assert found["protocol"]["suppress"] == (treatment == "suppressed")
        assert found["boundary"]["ods"] == expected(protocol=protocol)
    np.save("found/a.npy", SOFT)
    forced = evaluate("--protocol", protocol, "--no-suppress")
    assert forced["maps"]["as_given"] == 1 and forced["boundary"] != found["boundary"]


def test_pidinets_released_maps(real_data):
    shutil.copytree(
        real_data / "bsds500_bench/pidinet",
        "found",
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    Path("found").chmod(0o755)
    assert evaluate(truth=real_data / "bsds500_bench/gpb")["boundary"]["ods"] == pytest.approx(
        0.763, abs=0.001
    )


MAPS = {
    "a.png": lambda path: write_png(path, 255 - GREY),
    "a.JPG": lambda path: Image.fromarray(255 - GREY).convert("RGB").save(path, quality=95),
    "a.jpeg": lambda path: Image.fromarray(GREY).save(path, quality=95),
    "a.tif": lambda path: Image.fromarray(1 - SOFT).save(path),
    "a.npy": lambda path: np.save(path, 65535 - GREY * np.uint16(257)),
    "a.npz": lambda path: np.savez(path, edges=1 - SOFT, scale=2),
    "a.mat": lambda path: scipy.io.savemat(path, {"E": 255 - GREY}),
    "a.PNG": lambda path: write_png(path, np.dstack([0 * GREY] * 3 + [GREY])),
}


@pytest.mark.parametrize("name", MAPS)
def test_maps_in_any_container_and_either_way_round(name):
    MAPS[name](Path("found", name))
    assert evaluate()["boundary"]["ods"] == expected()


@pytest.mark.parametrize("bits", [8, 10, 12])
def test_fewer_bits_in_16_need_their_scale(bits):
    write_png(Path("found/a.png"), np.uint16(SOFT / SOFT.max() * (2**bits - 1)))
    with pytest.raises(SystemExit, match=f"{bits}-bit data, pass --full-scale {2**bits - 1}"):
        evaluate()
    assert evaluate("--full-scale", 2**bits - 1)["boundary"]["ods"] == expected()


OTHER = np.roll(LINES, 1, axis=1) * (np.arange(200) < 120)
TRUTHS = {
    "a picture": {"a.png": LINES},
    "a folder an image": {"a/1.png": LINES, "a/2.png": OTHER, "b/1.png": LINES, "b/2.png": OTHER},
    "one such folder": {"a/1.png": LINES, "a/2.png": OTHER},
    "a folder an annotator": {"first/a.png": LINES, "second/a.png": OTHER},
    "numbered": {"a_1.png": LINES, "a_2.png": OTHER},
}


@pytest.mark.parametrize("layout", TRUTHS)
def test_a_picture_for_each_annotator_gets_the_bsds_protocol(layout):
    for name, lines in TRUTHS[layout].items():
        write_png(Path("drawn", name), lines)
    for name in "ab":
        np.save(f"found/{name}.npy", SOFT)
    found, truth = evaluate(truth="drawn"), [*TRUTHS[layout].values()][:2]
    assert found["protocol"]["name"] == "bsds"
    assert found["boundary"]["ods"] == expected(protocol="bsds", truth=truth)


def test_such_folders_are_trained_on_too():
    for name, lines in TRUTHS["a folder an image"].items():
        write_png(Path("set/labels", name), lines)
        write_png(Path("set/images", f"{name[0]}.png"), GREY)
    (example,) = open_split(prepare("folder", "set", "built"), "test")
    np.testing.assert_array_equal(
        [each.boundary for each in example.annotations], [LINES > 0, OTHER > 0]
    )


def test_labels_with_no_known_side_get_the_bsds_protocol():
    write_annotations(Path("truth/a.h5"), [Annotation(TRUTH.boundary, None)])
    np.save("found/a.npy", SOFT)
    assert evaluate()["protocol"]["name"] == "bsds"


@pytest.mark.parametrize("width", [2, 3, 5])
def test_thick_truth_is_refused_or_thinned(width):
    write_png(Path("thick/a.png"), cv2.dilate(LINES, np.ones((width, width), np.uint8)))
    write_png(Path("found/a.png"), LINES)
    with pytest.raises(SystemExit, match="thicker than a pixel.*--thin-truth"):
        evaluate(truth="thick")
    assert evaluate("--thin-truth", truth="thick")["boundary"]["ods"] > 0.9


def test_the_two_sides_of_a_narrow_bar_are_not_a_thick_line():
    theta = np.zeros((200, 200))
    theta[:, 50:52] = np.pi / 2, -np.pi / 2
    evaluator = Evaluator(suppress=False)
    evaluator.add("bar", theta != 0, theta, Annotation(theta != 0, theta))
    assert evaluator.result().metrics()["occlusion"]["ods"] == 1


CONVENTIONS = {
    "right": THETA + np.pi,
    "y-up": -THETA,
    "normal": np.arctan2(*orientation.normal(THETA)[::-1]),
    "away,y-up": -THETA - np.pi / 2,
    "half-turns": THETA / np.pi,
    "right,turns": (THETA + np.pi) / (2 * np.pi),
    "degrees": np.degrees(THETA),
    "bytes": np.uint8(THETA % (2 * np.pi) / (2 * np.pi) * 255),
}


@pytest.mark.parametrize("words", CONVENTIONS)
def test_angles_of_another_convention_are_refused_until_it_is_stated(words):
    np.savez("found/a.npz", boundary=SOFT, theta=CONVENTIONS[words])
    with pytest.raises(SystemExit, match=f"a.npz: .*--angles {words}[ ,]"):
        evaluate()
    found = evaluate("--angles", words)
    assert found["occlusion"]["ods"] == expected("occlusion") and found["angles"] == words
    assert evaluate("--angles", "left")["occlusion"]["ods"] < found["occlusion"]["ods"] - 0.05


@pytest.mark.parametrize("words", ["", "up", "left,right", "degrees,turns"])
def test_a_convention_that_is_none_is_refused(words):
    with pytest.raises(UserError, match="angles cannot be"):
        Evaluator(angles=words)


def test_weak_and_untrained_models_are_scored():
    rng = np.random.default_rng(0)
    for _ in range(20):
        field = cv2.GaussianBlur(rng.normal(size=(200, 200)), (0, 0), rng.uniform(1, 15))
        field /= field.std()
        for theta in field, 0 * field + rng.uniform(-3, 3), 9 * field, THETA + np.pi * (field > 0):
            evaluator = Evaluator(thresholds=3)
            evaluator.add("a", SOFT, theta, TRUTH)
            assert evaluator.result().oriented


def test_the_report_shows_every_image_at_one_threshold_worst_first(monkeypatch):
    for number in range(12):
        write_annotations(Path(f"many/{number}.h5"), [TRUTH])
        np.save(f"found/{number}.npy", np.roll(SOFT, number * 5 % 12, axis=0) * (1 - number / 30))
    evaluate(truth="many")
    page = Path("out/report.html").read_text(encoding="utf-8")
    scores = re.findall(r'<figcaption>\d+: F ([.\d]+)[^<]*<div class="legend">', page)
    assert (
        len(scores) == page.count("data:image/jpeg") == 12
        and scores == sorted(scores) != scores[::-1]
    )
    curve = np.loadtxt("out/eval_bdry_thr.txt")
    assert f"at threshold {curve[curve[:, 3].argmax(), 0]:g}," in page
    monkeypatch.setattr("doob_jax.viz.report._MOST_INLINE", 11)
    evaluate(truth="many")
    linked = re.findall(r'src="(.*?)"', Path("out/report.html").read_text(encoding="utf-8"))
    assert len(linked) == 12 and set(linked) < set(listing("out"))
