import csv
import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from doob_jax.data.annotations import write_annotations
from doob_jax.data.images import write_png
from doob_jax.data.predictions import write_prediction
from doob_jax.errors import UserError
from doob_jax.evaluation.outcomes import Outcome
from doob_jax.evaluation.pairing import find_photos, pair_files, usual_protocol
from doob_jax.inference.prediction import Prediction
from doob_jax.viz.mistakes import COLOURS, draw_mistakes
from tests.data.test_annotation_files import save_v5
from tests.helpers import doob, listing
from tests.piod_files import TEST, write_piod

AWKWARD = "=cmd <img src=x> & $\\é$"


def predict(folder, name, annotation):
    """Writes the truth as `doob predict` would write a perfect prediction."""
    boundary, theta = annotation.boundary * 0.8, annotation.theta
    write_prediction(folder / f"{name}.npz", Prediction(boundary, theta, boundary, theta))
    write_png(folder / f"{name}.png", np.zeros((*boundary.shape, 3), np.uint8))


@pytest.fixture
def piod(tmp_path):
    truth = write_piod(tmp_path / "piod")
    for name in TEST:
        predict(tmp_path / "found", name, truth[name])
    return truth


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.links, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_piod_from_its_root_in_a_process_without_jax(tmp_path, piod):
    program = "import sys; from doob_jax.cli import main; main(); assert 'jax' not in sys.modules"
    arguments = ["evaluate", "found", "piod", "--out", "out", "--tolerance", "0.01"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments, "--matcher", "host"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    out = tmp_path / "out"
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["images"] == 3
    assert metrics["protocol"] == {
        "name": "doobnet",
        "suppress": True,
        "thin": False,
        "thresholds": 99,
        "tolerance": 0.01,
        "matcher": "host",
    }
    for curve, ending in [("boundary", "e"), ("occlusion", "poc"), ("occlusion_strict", "strict")]:
        assert metrics[curve]["ods"] == 1
        totals = np.loadtxt(out / f"eval_bdry_occ_{ending}.txt")
        assert totals[[3, 6, 7]] == pytest.approx(list(metrics[curve].values()), abs=1e-5)
        assert np.loadtxt(out / f"eval_bdry_thr_occ_{ending}.txt").shape == (99, 4)
        assert np.loadtxt(out / f"eval_bdry_img_occ_{ending}.txt").shape == (3, 5)
    assert "| occlusion " in done.stdout
    assert len(list(out.glob("*_curve.png"))) == 4
    links = Page(out / "report.html").links
    assert len(links) == 4 + 3
    assert all(link.startswith("data:image/") for link in links)


def test_names_stay_text_and_an_earlier_result_is_replaced_whole(tmp_path, piod):
    doob("evaluate", tmp_path / "found", tmp_path / "piod", "--out", tmp_path / "out")
    marks = piod["2009_000001"].boundary.astype(np.uint8) * 255
    for folder in (AWKWARD, "truth"):
        write_png(tmp_path / folder / f"{AWKWARD}.png", marks)
    doob(
        "evaluate",
        tmp_path / AWKWARD,
        tmp_path / "truth",
        "--out",
        tmp_path / "out",
        "--protocol=doobnet",
    )
    assert set(listing(tmp_path / "out")) == {
        *("eval_bdry.txt", "eval_bdry_thr.txt", "eval_bdry_img.txt"),
        *("metrics.json", "per_image.csv", "boundary_curve.png", "report.html"),
    }
    with open(tmp_path / "out/per_image.csv", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["image"], row["boundary_f"]) == (f"'{AWKWARD}", "1.0")
    page = Page(tmp_path / "out/report.html")
    assert f"{AWKWARD}: F 1.000" in page.text
    assert "x" not in page.links


@pytest.mark.parametrize(
    ("labels", "photos", "given"),
    [
        ("testfg", "BSDS300/images/train", ""),
        ("testfg", "BSDS300/images/train", "testfg"),
        ("unpacked/testfg", "unpacked/BSDS300/images/train", ""),
        ("BSDS500/data/groundTruth/test", "BSDS500/data/images/test", ""),
        ("groundTruth/test", "images/test", "groundTruth"),
        ("labels", "images", ""),
        ("labels/val", "images/val", ""),
        ("test/labels", "test/images", ""),
    ],
)
def test_truth_and_photos_are_found(tmp_path, piod, labels, photos, given):
    root = tmp_path / "set"
    write_annotations(root / labels / "2009_000001.h5", [piod["2009_000001"]])
    (root / labels / "._2009_000003.h5").touch()
    shutil.copytree(tmp_path / "piod/JPEGImages", root / photos)
    (case,), _, unscored = pair_files(tmp_path / "found", root / given)
    assert case[:3] == (
        "2009_000001",
        tmp_path / "found/2009_000001.npz",
        root / labels / f"{case.name}.h5",
    )
    assert unscored == 2
    assert find_photos([case])[case.name].parent == root / photos


def test_piods_training_images_are_left_out(tmp_path, piod):
    def names(truth, ids=None):
        return [case.name for case in pair_files(tmp_path / "found", truth, ids).cases]

    predict(tmp_path / "found", "2008_000001", piod["2008_000001"])
    assert names(tmp_path / "piod") == names(tmp_path / "piod/Data") == list(TEST)
    (ids := tmp_path / "ids.txt").write_bytes(b"\xef\xbb\xbf2008_000001.jpg\r\n\r\n2009_000003\r\n")
    assert names(tmp_path / "piod", ids) == ["2008_000001", "2009_000003"]
    (tmp_path / "piod/val_doc_2010.txt").unlink()
    with pytest.raises(UserError, match="no prediction for 2008_000002.mat.*--ids"):
        names(tmp_path / "piod")
    ids.write_text("2010_000001")
    with pytest.raises(UserError, match="ids.txt: .* no truth for 2010_000001"):
        names(tmp_path / "piod", ids)


def test_accents_match_however_they_are_spelt(tmp_path, piod):
    write_annotations(tmp_path / "truth/caf\u00e9.h5", [piod["2009_000001"]])
    predict(tmp_path / "found", "cafe\u0301", piod["2009_000001"])
    (case,) = pair_files(tmp_path / "found", tmp_path / "truth").cases
    assert case.prediction.name == "cafe\u0301.npz"


def test_bsds500_truth_gets_the_bsds_protocol(tmp_path, piod):
    save_v5(truth := tmp_path / "a.mat", {"groundTruth": [{"Boundaries": np.eye(9)}] * 2})
    assert usual_protocol(pair_files(tmp_path / "found/2009_000001.npz", truth).cases) == "bsds"
    assert usual_protocol(pair_files(tmp_path / "found", tmp_path / "piod").cases[1:]) == "doobnet"


def saved(**arrays):
    return lambda path: np.savez(path, **arrays)


FLAT = np.full((71, 96), 0.5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "no prediction for 2009_000003"),
        (lambda path: path.write_bytes(path.read_bytes()[:999]), "cannot be read"),
        (lambda path: np.save(path.with_suffix(".npy"), FLAT), "share an id"),
        (saved(boundary=FLAT[1:], orientation=FLAT[1:]), "96×70 but the truth is 96×71"),
        (saved(boundary=FLAT * np.nan, orientation=FLAT), "NaN"),
        (saved(boundary=FLAT - 3, orientation=FLAT), "logits"),
        (saved(boundary=FLAT * 255, orientation=FLAT), "0 to 255"),
        (saved(boundary=FLAT, orientation=FLAT * 180), "degrees"),
        (saved(boundary=FLAT), "no orientations"),
    ],
)
def test_one_bad_prediction_stops_the_command(tmp_path, piod, spoil, cause):
    spoil(tmp_path / "found/2009_000003.npz")
    with pytest.raises(SystemExit, match=cause) as stop:
        doob("evaluate", tmp_path / "found", tmp_path / "piod", "--out", tmp_path / "out")
    assert "2009_000003" in str(stop.value)
    assert not (tmp_path / "out").exists()


def test_mistakes_with_png_folders(tmp_path):
    write_png(tmp_path / "truth/a.png", np.eye(40, dtype=np.uint8) * 255)
    write_png(tmp_path / "found/a.png", np.eye(40, dtype=np.uint8))
    for found, out, cause in [
        ("found", "out", "a.png: no value .* is above 1, .*--full-scale 1,"),
        ("truth", "out", "both the prediction and the truth"),
        ("found", "truth", "holds inputs"),
        ("found", "truth/a.png", "is a file"),
        ("found/a.png", "out", "must both be folders"),
        ("nowhere", "out", "nowhere: no such folder"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            doob("evaluate", tmp_path / found, tmp_path / "truth", "--out", tmp_path / out)


@pytest.mark.parametrize("shape", [(1, 40), (60, 90), (3000, 500)])
def test_every_outcome_shows_in_the_picture(shape):
    outcomes = np.zeros(shape, np.uint8)
    outcomes[0, np.arange(4) * shape[1] // 4] = list(Outcome)
    picture = draw_mistakes(outcomes, None, None)
    assert set(COLOURS.values()) < {colour for _, colour in Image.fromarray(picture).getcolors()}


def published(folder, ending, recall):
    folder.mkdir(parents=True, exist_ok=True)
    rows = f"\ufeff0.25 {recall} 0.5 0\r\n0.75 0.1 0.5 0\r\n\r\n"
    (folder / f"eval_bdry_thr{ending}.txt").write_text(rows, encoding="utf-8")


def test_compare_ours_with_published_text_files(tmp_path, piod, capsys):
    doob("evaluate", tmp_path / "found", tmp_path / "piod", "--out", tmp_path / "ours/run")
    published(tmp_path / "field/run", "_occ_poc", 0.5)
    (tmp_path / "field/run/eval_bdry_occ_poc.txt").write_text("0.25 .5 .5 .5 .6 .6 .6 .2 .9")
    published(tmp_path / "field" / AWKWARD, "", 0.75)
    doob("compare", tmp_path / "ours/run", tmp_path / "field", "--out", out := tmp_path / "out")
    with open(out / "scores.csv", encoding="utf-8") as file:
        rows = {row["method"]: row for row in csv.DictReader(file)}
    assert rows.keys() == {"ours/run", "field/run", f"'{AWKWARD}"}
    assert (rows["ours/run"]["occlusion_ods"], rows["field/run"]["occlusion_ois"]) == ("1.0", "0.6")
    assert (rows[f"'{AWKWARD}"]["boundary_ods"], rows[f"'{AWKWARD}"]["boundary_ois"]) == ("0.6", "")
    assert r"\<img src=x\>" in (out / "scores.md").read_text(encoding="utf-8")
    assert len(list(out.glob("*_curve.p*"))) == 8
    assert "not comparable" not in capsys.readouterr().out

    stored = json.loads((tmp_path / "ours/run/metrics.json").read_text())
    (tmp_path / "field/run/metrics.json").write_text(json.dumps(stored | {"images": 9}))
    doob("compare", tmp_path / "ours", tmp_path / "field/run", "--out", out, "--names", "a", "b")
    assert "not comparable" in capsys.readouterr().out


def test_compare_names_what_it_cannot_use(tmp_path):
    published(tmp_path / "good", "", 0.5)
    published(tmp_path / "percent", "", 50)
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        (["empty", "out"], "empty: holds no eval_bdry_thr"),
        (["percent", "out"], "eval_bdry_thr.txt: .*from 0 to 1"),
        (["good", "good"], "is one of the results"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            doob("compare", tmp_path / arguments[0], "--out", tmp_path / arguments[1])


def test_compare_makes_a_figure_and_a_table_of_the_fields_files(tmp_path, piod, monkeypatch):
    doob("evaluate", tmp_path / "found", tmp_path / "piod", "--out", tmp_path / "my_net")
    (field := tmp_path / "field").mkdir()
    for name, f in ("Canny", 0.611), ("A&B", 0.9), ("C", 0.7):
        np.savetxt(field / f"{name}_bdry.txt", [[f, f, f, 0.1, 0.2, f + 0.01, 0.4]])
        np.savetxt(field / f"{name}_bdry_thr.txt", [[0.9, 0.3, 0.45], [f, f, f], [0.3, 0.9, 0.45]])
    figures = {}
    monkeypatch.setattr(
        "doob_jax.viz.curves.save", lambda figure, path: figures.update({path.name: figure})
    )
    doob(
        "compare",
        field,
        tmp_path / "my_net",
        "--out",
        tmp_path / "out",
        "--limits",
        0.2,
        1,
        0.4,
        0.9,
    )
    figure = figures["boundary_curve.pdf"]
    (legend,), (axes,) = figure.legends, figure.axes
    assert [(text.get_text()[5:], text.get_fontweight()) for text in legend.get_texts()] == [
        ("1.000] my_net", "bold"),
        *(
            (label, "normal")
            for label in ("0.900] A&B", "0.803] Human", "0.700] C", "0.611] Canny")
        ),
    ]
    assert legend.get_window_extent().x0 >= axes.get_window_extent().x1
    assert axes.axis() == (0.2, 1, 0.4, 0.9) and [0.9, 0.9, 0.3] in [
        [*line.get_xdata()] for line in axes.lines
    ]
    table = (tmp_path / "out/scores.tex").read_text()
    assert r"A\&B & 0.900 & 0.910 & " in table and r"\textbf{my\_net} & \textbf{1.000}" in table

    files = [field / "C_bdry.txt", field / "A&B_bdry_thr.txt"]
    doob("compare", *files, "--out", tmp_path / "out", "--highlight", "C")
    texts = figures["boundary_curve.pdf"].legends[0].get_texts()
    assert [text.get_fontweight() for text in texts] == ["normal", "bold"]
