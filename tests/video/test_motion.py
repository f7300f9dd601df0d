"""The default video method: its labels, its evidence and its training."""

import json

import numpy as np
import pytest
from clips import colourful_is_nearer, frames_of, motion_config, moving_disc, pattern, write_set

from doob_jax import losses, orientation
from doob_jax.data.annotations import write_annotations
from doob_jax.data.images import write_png
from doob_jax.data.labels.masks import from_masks
from doob_jax.datasets.cutouts import make_clip
from doob_jax.errors import UserError
from doob_jax.training.monitor import Monitor
from doob_jax.video import process
from doob_jax.video.experiment import lessons, motion_run
from doob_jax.video.experiment.footage import from_objects, open_footage
from doob_jax.video.stages.flow import with_flow
from doob_jax.video.stages.steadying import with_foresight
from tests.helpers import listing


def test_training_beats_the_image_model_on_a_held_out_video(motion_workdir):
    scores = json.loads((motion_workdir / "metrics.json").read_text())["sources"]["source"]
    assert scores["video"]["f1"] > max(scores["image model"]["f1"], 0.85)
    assert scores["video"]["ownership_accuracy"] > 0.9


def test_a_still_shot_gets_the_image_models_own_maps(motion_workdir):
    image = frames_of(9, 1)[0]
    boundary, theta = colourful_is_nearer(image)
    for frame in process([image] * 4, motion_workdir, colourful_is_nearer):
        assert frame.boundary == pytest.approx(boundary, abs=1e-3)
        assert abs(orientation.wrap(frame.orientation - theta))[boundary > 0.1].max() < 0.01


@pytest.mark.parametrize("alpha", [0.5, 0.85])
def test_a_models_own_map_is_a_target_that_leaves_it_as_it_is(alpha):
    logits = np.linspace(-4, 4, 81)
    labels = losses.label_for(1 / (1 + np.exp(-logits)), alpha=alpha)
    costs = losses.balanced_cross_entropy(logits, labels[:, None], alpha=alpha)
    assert np.argmin(costs, axis=1).tolist() == [*range(81)]


def test_one_marked_object_counts_only_near_its_outline():
    _, mask, _ = next(moving_disc(0, 1))
    lines = from_objects(np.uint16(mask), np.full(mask.shape, 255, np.uint8))
    y, x = np.argwhere(mask).mean(0).astype(int)
    assert lines.ignore[y, x] and lines.ignore[0, -1] and not lines.ignore[y, x + 15]
    assert np.array_equal(lines.theta, from_masks(mask).theta)


def test_classes_give_sides_and_a_kerb_is_no_boundary():
    objects = np.uint16([[0, 0, 0], [1, 8, 1], [3, 3, 4]]).repeat(20, 0).repeat(20, 1)
    boundary, theta = lines = from_objects(objects, np.uint8([0, 2, 0, 1, 1, 0, 0, 0, 4])[objects])
    assert not boundary[45:].any() and not lines.ignore[45:].any()
    assert orientation.normal(theta[20, 10]) == pytest.approx((0, 1), abs=0.01)  # below the sky
    assert orientation.normal(theta[30, 20]) == pytest.approx((1, 0), abs=0.01)  # the car
    assert np.isnan(theta[39:41, 10][boundary[39:41, 10]]).all()


def test_held_out_frames_and_their_neighbours_are_not_trained_on(tmp_path):
    footage = open_footage(write_set(tmp_path, videos=1, length=20), folds=(2,), gap=1)
    times = [
        [[int(files[0].stem[5:]) for files, _ in shot.frames] for shot in shots]
        for shots in footage[:2]
    ]
    assert times == [[[*range(7)], [*range(13, 20)]], [[*range(8, 12)]]]


def test_boundary_files_are_used_at_the_working_size_and_turned_round(tmp_path):
    write_set(tmp_path, videos=1, length=2)
    masks = [mask for _, mask, _ in moving_disc(0, 2)]
    for time, mask in enumerate(masks):  # the disc is a hole, unlike in its objects' map
        write_annotations(tmp_path / f"clip0/labels/frame{time}.h5", [from_masks(1 - mask)])
    (shot,) = open_footage(tmp_path, (), 0).training
    image, (boundary, theta) = next(iter(lessons.turned_round(shot.read(32 * 48))))
    y, x = np.nonzero(boundary) - np.argwhere(masks[1][::2, ::-2]).mean(0)[:, None]
    assert image.shape[:2] == boundary.shape == (32, 48) and abs(np.hypot(x, y) - 7.3).max() < 1.5
    assert orientation.agree(theta[boundary], orientation.from_normal(x, y)).all()


def test_cut_outs_are_seeded_and_their_outlines_move(tmp_path):
    write_png(photo := tmp_path / "photo.png", pattern(0))
    clips = [list(make_clip(seed, [photo], 2)) for seed in range(6)]
    assert np.array_equal(clips[0][1][0], list(make_clip(0, [photo], 2))[1][0])
    moved = [(first.boundary != last.boundary).any() for (_, first), (_, last) in clips]
    assert moved == [first.boundary.any() for (_, first), _ in clips] and any(moved)


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    write_png(tmp_path / "photos/photo.png", pattern(0))
    keys = "train.steps=4", "train.checkpoint_every=2", "eval.cross_validate=False"
    keys += f"data.photos={tmp_path / 'photos'}", "data.cutouts=1", "data.held_out.source=()"
    config = motion_config(write_set(tmp_path / "set", videos=1, length=2), *keys)
    motion_run.run(config, tmp_path / "whole", colourful_is_nearer)

    def die(monitor, step, *_):
        if step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Monitor, "update", die)
        motion_run.run(config, tmp_path / "parts", colourful_is_nearer)
    motion_run.run(config, tmp_path / "parts", lambda _: pytest.fail("analysed again"))
    whole, parts = (tmp_path / f"{name}/model.safetensors" for name in ("whole", "parts"))
    assert whole.read_bytes() == parts.read_bytes()
    assert not any("cache" in name for name in listing(tmp_path / "parts"))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("data.source=", "give --config.data.source"),
        ("model.image_model=", "image_model is empty"),
        ("data.crop=0", "data.crop is 0"),
        ("data.held_out.source=(0,1,2,3,4)", "no video is left"),
    ],
)
def test_bad_configs_are_refused(tmp_path, key, message):
    config = motion_config(write_set(tmp_path / "set", videos=5, length=2), key)
    with pytest.raises(UserError, match=message):
        motion_run.run(config, tmp_path / "run", colourful_is_nearer)


@pytest.mark.parametrize("length", [1, 5, 18, 19, 43])
def test_foresight_carries_maps_back_along_the_flow_and_not_across_a_cut(length):
    shot = [np.roll(pattern(0), time, 1) for time in range(length)]
    frames = [*with_flow([*shot, pattern(1)], "dis")]
    maps = np.zeros((length + 1, *frames[0].grey.shape, 1), np.float32)
    maps[length - 1, :, length + 9 : length + 14], maps[length] = 1, 100
    found = [*with_foresight(zip(frames, maps, strict=True), memory=1)]
    assert all(frame is own for frame, (own, _) in zip(frames, found, strict=True))
    for time in range(max(length - 7, 0), length):
        line = found[time][1][30, [time + 7, time + 12, time + 17], 0]
        assert line == pytest.approx([0, 1 / (length - time), 0], abs=0.06)
