"""`doob video`: time for each stage, frames a second, and memory against a video's length."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import (
    Row,
    Usage,
    data_parser,
    empty_caches,
    table,
    time_doob,
    time_once,
    time_warm,
)
from doob_jax.data.images import encode_png
from doob_jax.data.video_files import VideoReader
from doob_jax.data.video_writer import video_writer
from doob_jax.video import VideoFrame, process
from doob_jax.video.stages.flow import dis, tvl1, with_flow
from doob_jax.video.stages.keyframes import KeyFrames, load_image_model
from doob_jax.video.stages.model import load_model
from doob_jax.viz.video_overlay import Overlay

STAGE_FRAMES = 40
RATE = Fraction(15)


def stages(frames: list[np.ndarray], folder: Path) -> list[Row]:
    """Times the stages one after another; the command overlaps them on threads."""
    model = load_model()
    image_model = load_image_model(model.settings.image_model)
    assert image_model
    list(process(frames[:5], model, image_model))  # compiles everything
    rows = []

    def timed[Item](name: str, items: Iterable[Item]) -> list[Item]:
        done: list[Item] = []
        seconds = time_once(lambda: done.extend(items))
        rows.append(Row(f"{name}, a frame", 1000 * seconds / len(done), "ms"))
        return done

    def written(results: list[VideoFrame]) -> Iterator[bytes]:
        draw = Overlay(model.settings.threshold)
        with video_writer(folder / "overlay.mp4", frames[0].shape, RATE) as append:
            for frame in results:
                append(draw(frame.image, frame.maps, frame.flow))
                yield encode_png(cv2.convertScaleAbs(frame.boundary, alpha=255))

    moving = timed("flow both ways", with_flow(frames, model.settings.flow))
    key_frames = KeyFrames(image_model, model.settings.key_interval)
    timed("image model on key frames", map(key_frames, moving))
    results = timed("`process`, with both of those", process(frames, model, image_model))
    timed("drawing and encoding", written(results))
    pair = moving[0].grey, moving[1].grey
    ours, theirs = time_warm(lambda: dis(*pair)), time_once(lambda: tvl1(*pair))
    return [*rows, Row("flow one way", ours, "s", "scikit-image TV-L1", theirs)]


def command(frames: list[np.ndarray], count: int, size: tuple[int, int], folder: Path) -> Usage:
    """Runs `doob video` on an MP4 of `count` frames that plays `frames` to and fro."""
    with video_writer(folder / "input.mp4", size[::-1], RATE) as append:
        for frame in itertools.islice(itertools.cycle(frames + frames[-2:0:-1]), count):
            append(cv2.resize(frame, size))
    arguments = "video", folder / "input.mp4", "--out", folder / "out"
    return time_doob(*arguments, env=empty_caches(folder))


def run(data: Path, long: bool = False) -> list[Row]:
    """Times the video pipeline with the default model, on CamVid's continuous run."""
    frames = list(VideoReader(data / "camvid" / "val"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = []  # the stages come last, since a child's peak memory starts at its parent's
        for state in ("cold", "warm"):
            seconds = command(frames, 2, (480, 360), folder).seconds
            rows.append(Row(f"doob video, 2 frames of 480×360, {state}", seconds))
        runs = [(100, (480, 360)), (1000 if long else 250, (480, 360)), (60, (1920, 1080))]
        for count, size in runs:
            usage, title = command(frames, count, size, folder), f"doob video, {count:,} frames"
            title += f" of {size[0]}×{size[1]}"
            rows.append(Row(f"{title}, with start-up", count / usage.seconds, "frames/s"))
            rows.append(Row(f"{title}, peak memory", usage.peak_megabytes, "MB"))
        return rows + stages(frames[:STAGE_FRAMES], folder)


if __name__ == "__main__":
    parser = data_parser(run.__doc__)
    parser.add_argument("--long", action="store_true", help="1,000 frames in place of 250")
    args = parser.parse_args()
    print(table(run(args.data, args.long)))
