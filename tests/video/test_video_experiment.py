"""Training and cross-validation."""

import json

import numpy as np
import pytest
import safetensors.numpy
from clips import colourful_is_nearer, frames_of, moving_disc, write_set

from doob_jax.datasets.video_sets import LabelledFrame, assign_folds
from doob_jax.errors import UserError
from doob_jax.video import process
from doob_jax.video.experiment import report, store
from doob_jax.video.experiment import run as experiment
from doob_jax.video.experiment.store import store_frames
from doob_jax.video.experiment.training import Recipe, Trainer
from doob_jax.video.experiment.validation import Validator
from doob_jax.video.stages.forest import Growth
from doob_jax.video.stages.model import load_model, save_model
from doob_jax.video.stages.settings import Settings
from tests.helpers import listing


def test_the_experiment_learns_and_writes_every_table(video_workdir):
    assert all((video_workdir / name).stat().st_size for name in report.FILES)
    metrics = json.loads((video_workdir / "metrics.json").read_text())
    methods = metrics["methods"]
    assert methods["full system"]["f1"] > 0.9 > methods["gradient, thinned"]["f1"]
    assert methods["appearance+flow+geometry, smoothed"]["f1"] > 0.85
    assert methods["full system"]["flicker"] < methods["refined"]["flicker"]
    assert methods.keys() >= {"appearance, unary", "appearance+flow, per frame", "window 3"}
    assert len(methods["image model"]["f1_by_fold"]) == 5
    assert metrics["stages"]["super-voxel boundary recall"] > 0.9
    assert metrics["stages"]["super-voxel lifetime in frames"] > 3
    assert metrics["importance"].keys() >= {"flow", "flow/round_trip", "geometry/sky_upper"}
    assert metrics["protocol"]["folds"] == "by video"


@pytest.fixture
def trainer(tmp_path):
    """A trainer on one video of 20 frames, in blocks of 4 with a gap of 1."""
    (folds,) = assign_folds([20])
    frames = (
        LabelledFrame("run", fold, image, objects.astype(np.uint16), classes)
        for fold, (image, objects, classes) in zip(folds, moving_disc(0, 20), strict=True)
    )
    stored = list(store_frames(frames, tmp_path / "frames", Settings(), colourful_is_nearer))
    small = Growth(trees=3)
    return lambda: Trainer(stored, [], Recipe(small, small, refiner_steps=20, gap=1))


def test_no_stage_is_changed_by_the_labels_in_or_near_a_held_out_fold(trainer, tmp_path):
    def train():
        fresh = trainer()
        held_out = fresh.fold(2)
        examples = fresh.examples(held_out)
        classifier = fresh.classifier(examples)
        kernels = [kernel for kernel, _ in fresh.refiner(examples, held_out).layers]
        return [*fresh.geometry(held_out).forest, *classifier.unary, *classifier.pairwise, *kernels]

    def spoil(time):
        path = tmp_path / "frames" / f"{time}.safetensors"
        tensors = safetensors.numpy.load_file(path)
        for name in ("truth.boundary", "truth.classes"):
            tensors[name] = np.roll(tensors[name], 20, axis=0)
        safetensors.numpy.save_file(tensors, path)

    before = train()
    for time in range(7, 13):
        spoil(time)
    assert all(map(np.array_equal, before, train()))
    spoil(13)
    assert not all(map(np.array_equal, before, train()))


def test_geometric_features_come_from_a_classifier_that_never_saw_their_fold(trainer, tmp_path):
    # Only the first block has sky, so a classifier that says "sky" there has seen it.
    for time in range(4):
        path = tmp_path / "frames" / f"{time}.safetensors"
        tensors = safetensors.numpy.load_file(path)
        safetensors.numpy.save_file(tensors | {"truth.classes": tensors["truth.classes"] * 0}, path)
    examples = trainer().examples()
    sky = examples.edgelets.inputs[:, examples.names.index("geometry/sky_upper")]
    assert not sky[examples.origins < 4].any()
    assert sky[examples.origins >= 4].any()


def test_the_papers_method_alone_trains_without_classes_or_an_image_model(small_config, tmp_path):
    source = write_set(tmp_path / "set", videos=5, length=3, classes=False)
    overrides = ["--config.model.image_model=", "--config.eval.cross_validate=False"]
    experiment.run(small_config(source, *overrides), tmp_path / "run")
    assert listing(tmp_path / "run") == ["config.json", "model.safetensors"]
    with pytest.raises(UserError, match="train.edgelets.trees was 10 and is 4"):
        other = small_config(source, *overrides, "--config.train.edgelets.trees=4")
        experiment.run(other, tmp_path / "run")
    assert load_model(tmp_path / "run").geometry is None
    last = list(process(frames_of(9, 3), tmp_path / "run"))[-1]
    assert last.boundary.max() > 0.5
    assert np.isnan(last.orientation).all()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.flow=farneback", "flow is dis or quick_dis or tvl1"),
        ("model.window=0", "window must be at least 1"),
        ("train.edgelets.trees=0", "trees must be at least 1"),
        ("eval.windows=(0,)", "eval.windows"),
        ("data.geometry_source={source}", "two data sources are the same"),
        ("train.gap=10", "too few labelled frames"),
    ],
)
def test_bad_configs_are_refused(small_config, tmp_path, override, message):
    source = write_set(tmp_path / "set", videos=1, length=5)
    config = small_config(source, f"--config.{override.format(source=source)}")
    with pytest.raises(UserError, match=message):
        experiment.run(config, tmp_path / "run", colourful_is_nearer)


def test_a_stopped_run_resumes_with_the_same_result(small_config, tmp_path, monkeypatch):
    source = write_set(tmp_path / "set", videos=5, length=2, classes=False)
    config = small_config(source, "--config.train.truth=grouped", "--config.train.refiner_steps=5")
    experiment.run(config, tmp_path / "whole", colourful_is_nearer)
    calls, score = [], Validator.run

    def stopping(work):
        def counted(*args):
            calls.append(work)
            if calls.count(work) == 3:
                raise KeyboardInterrupt
            return work(*args)

        return counted

    monkeypatch.setattr(Validator, "run", stopping(score))
    monkeypatch.setattr(store, "segment", stopping(store.segment))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            experiment.run(config, tmp_path / "parts", colourful_is_nearer)
    experiment.run(config, tmp_path / "parts", colourful_is_nearer)
    assert (calls.count(score), len(calls)) == (6, 12)
    assert listing(tmp_path / "parts") == listing(tmp_path / "whole")
    whole, parts = ((tmp_path / f"{name}/metrics.json").read_text() for name in ("whole", "parts"))
    assert whole == parts and json.loads(whole)["stages"]["super-voxel boundary recall"] == 1


def test_another_kind_of_model_is_neither_loaded_nor_replaced(small_config, tmp_path):
    safetensors.numpy.save_file({"kernel": np.zeros(3)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="safetensors: was not written by .* --workdir"):
        experiment.run(small_config(tmp_path), tmp_path)
    with pytest.raises(UserError, match="model.safetensors: is not .* video model is needed"):
        load_model(tmp_path)
    with pytest.raises(UserError, match="fast.safetensors: is an image model"):
        load_model("fast")


def test_a_damaged_model_is_refused(video_workdir, tmp_path):
    model, path = load_model(video_workdir), tmp_path / "video.safetensors"
    save_model(path, model)
    assert path.read_bytes() == (video_workdir / "model.safetensors").read_bytes()
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match="video.safetensors: damaged"):
        load_model(path)
    looping = model.classifier.unary._replace(children=model.classifier.unary.children * 0)
    save_model(path, model._replace(classifier=model.classifier._replace(unary=looping)))
    with pytest.raises(UserError, match="unary forest is damaged"):
        load_model(path)
