"""No command replaces a file that is not its own, and each clears up after itself."""

import contextlib
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from doob_jax.data.annotations import write_annotations
from doob_jax.data.images import write_png
from doob_jax.datasets.scenes import make_scene
from doob_jax.errors import UserError
from doob_jax.evaluation import Evaluator, write_result
from doob_jax.inference.weights import save_model
from doob_jax.memory import BUDGET, MemoryBudget
from doob_jax.models.network import Architecture, Model, initialise
from doob_jax.outputs import Group, OutputFolder, write_text
from tests.helpers import doob, listing, output_of, start_doob

GROUP = Group("test", lambda folder: ("", []))
PREDICT = ["predict", "--model", "model.safetensors", "--out", "out"]
EVALUATE = ["evaluate", "found", "truth", "--out"]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    architecture = Architecture("fusion", area=64 * 64, widths=(8, 8))
    model = Model(architecture, initialise(architecture.build(), None, 0))
    save_model(Path("model.safetensors"), model)
    for seed, folder in enumerate(["day", "night"]):
        _, image, (truth,) = make_scene(seed, 64)
        write_png(Path(folder, "a.png"), image)
    write_annotations(Path("truth/a.h5"), [truth])
    write_png(Path("found/a.png"), np.uint8(200 * truth.boundary))


def write(names, **options):
    with OutputFolder(Path("out"), **options) as out, out.replacing(GROUP) as staging:
        for name in names:
            write_text(staging / name, f"{name} of {names}")


def test_ground_truth_beside_an_earlier_prediction_is_kept():
    write_text(Path("out/a.mat"), "labels")
    doob(*PREDICT, "day")
    with pytest.raises(SystemExit, match="a.mat: was not made from this input"):
        doob(*PREDICT, "day", "--format", "mat")
    assert Path("out/a.mat").read_text() == "labels"
    assert listing("out") == ["a.mat", "a.npz", "a.png"]


def test_stale_extras_go_with_their_prediction_unless_they_were_edited():
    doob(*PREDICT, "day", "--contours", "--pictures")
    Path("out/contours/a.svg").write_text("tidied by hand")
    doob(*PREDICT, "day", "--format", "mat")
    assert listing("out") == ["a.mat", "a.png", "contours/a.svg"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((EVALUATE, name) for name in ("report.html", "metrics.json", "eval_bdry_thr_occ_e.txt")),
        (EVALUATE, "boundary_curve.png"),
        (["compare", "result", "--out"], "scores.csv"),
        (["video", "day", "--out"], "overlay.mp4"),
    ],
)
def test_a_users_file_is_replaced_only_when_asked(command, name):
    doob(*EVALUATE, "result")
    write_text(Path("out", name), "mine")
    with pytest.raises(SystemExit, match=f"{name}: was not written by this command.*--overwrite"):
        doob(*command, "out")
    assert listing("out") == [name] and Path("out", name).read_text() == "mine"
    doob(*command, "out", "--overwrite")
    assert len(listing("out")) > 1


def test_write_result_keeps_a_users_metrics():
    evaluator = Evaluator()
    evaluator.add("a", np.eye(20), None, np.eye(20))
    for _ in range(2):
        write_result(evaluator.result(), "out")
    Path("out/metrics.json").write_text("{}")
    with pytest.raises(UserError, match="metrics.json: was not written by this command, or was"):
        write_result(evaluator.result(), "out")


def test_two_predictions_at_once_take_turns_and_lose_nothing():
    with OutputFolder(Path("out")):
        runs = [start_doob(*PREDICT, folder) for folder in ("day", "night")]
        for run in runs:
            assert "Waiting for another run" in run.stderr.readline()
        with pytest.raises(SystemExit, match="out: another run is using it"):
            doob(*EVALUATE, "out")
    errors = [run.communicate(timeout=200)[1] for run in runs]
    assert sorted(run.returncode for run in runs) == [0, 1]
    assert "was not made from this input" in "".join(errors)


def test_the_next_run_removes_what_a_killed_one_left():
    die = (
        "import os, doob_jax.video.stages.export as e; e.Overlay.__call__ = lambda *_: os._exit(9)"
    )
    assert start_doob("video", "day", "--out", "out", before=die).wait(300) == 9
    assert listing("out")
    for name in ".partial-k3j_x9ab/boundaries/00000.png", f".partial-{32 * 'a'}.npz":  # of format 1
        write_text(Path("out", name), "")
    write_text(Path("out/.partial-download/mine.txt"), "")
    doob("video", "day", "--out", "out")
    assert listing("out") == [".partial-download/mine.txt", "boundaries/00000.png", "overlay.mp4"]


def test_labels_keep_their_photo_but_never_two_of_them():
    write_png(Path("masks/a.png"), np.pad(np.ones((20, 20), np.uint8), 22))
    doob("labels", "masks", "masks", "--images", "day", "--out", "out")
    doob("labels", "masks", "masks", "--out", "out")
    assert "images/a.png" in listing("out")
    os.rename("day/a.png", "day/a.PNG")
    doob("labels", "masks", "masks", "--images", "day", "--out", "out")
    assert listing("out") == ["images/a.PNG", "labels/a.h5", "previews/a.png"]


def test_files_stay_known_wherever_a_replacement_is_interrupted(monkeypatch):
    rename = os.rename
    for moves in range(3):
        write(["a", "b", "old"])
        left = iter(range(moves))

        def interrupted(*paths, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            rename(*paths)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(os, "rename", interrupted)
            write(["a", "b", "c"])
        write(["b"])
        assert listing("out") == ["b"]


def test_a_file_that_appears_or_is_edited_during_the_work_is_kept():
    write(["a"])
    for name in "ab":
        with (
            pytest.raises(UserError, match=f"{name}: was not written"),
            OutputFolder(Path("out")) as out,
            out.replacing(GROUP) as staging,
        ):
            write_text(staging / name, "ours")
            Path("out", name).write_text("mine")
        assert Path("out", name).read_text() == "mine"


def test_threads_keep_within_the_memory_budget():
    budget, held, most = MemoryBudget(), [], []

    def work(size):
        with budget.reserve(size):
            held.append(size)
            time.sleep(0.01)
            most.append(list(held))
            held.remove(size)

    sizes = np.random.default_rng(0).choice([BUDGET // 5, BUDGET // 2, 3 * BUDGET], 20).tolist()
    threads = [threading.Thread(target=work, args=[size]) for size in sizes]
    for step in "start", "join":
        for thread in threads:
            getattr(thread, step)()
    assert len(most) == 20 and all(sum(each) <= BUDGET or len(each) == 1 for each in most)


def test_scoring_dense_maps_keeps_to_the_stated_memory():
    truth = np.zeros((770, 1154), np.uint8)
    truth[385, 100:1000] = truth[100:700, 577] = 255
    for name in "abcd":
        write_png(Path(f"lines/{name}.png"), truth)
        write_png(Path(f"flat/{name}.png"), np.full_like(truth, 128))
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    options = ["--tolerance", "0.1", "--protocol", "doobnet", "--thresholds", "1", "--out", "out"]
    printed = output_of(start_doob("evaluate", "flat", "lines", *options, before=peak))
    assert int(printed.split("VmHWM:")[1].split()[0]) < 1_300_000  # kB
