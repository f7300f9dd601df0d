"""Files of format 1 open, and their folders are known as ours.

The archive holds what release 0.1.0 wrote for the generated files in its `inputs/`.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import doob_jax
import tfds_builders
from doob_jax.data.annotations import read_annotations
from doob_jax.data.images import read_image, read_map, write_png
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.predictions import read_prediction
from doob_jax.evaluation.result_files import read_summary
from doob_jax.video import process
from tests.helpers import doob, listing

TRAIN = (
    "train --config smoke --workdir run --config.data.name=folder --config.data.source=labelled "
    "--config.data.dir=builds --config.data.validation=0.3 --config.model.widths=(4,) "
    "--config.model.area=1280 --config.data.augment.crop=32 --config.optimiser.name=sgd "
    "--config.optimiser.learning_rate=0.01 --config.optimiser.average=0 "
    "--config.train.batch_size=2 --config.train.steps=40"
)
PREDICT = "predict inputs/photos/ant.png --model run --out predicted"
EVALUATE = "evaluate predicted labelled --ids inputs/ids.txt --thresholds 9 --out"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def scores(folder):
    return json.loads(Path(folder, "metrics.json").read_text())["occlusion"]


def test_weights_give_the_stored_predictions():
    for name in "ant.npz", "bee.mat":
        found = doob_jax.load("run")(f"inputs/photos/{name[:3]}.png")
        np.testing.assert_allclose(
            found.boundary, read_prediction(f"predicted/{name}")[0], atol=1e-4
        )


def test_video_weights_give_the_stored_maps():
    found = [frame.boundary for frame in process("inputs/clip.mp4", "video_run")]
    stored = [read_map(path) / 255 for path in sorted(Path("video/boundaries").iterdir())]
    assert np.abs(np.subtract(found, stored)).mean() < 0.1 * np.mean(stored)


def test_labels_and_their_build_open():
    test = tfds_builders.open_split(tfds_builders.prepare("folder", None, "builds"), "test")
    ((name, image, built),) = test
    np.testing.assert_array_equal(image, read_image(f"inputs/photos/{name}.png"))
    np.testing.assert_equal(read_annotations(f"labelled/labels/{name}.h5"), built)
    (stored,), fresh = built, from_masks(read_map(f"inputs/masks/{name}.png"))
    np.testing.assert_equal(stored._replace(theta=None), fresh._replace(theta=None))
    np.testing.assert_allclose(stored.theta, fresh.theta, atol=1e-6)  # CPUs round arctan2 apart


def test_predictions_give_the_stored_result():
    doob(*EVALUATE.split(), "again")
    assert scores("again") == pytest.approx(scores("result"))
    assert read_summary(Path("result"), "").metrics["occlusion"] == scores("result")


def test_a_run_resumes_from_its_checkpoint_on_its_own_split():
    before, weights = scores("run/validation"), Path("run/model.safetensors").read_bytes()
    with pytest.raises(SystemExit, match="has finished.*learning_rate was 0.01"):
        doob(*TRAIN.split(), "--config.optimiser.learning_rate=0.1")
    doob(*TRAIN.split())
    assert scores("run/validation") == pytest.approx(before, abs=0.01)
    assert Path("run/model.safetensors").read_bytes()[-40_000:] == weights[-40_000:]
    doob(*TRAIN.split(), "--config.train.steps=42")
    history = json.loads(Path("run/config.json").read_text())["history"]
    assert [each["to_step"] for each in history] == [40, 42]
    assert len(list(Path("builds/folder").glob("*_array_record"))) == 1


@pytest.mark.parametrize(
    "command",
    [
        f"{PREDICT} --pictures --contours",
        "predict inputs/photos/bee.png --model run --out predicted --format mat",
        "labels masks inputs/masks --images inputs/photos --out labelled",
        f"{EVALUATE} result",
        "evaluate predicted inputs/lines --out plain_result",
        "compare result run --out comparison",
        "video inputs/clip.mp4 --model video_run --out video",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_command_replaces_what_it_wrote_then(command):
    out = Path(command.split("--out ")[1].split()[0])
    before = {name: (out / name).stat().st_ino for name in listing(out)}
    doob(*command.split())
    assert any((out / name).stat().st_ino != number for name, number in before.items())


def test_old_extras_are_removed_but_a_users_files_among_them_are_not():
    mine = read_map("inputs/lines/ant.png")
    write_png(Path("predicted/boundary/ant.png"), mine)
    Path("predicted/ant.mat").write_text("labels")
    doob(*PREDICT.split())
    assert listing("predicted") == [
        "ant.mat",
        "ant.npz",
        "ant.png",
        "bee.mat",
        "bee.png",
        "boundary/ant.png",
    ]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{EVALUATE} result", "result/eval_bdry_occ_e.txt"),
        ("evaluate predicted inputs/lines --out plain_result", "plain_result/report.html"),
        ("compare result --out comparison", "comparison/scores.md"),
        ("video inputs/clip.mp4 --model video_run --out video", "video/overlay.mp4"),
        (TRAIN, "run/metrics.json"),
    ],
    ids=lambda text: text.split()[0],
)
def test_a_users_file_in_an_old_folder_is_kept(command, name):
    Path(name).write_text("0 0 0 0 0 0 0 0")
    with pytest.raises(SystemExit, match=f"{name}: was not written by this command"):
        doob(*command.split())


def test_a_runs_own_scores_are_not_replaced_by_another_evaluation():
    with pytest.raises(SystemExit, match="metrics.json: was not written by this command"):
        doob(*EVALUATE.split(), "run")
