"""Whole runs: learning, resuming, refusing, fine-tuning and distilling."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import doob_jax
from doob_jax import main
from doob_jax.data.annotations import write_annotations
from doob_jax.data.images import write_png
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.weights import shipped_file
from doob_jax.datasets.scenes import make_scene
from doob_jax.errors import UserError
from doob_jax.evaluation import Evaluator
from doob_jax.inference.weights import load_model
from doob_jax.outputs import write_text
from doob_jax.training.run_directory import CACHE
from doob_jax.training.splits import open_splits
from doob_jax.training.teacher import taught_items
from tests.helpers import doob, listing, start_doob
from tests.piod_files import write_piod
from tests.tiny import TINY, write_dinov2


def train(workdir, *overrides):
    main.run("smoke", workdir, [*TINY, *(f"--config.{override}" for override in overrides)])
    return (workdir / "model.safetensors").read_bytes()


def scores(workdir):
    return json.loads((workdir / "metrics.json").read_text())


def score_as_a_user(workdir, examples, count):
    predictor, evaluator = doob_jax.load(workdir), Evaluator()
    for name, image, truth in map(examples.__getitem__, range(count)):
        found = predictor(image)
        evaluator.add(name, found.thin, found.orientation, truth, delivered=True)
    return evaluator.result()


LONG = ("train.steps=150", "train.checkpoint_every=10")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    train(workdir, *LONG)
    return workdir


def test_a_run_learns_and_leaves_its_results(finished, tmp_path):
    train(tmp_path, "train.steps=0")
    before, after = scores(tmp_path), scores(finished)
    assert after["images"] == 3
    assert after["boundary"]["ods"] > before["boundary"]["ods"] + 0.2
    assert after["occlusion"]["ods"] > before["occlusion"]["ods"] + 0.15
    (events,) = (finished / "tensorboard").iterdir()
    for tag in (b"train/loss", b"validation/occlusion_ods", b"validation/image0"):
        assert tag in events.read_bytes()
    validation, thresholds = open_splits("scenes", "", "", 0.01).validation.examples, set()
    for workdir in tmp_path, finished:
        thresholds.add(threshold := doob_jax.load(workdir).threshold)
        assert threshold == score_as_a_user(workdir, validation, 3).best_threshold
    assert len(thresholds) == 2


def test_a_killed_run_ends_with_the_same_weights(finished, tmp_path):
    command = [sys.executable, "-m", "doob_jax.main", "--config", "configs/smoke.py"]
    command += ["--workdir", tmp_path, *TINY, *(f"--config.{override}" for override in LONG)]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not any(tmp_path.glob("checkpoints/[0-9]0")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "checkpoints" / "150").exists()
    assert train(tmp_path, *LONG) == (finished / "model.safetensors").read_bytes()


def test_sigterm_saves_and_stops_and_a_second_run_meanwhile_is_refused(finished, tmp_path):
    overrides = [*TINY, *(f"--config.{override}" for override in LONG)]
    command = ["train", "--config", "smoke", "--workdir", tmp_path, *overrides]
    rare = ["--config.train.checkpoint_every=1000", "--config.data.workers=1"]
    process = start_doob(*command, *rare, start_new_session=True)
    while process.poll() is None and not any(
        b"train/loss" in path.read_bytes() for path in tmp_path.glob("tensorboard/*")
    ):
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGSTOP)
    try:
        with pytest.raises(SystemExit, match="another run is using it"):
            doob(*command)
    finally:
        os.killpg(process.pid, signal.SIGTERM)  # as Slurm does, to the input workers too
        os.killpg(process.pid, signal.SIGCONT)
    printed, errors = process.communicate(timeout=200)
    (saved,) = (tmp_path / "checkpoints").iterdir()
    assert process.returncode == 143 and "Traceback" not in errors
    assert f"Stopped at step {saved.name}" in printed and 20 <= int(saved.name) < 150
    assert train(tmp_path, *LONG) == (finished / "model.safetensors").read_bytes()


def test_a_truncated_checkpoint_gives_way_to_the_one_before(finished, tmp_path, caplog):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)

    def truncate(step):
        files = (path for path in (tmp_path / "checkpoints" / step).rglob("*") if path.is_file())
        os.truncate(max(files, key=lambda path: path.stat().st_size), 1000)

    truncate("150")
    assert train(tmp_path, *LONG) == (finished / "model.safetensors").read_bytes()
    assert "150: is damaged, so the run resumes from step 140" in caplog.text
    truncate("140")
    truncate("150")
    with pytest.raises(UserError, match="every checkpoint is damaged"):
        train(tmp_path, *LONG)


def test_a_failed_write_gives_one_message(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))"
    process = start_doob("train", "--config=smoke", "--workdir", tmp_path, *TINY, before=limit)
    lines = process.communicate(timeout=200)[1].splitlines()
    (message,) = (line for line in lines if line and not line.startswith(("train:", "Grain")))
    assert process.returncode == 1 and "checkpoint cannot be written (File too large)" in message


@pytest.mark.parametrize("change", ["optimiser.learning_rate=0.001", "train.batch_size=3"])
def test_a_finished_run_takes_another_recipe_only_for_more_steps(finished, tmp_path, change):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    key, value = change.split("=")
    with pytest.raises(UserError, match=f"has finished.*{key} was .* and is {value}"):
        train(tmp_path, *LONG, change)
    assert (tmp_path / "config.json").read_text() == (finished / "config.json").read_text()
    train(tmp_path, "train.steps=152", change)
    first, second = json.loads((tmp_path / "config.json").read_text())["history"]
    assert [(each["from_step"], each["to_step"]) for each in (first, second)] == [
        (0, 150),
        (150, 152),
    ]
    assert first[key] != second[key] == float(value)
    shutil.rmtree(tmp_path / "checkpoints")  # the model alone is a finished run too
    with pytest.raises(UserError, match="has finished"):
        train(tmp_path, "train.steps=152")


@pytest.mark.parametrize(
    "name", ["config.json", "metrics.json", "eval_bdry.txt", "validation/per_image.csv"]
)
def test_a_user_s_files_in_the_workdir_are_refused_before_training(tmp_path, name):
    write_text(tmp_path / name, '{"mine": 1}')
    with pytest.raises(UserError, match=f"{name}: was not written by this command"):
        train(tmp_path)
    assert listing(tmp_path) == [name] and (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_bucket_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for where in (
        ["--workdir=gs://bucket/run"],
        ["--config.data.dir=s3://b", "--config.data.name=piod"],
    ):
        with pytest.raises(SystemExit, match="://b.* must be a folder on a disk"):
            doob("train", "--config=smoke", *where)
    assert not list(tmp_path.iterdir())


def large_photos(folder, size):
    """Writes two bright grids of `size` with their labels, and returns the overrides for them."""
    ids = np.zeros(size, np.uint8)
    for top, left in np.ndindex(4, 6):
        ids[size[0] // 4 * top :, size[1] // 6 * left :][20 : size[0] // 6, 20 : size[1] // 8] = 1
    truth = from_masks(ids)
    write_png(folder / "images/a.png", ids * 200)
    write_annotations(folder / "labels/a.h5", [truth])
    for part, suffix in ("images", "png"), ("labels", "h5"):
        os.link(folder / part / f"a.{suffix}", folder / part / f"b.{suffix}")
    return ["data.name=folder", f"data.source={folder}", f"data.dir={folder / 'built'}"]


def test_labels_of_24_megapixels_are_scored_on_the_contours_delivered(finished, tmp_path):
    data = large_photos(tmp_path / "data", (4000, 6000))
    train(tmp_path / "run", *data, f"train.init={finished}", "train.steps=0", "model.area=40000")
    assert scores(tmp_path / "run")["boundary"]["ods"] > 0.6


def test_the_model_is_saved_though_scoring_fails(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("doob_jax.evaluation.matching.problem.MAX_RADIUS", 0)
    with pytest.raises(UserError, match="model.safetensors is saved, but cannot be scored"):
        train(tmp_path, "train.validate_every=2")
    assert "Step 2 is not validated" in caplog.text
    assert load_model(tmp_path).architecture.widths == (8, 8)


def test_another_config_is_refused_by_key(finished):
    with pytest.raises(UserError, match=r"data.augment.flip was True.*model.area was 9216"):
        train(finished, *LONG, "data.augment.flip=false", "model.area=4096")
    with pytest.raises(UserError, match="past train.steps=4"):
        train(finished)
    assert scores(finished)["images"] == 3


def test_someone_else_s_model_is_not_overwritten(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"mine")
    with pytest.raises(UserError, match="another --workdir"):
        train(tmp_path)


def test_a_user_s_cache_folder_in_the_workdir_is_kept(tmp_path):
    (tmp_path / "cache").mkdir()
    train(tmp_path, "train.steps=0")
    assert (tmp_path / "cache").exists()


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_checkpoint(tmp_path):
    good = train(tmp_path, "train.steps=2")
    with pytest.raises(UserError, match="not finite at step"):
        train(tmp_path, "train.steps=20", "optimiser.learning_rate=1e30")
    assert [path.name for path in (tmp_path / "checkpoints").glob("[0-9]*")] == ["2"]
    assert train(tmp_path, "train.steps=2") == good


def test_fine_tuning_starts_from_the_model(finished, tmp_path, capsys):
    train(tmp_path / "same", f"train.init={finished}", "train.steps=0")
    assert scores(tmp_path / "same")["occlusion"] == scores(finished)["occlusion"]
    train(tmp_path / "tuned", f"train.init={finished}", "optimiser.learning_rate=0.1")
    start, own = (scores(tmp_path / "tuned" / part) for part in ("validation/start", "validation"))
    assert start == scores(finished / "validation") != own
    assert (
        f"where it started, 3 images: boundary ODS {start['boundary']['ods']:.3f}"
        in capsys.readouterr().out
    )
    with pytest.raises(UserError, match="model.widths"):
        train(tmp_path / "other", f"train.init={finished}", "model.widths=(4, 4)")


def test_a_run_resumes_after_its_starting_model_is_replaced(finished, tmp_path):
    init = shutil.copy(finished / "model.safetensors", tmp_path / "init.safetensors")
    keys = f"train.init={init}", "eval.test=False"
    weights = train(tmp_path / "run", *keys)
    shutil.copy(shipped_file("fast"), init)
    assert train(tmp_path / "run", *keys) == weights


def test_cached_context_and_teacher_give_the_uncached_weights(finished, tmp_path):
    write_png(tmp_path / "photos" / "photo.png", make_scene(5000).image)
    overrides = [
        f"model.context={write_dinov2(tmp_path / 'dinov2')}",
        "model.context_width=8",
        f"train.teacher={finished}",
        f"data.unlabelled={tmp_path / 'photos'}",
        "data.validation=0.996",  # so that few images train, and their crops repeat
        "data.views=1",
        "data.scales=(1, 2)",
    ]
    cached = train(tmp_path / "cached", *overrides)
    assert cached == train(tmp_path / "uncached", *overrides, "train.cache_gb=0")
    assert not (tmp_path / "cached" / CACHE).exists()
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(load_model(tmp_path / "cached")[1]))


@pytest.mark.parametrize(("in_turn", "count"), [(False, 9), (True, 3)])
def test_a_teacher_labels_each_image_at_every_scale_or_at_one(finished, tmp_path, in_turn, count):
    splits = open_splits("scenes", "", "", 0)._replace(labelled=[(0, 0), (1, 0), (2, 0)])
    items = taught_items(str(finished), splits, [], (1, 2, 3), in_turn, tmp_path, np.float32)
    assert len(items) == len(list(tmp_path.glob("*/*.safetensors"))) == count


def test_the_piod_config_trains_doobnet_on_piod_s_layout(tmp_path):
    write_piod(tmp_path / "piod")
    overrides = [
        f"--config.data.source={tmp_path / 'piod'}",
        f"--config.data.dir={tmp_path / 'built'}",
        "--config.data.augment.crop=64",
        "--config.model.encoder=resnet18",
        "--config.train.pretrained=",
        "--config.train.accumulate=1",
        "--config.train.steps=2",
    ]
    main.run("configs/piod.py", tmp_path / "run", overrides)
    test_ids = (tmp_path / "piod" / "val_doc_2010.txt").read_text().split()
    assert scores(tmp_path / "run")["images"] == len(test_ids)
    assert (tmp_path / "run" / "test_ids.txt").read_text().split() == sorted(test_ids)
    doob(
        "predict",
        tmp_path / "piod/JPEGImages",
        "--model",
        tmp_path / "run",
        "--out",
        tmp_path / "p",
    )
    doob("evaluate", tmp_path / "p", tmp_path / "piod", "--out", tmp_path / "result")
    by_hand = scores(tmp_path / "result")["boundary"]
    assert scores(tmp_path / "run")["boundary"] == by_hand and by_hand["ods"] > 0
