"""Writes a video's results: overlay.mp4, and each frame's maps."""

import contextlib
import itertools
from fractions import Fraction
from pathlib import Path

import cv2
from tqdm import tqdm

from doob_jax.data import provenance
from doob_jax.data.files import list_files
from doob_jax.data.images import IMAGE_SUFFIXES, write_png
from doob_jax.data.predictions import write_prediction
from doob_jax.data.video_files import VideoReader
from doob_jax.data.video_writer import video_writer
from doob_jax.errors import UserError
from doob_jax.outputs import OutputFolder
from doob_jax.video.stages.model import VideoModel
from doob_jax.video.stages.pipeline import process
from doob_jax.viz.video_overlay import Overlay

OVERLAY, MAPS, PREDICTIONS = "overlay.mp4", "boundaries", "predictions"


def export(
    source: Path,
    out: Path,
    model: VideoModel,
    *,
    rate: Fraction | None = None,
    form: str | None = None,
    overwrite: bool = False,
) -> int:
    """Processes a video file or a folder of frames into `out`, and returns the number of frames.

    `form` is the suffix of each frame's prediction file, if it is to have one. Earlier results are
    replaced only at the end. If the source is damaged, the frames before the damage are written,
    and then `UserError` is raised.
    """
    reader = VideoReader(source)
    stems = [path.stem for path in reader.files]
    is_named = source.is_dir() and len({*map(str.casefold, stems)}) == len(stems)

    def arrays(index: int) -> str:
        """A frame keeps its file's name, which its labels have too."""
        return f"{PREDICTIONS}/{stems[index] if is_named else f'{index:05}'}.{form}"

    # Any other picture among the maps would pass for a frame.
    others = list_files(out / MAPS, IMAGE_SUFFIXES) if (out / MAPS).is_dir() else []
    names = [OVERLAY, *(f"{MAPS}/{path.name}" for path in others)]
    names += map(arrays, range(reader.length if form else 0))
    count, damage, draw = 0, None, Overlay(model.settings.threshold)
    with (
        OutputFolder(out, inputs=reader.files, overwrite=overwrite) as folder,
        folder.replacing(provenance.VIDEO, names) as staging,
        contextlib.closing(process(reader, model)) as frames,
        contextlib.closing(reader.sound()) as sound,
    ):
        first, rate = next(frames), rate or reader.rate
        keeps_time = abs(rate / reader.rate - 1) < 0.002
        shape = first.image.shape, rate, reader.pixel_aspect
        with (
            video_writer(staging / OVERLAY, *shape, sound if keeps_time else ()) as append,
            tqdm(total=reader.length, unit=" frames", disable=None) as progress,
        ):
            try:
                for frame in itertools.chain([first], frames):
                    levels = cv2.convertScaleAbs(frame.boundary, alpha=255)
                    write_png(staging / MAPS / f"{count:05}.png", levels)
                    if form:
                        write_prediction(staging / arrays(count), frame.prediction)
                    append(draw(frame.image, frame.maps, frame.flow))
                    count += 1
                    progress.update()
            except UserError as error:
                damage = error
    if damage:
        raise UserError(f"{damage}; the first {count} frames' results are in {out}")
    return count
