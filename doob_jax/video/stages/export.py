"""Writes a video's results: overlay.mp4, and one probability map a frame."""

import itertools
from fractions import Fraction
from pathlib import Path

import cv2
from tqdm import tqdm

from doob_jax.data import provenance
from doob_jax.data.files import list_files
from doob_jax.data.images import IMAGE_SUFFIXES, write_png
from doob_jax.data.video_files import VideoReader
from doob_jax.data.video_writer import video_writer
from doob_jax.errors import UserError
from doob_jax.outputs import OutputFolder
from doob_jax.video.stages.model import VideoModel
from doob_jax.video.stages.pipeline import process
from doob_jax.viz.video_overlay import draw_frame

OVERLAY, MAPS = "overlay.mp4", "boundaries"


def export(
    source: Path,
    out: Path,
    model: VideoModel,
    rate: Fraction | None = None,
    overwrite: bool = False,
) -> int:
    """Processes a video file or a folder of frames into `out`, and returns the number of frames.

    Earlier results are replaced only at the end. If the source is damaged, the frames before the
    damage are written, and then `UserError` is raised.
    """
    reader = VideoReader(source)
    count, damage = 0, None
    with OutputFolder(out, inputs=reader.files, overwrite=overwrite) as folder:
        # Any other picture among the maps would pass for a frame.
        others = list_files(out / MAPS, IMAGE_SUFFIXES) if (out / MAPS).exists() else []
        names = [OVERLAY, *(f"{MAPS}/{path.name}" for path in others)]
        with folder.replacing(provenance.VIDEO, names) as staging:
            frames = process(reader, model)
            first = next(frames)
            form = first.image.shape, rate or reader.rate, reader.pixel_aspect
            with (
                video_writer(staging / OVERLAY, *form) as append,
                tqdm(total=reader.length, unit=" frames", disable=None) as progress,
            ):
                try:
                    for frame in itertools.chain([first], frames):
                        levels = cv2.convertScaleAbs(frame.boundary, alpha=255)
                        write_png(staging / MAPS / f"{count:05}.png", levels)
                        append(draw_frame(*frame, model.settings.threshold))
                        count += 1
                        progress.update()
                except UserError as error:
                    damage = error
    if damage:
        raise UserError(f"{damage}; the first {count} frames' results are in {out}")
    return count
