"""The generator and `doob video`."""

import itertools
import json
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import skimage.data
from clips import SHAPE, colourful_is_nearer, frames_of, moving_disc, pattern, write_video

from doob_jax import orientation
from doob_jax.cli import main
from doob_jax.data.annotations import write_annotations
from doob_jax.data.images import read_map, write_png
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.predictions import read_prediction
from doob_jax.data.video_files import VideoReader
from doob_jax.errors import UserError
from doob_jax.video import process
from doob_jax.video.experiment.truth import borders, dilate
from doob_jax.video.stages import pipeline
from doob_jax.video.stages.model import DEFAULT
from doob_jax.viz.video_overlay import Overlay
from tests.helpers import listing


@pytest.fixture(params=["video_workdir", "motion_workdir"])
def run(request):
    return lambda frames: process(
        frames, request.getfixturevalue(request.param), colourful_is_nearer
    )


@pytest.fixture
def doob(motion_workdir, monkeypatch):
    monkeypatch.setattr(pipeline, "load_image_model", lambda name: colourful_is_nearer)
    return lambda source, out, *rest: main(
        ["video", str(source), "--out", str(out), "--model", str(motion_workdir), *rest]
    )


def results(count):
    return [*(f"boundaries/{index:05}.png" for index in range(count)), "overlay.mp4"]


def test_a_new_clips_object_is_outlined_with_arrows_running_anticlockwise(run):
    images, masks, _ = zip(*moving_disc(9, 8), strict=True)
    for frame, image, mask in zip(run(images), images, masks, strict=True):
        outline = borders(mask)
        assert np.array_equal(frame.image, image)
        assert (dilate(frame.boundary)[outline] > 0.5).mean() > 0.9
        is_new = (frame.boundary > 0.5) & (dilate(colourful_is_nearer(image)[0]) < 0.3)
        assert is_new[~dilate(dilate(outline))].mean() < 0.01
        y, x = np.argwhere(mask).mean(axis=0)[:, None] - np.nonzero(outline)
        assert (
            orientation.agree(frame.orientation[outline], orientation.from_normal(x, y)).mean()
            > 0.9
        )


def test_shots_do_not_affect_each_other(run):
    first, second = frames_of(1, 5), [255 - frame[::-1] for frame in frames_of(2, 6)]
    apart = [frame.boundary for shot in (first, second) for frame in run(shot)]
    together = [frame.boundary for frame in run(first + second)]
    assert np.array(together) == pytest.approx(np.array(apart), abs=1e-4)


def test_a_still_scene_gives_a_still_result(run):
    maps = np.array([frame.boundary for frame in run(frames_of(9, 1) * 12)])
    assert np.abs(np.diff(maps, axis=0)).mean() < 1e-3


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (2, 3), (13, 700), SHAPE])
@pytest.mark.parametrize("length", [0, 1, 3])
@pytest.mark.parametrize("contrast", [0, 255])
def test_any_size_and_length_works(run, shape, length, contrast):
    image = np.random.default_rng(0).integers(0, contrast + 1, (*shape, 3), np.uint8)
    frames = list(run([image] * length))
    assert [frame.boundary.shape for frame in frames] == [shape] * length
    for frame in frames:
        assert 0 <= frame.boundary.min() <= frame.boundary.max() <= (1 if contrast else 1e-3)
        assert {each.shape for each in frame.prediction} == {shape}
        assert Overlay(0.3)(image, frame.maps, frame.flow).shape == image.shape


def test_an_endless_stream_is_yielded_as_it_goes_and_stops_when_closed(run):
    counter, threads, buffer = itertools.count(), threading.active_count(), pattern(0)

    def camera():
        for time in counter:
            buffer[0, 0] = time
            yield buffer

    frames = run(camera())
    assert [next(frames).image[0, 0, 0] for _ in range(3)] == [0, 1, 2]
    frames.close()
    assert next(counter) < 50
    assert threading.active_count() <= threads


def test_a_frame_of_another_size_ends_the_stream_after_those_before_it(run):
    kept = []
    with pytest.raises(UserError, match="frame 2 has shape"):
        kept.extend(run([*frames_of(0, 2), pattern(0, (30, 30))]))
    assert len(kept) == 2


def test_the_command_keeps_rate_count_and_rotation(doob, tmp_path):
    rate = Fraction(24000, 1001)
    doob(write_video(tmp_path / "phone.mp4", frames_of(9, 7), rate, rotation=-90), tmp_path / "out")
    assert listing(tmp_path / "out") == results(7)
    levels = read_map(tmp_path / "out" / "boundaries" / "00006.png")
    assert (levels.shape, levels.dtype) == (SHAPE[::-1], np.uint8)
    assert levels.max() > 128
    overlay = VideoReader(tmp_path / "out" / "overlay.mp4")
    assert overlay.rate == rate
    assert [frame.shape[:2] for frame in overlay] == [SHAPE[::-1]] * 7


def test_a_second_run_leaves_no_stale_frames_and_1080p_keeps_its_size(doob, tmp_path):
    doob(write_video(tmp_path / "a.mp4", frames_of(0, 3)), tmp_path / "out")
    write_png(tmp_path / "hd" / "only.png", pattern(0, (90, 160)).repeat(12, 0).repeat(12, 1))
    doob(tmp_path / "hd", tmp_path / "out", "--fps", "12.5")
    assert listing(tmp_path / "out") == results(1)
    assert read_map(tmp_path / "out" / "boundaries" / "00000.png").shape == (1080, 1920)
    assert VideoReader(tmp_path / "out" / "overlay.mp4").rate == 12.5


@pytest.mark.parametrize("form", ["npz", "mat"])
def test_saved_frames_keep_their_names_and_are_scored(doob, tmp_path, form):
    for time, (image, mask, _) in enumerate(moving_disc(9, 3)):
        write_png(tmp_path / f"frames/f{time}.png", image)
        write_annotations(tmp_path / f"labels/f{time}.h5", [from_masks(mask)])
    doob(tmp_path / "frames", out := tmp_path / "out", "--format", form)
    assert listing(out / "predictions") == [f"f{time}.{form}" for time in range(3)]
    saved = read_prediction(out / f"predictions/f2.{form}").boundary
    assert np.allclose(255 * saved, read_map(out / "boundaries/00002.png"), atol=1)
    main(
        [
            "evaluate",
            str(out / "predictions"),
            str(tmp_path / "labels"),
            f"--out={tmp_path}/r",
            "--tolerance=0.02",
        ]
    )
    assert json.loads((tmp_path / "r/metrics.json").read_text())["occlusion"]["ods"] > 0.6
    doob(tmp_path / "frames", out)
    assert listing(out) == results(3)


def test_the_threshold_changes_the_overlay_alone(doob, tmp_path):
    clip, drawn = write_video(tmp_path / "clip.mp4", frames_of(9, 2)), []
    for name, threshold in ("low", "0.3"), ("high", "0.9999"):
        doob(clip, tmp_path / name, "--threshold", threshold)
        picture = next(iter(VideoReader(tmp_path / name / "overlay.mp4")))
        drawn.append((picture.max(2) > 230).sum())
    assert drawn[0] > 20 > drawn[1]
    assert np.array_equal(
        *(read_map(tmp_path / f"{n}/boundaries/00001.png") for n in ("low", "high"))
    )


@pytest.mark.parametrize(("delay", "suffix"), [(0, "mp4"), (0.25, "mkv"), (-0.25, "mkv")])
def test_the_sound_keeps_its_time(doob, tmp_path, delay, suffix):
    tone = np.sin(np.arange(16_000) / 2) * (np.arange(16_000) >= 4000) / 2  # from 0.5 s to 2 s
    doob(
        write_video(tmp_path / f"a.{suffix}", frames_of(0, 10), 10, audio=tone, delay=delay),
        tmp_path / "out",
    )
    (loud,) = np.nonzero(
        abs(np.hstack(list(VideoReader(tmp_path / "out/overlay.mp4").sound()))[0]) > 0.1
    )
    assert loud[[0, -1]] / 48_000 == pytest.approx([0.5 + delay, 1], abs=0.03)
    doob(tmp_path / f"a.{suffix}", tmp_path / "out", "--fps", "5")
    with av.open(tmp_path / "out/overlay.mp4") as slowed:
        assert not slowed.streams.audio


def test_arrows_travel_with_their_contour():
    y, x = np.indices((120, 200), np.float32)
    draw, seen, flow, rng = Overlay(0.5), [], None, np.random.default_rng(0)
    for time in range(10):
        inward = np.dstack([50 + 4 * time - x, 60 - y])
        radius = np.hypot(*inward.T).T + 1e-3
        ridge = np.exp(-((radius - 40) ** 2) / 3) * rng.uniform(0.8, 1, radius.shape)
        maps = np.float32(np.dstack([ridge, inward / radius[..., None]]))
        draw(np.zeros((120, 200, 3), np.uint8), maps, flow)
        flow = np.float32(np.where(radius[..., None] < 40, (4, 0), (-1, 0)))
        seen.append(draw.arrows.places - 4 * time)
    assert len(seen[0]) >= 8 and abs(np.array(seen) - seen[0]).max() < 2


def test_a_truncated_file_is_reported_and_its_first_frames_are_kept(doob, tmp_path):
    path = write_video(tmp_path / "cut.mkv", [pattern(seed) for seed in range(20)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SystemExit, match="cut.mkv: cut off or damaged") as caught:
        doob(path, tmp_path / "out")
    count = len(list(VideoReader(tmp_path / "out" / "overlay.mp4")))
    assert count > 5
    assert f"the first {count} frames" in str(caught.value)
    assert listing(tmp_path / "out") == results(count)


def test_inputs_and_other_files_are_never_replaced(doob, tmp_path):
    write_png(tmp_path / "boundaries" / "00000.png", pattern(0))
    clip = write_video(tmp_path / "clip.mp4", frames_of(0, 1))
    with pytest.raises(SystemExit, match="00000.png: was not written by this command"):
        doob(clip, tmp_path)
    with pytest.raises(SystemExit, match="is an input"):
        doob(tmp_path / "boundaries", tmp_path)
    with pytest.raises(SystemExit, match="is an input"):
        doob(clip.rename(tmp_path / "overlay.mp4"), tmp_path)
    assert listing(tmp_path) == results(1)
    assert np.array_equal(list(VideoReader(tmp_path / "boundaries")), [pattern(0)])


def test_an_interrupted_run_leaves_the_earlier_results(doob, tmp_path, monkeypatch):
    doob(write_video(tmp_path / "a.mp4", frames_of(0, 2)), tmp_path / "out")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("doob_jax.video.stages.export.Overlay.__call__", interrupt)
    with pytest.raises(SystemExit):
        doob(write_video(tmp_path / "b.mp4", frames_of(0, 4)), tmp_path / "out")
    assert listing(tmp_path / "out") == results(2)


def test_the_shipped_model_outlines_a_moving_object_and_puts_it_in_front():
    assert DEFAULT.stat().st_size <= 10_000_000
    horse = cv2.resize((~skimage.data.horse()).astype(np.uint8), (200, 164)) > 0
    images = []
    for time in range(6):
        mask = np.pad(horse, ((46, 46), (60 + 3 * time, 124 - 3 * time)))
        images.append(skimage.data.rocket()[20:276, 100 + time : 484 + time].copy())
        images[-1][mask] = skimage.data.coffee()[:164, 400:][horse]
    frame, outline = list(process(images))[-1], borders(mask)
    assert (dilate(frame.boundary)[outline] > 0.35).mean() > 0.8
    assert (
        frame.boundary[~cv2.dilate(np.uint8(outline), None, iterations=4).view(bool)] > 0.35
    ).mean() < 0.1
    y, x = np.gradient(cv2.GaussianBlur(np.float32(mask), (0, 0), 2))
    assert orientation.agree(frame.orientation, orientation.from_normal(x, y))[outline].mean() > 0.7
