"""Whole runs: learning, resuming, refusing, fine-tuning and distilling."""

import json
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import doob_jax
from doob_jax import main
from doob_jax.data.images import write_png
from doob_jax.data.scenes import make_scene
from doob_jax.errors import UserError
from doob_jax.inference.weights import load_model
from doob_jax.training.loop import CACHE
from tests.piod_files import write_piod
from tests.tiny import TINY, write_dinov2


def train(workdir, *overrides):
    main.run("smoke", workdir, [*TINY, *(f"--config.{override}" for override in overrides)])
    return (workdir / "model.safetensors").read_bytes()


def scores(workdir):
    return json.loads((workdir / "metrics.json").read_text())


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
    assert 0 < doob_jax.load(finished).threshold < 1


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


def test_fine_tuning_starts_from_the_model(finished, tmp_path):
    train(tmp_path / "same", f"train.init={finished}", "train.steps=0")
    assert scores(tmp_path / "same")["occlusion"] == scores(finished)["occlusion"]
    with pytest.raises(UserError, match="model.widths"):
        train(tmp_path / "other", f"train.init={finished}", "model.widths=(4, 4)")


def test_cached_context_and_teacher_give_the_uncached_weights(finished, tmp_path):
    write_png(tmp_path / "photos" / "photo.png", make_scene(5000).image)
    overrides = [
        f"model.context={write_dinov2(tmp_path / 'dinov2')}",
        "model.context_width=8",
        f"train.teacher={finished}",
        f"data.unlabelled={tmp_path / 'photos'}",
        "data.validation=0.996",  # so that few images train, and their crops repeat
        "data.views=1",
    ]
    cached = train(tmp_path / "cached", *overrides)
    assert cached == train(tmp_path / "uncached", *overrides, "train.cache_gb=0")
    assert not (tmp_path / "cached" / CACHE).exists()
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(load_model(tmp_path / "cached")[1]))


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
    assert 0 <= scores(tmp_path / "run")["occlusion"]["ods"] <= 1
