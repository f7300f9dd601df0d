"""Writes a video's results: overlay.mp4, and one probability map a frame."""

import contextlib
import itertools
import os
import re
import tempfile
from fractions import Fraction
from pathlib import Path

import cv2
from tqdm import tqdm

from doob_jax.data.images import write_png
from doob_jax.data.video_files import VideoReader, video_writer
from doob_jax.errors import UserError
from doob_jax.video.model import VideoModel
from doob_jax.video.pipeline import process
from doob_jax.viz.video_overlay import draw_frame

OVERLAY, MAPS = "overlay.mp4", "boundaries"
_MAP_NAME = re.compile(r"(\._)?[0-9]{5,}\.png|\.DS_Store|Thumbs\.db")  # or a file manager's


def export(source: Path, out: Path, model: VideoModel, rate: Fraction | None = None) -> int:
    """Processes a video file or a folder of frames into `out`, and returns the number of frames.

    Earlier results are replaced only at the end. If the source is damaged, the frames before the
    damage are written, and then `UserError` is raised.
    """
    reader = VideoReader(source)
    _check_target(source, out)
    frames = process(reader, model)
    first = next(frames)
    out.mkdir(parents=True, exist_ok=True)
    count, damage = 0, None
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as name:
        staging, shape = Path(name), first.image.shape
        writer = video_writer(staging / OVERLAY, shape, rate or reader.rate, reader.pixel_aspect)
        with writer as append, tqdm(total=reader.length, unit=" frames", disable=None) as progress:
            try:
                for frame in itertools.chain([first], frames):
                    levels = cv2.convertScaleAbs(frame.boundary, alpha=255)
                    write_png(staging / MAPS / f"{count:05}.png", levels)
                    append(draw_frame(*frame, model.settings.threshold))
                    count += 1
                    progress.update()
            except UserError as error:
                damage = error
        with contextlib.suppress(FileNotFoundError):
            os.rename(out / MAPS, staging / "replaced")
        for result in (MAPS, OVERLAY):
            os.replace(staging / result, out / result)
    if damage:
        raise UserError(f"{damage}; the first {count} frames' results are in {out}")
    return count


def _check_target(source: Path, out: Path) -> None:
    """Refuses to replace the input, or anything that is not an earlier result."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: is a file, and --out names a folder")
    for target in (out / OVERLAY, out / MAPS):
        if target.exists() and any(map(target.samefile, (source, *source.resolve().parents))):
            raise UserError(f"{target}: would replace the input; choose another --out")
    if (out / MAPS).exists():
        for path in (out / MAPS).iterdir():
            if not (path.is_file() and _MAP_NAME.fullmatch(path.name)):
                raise UserError(f"{path}: is not an earlier result; choose another --out")
        if not (out / OVERLAY).exists() and any((out / MAPS).glob("*.png")):
            raise UserError(f"{out / MAPS}: is not an earlier result; choose another --out")
