"""Analysed, labelled frames, kept on disk so that training's memory does not grow with the data."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import safetensors.numpy

from doob_jax.datasets.scale import shrink
from doob_jax.datasets.video_sets import NO_CLASS, LabelledFrame
from doob_jax.errors import UserError
from doob_jax.outputs import write_bytes, write_text
from doob_jax.video.experiment.truth import Truth, grouped, make_truth
from doob_jax.video.stages.analysis import Analysis, analyse, segment
from doob_jax.video.stages.edgelets import Edgelets
from doob_jax.video.stages.flow import Link, MovingFrame
from doob_jax.video.stages.keyframes import ImageModel
from doob_jax.video.stages.settings import Settings


class StoredFrame(NamedTuple):
    """Where a frame lies in its data set, and on disk."""

    path: Path
    video: str
    time: int
    fold: int
    has_classes: bool

    def load(self) -> tuple[Analysis, Truth]:
        """Returns what the forests train on."""
        features, edgelets, rest, truth = self._read("features", "edgelets", "analysis", "truth")
        return Analysis(Edgelets(**edgelets), features, **rest), Truth(**truth)

    def load_motion(self) -> MovingFrame:
        """Returns the frame with its link to the previous one alone."""
        frame, link = self._read("frame", "link")
        flows = (link[name].astype(np.float32) for name in ("there", "back"))
        return MovingFrame(
            **frame, previous=Link(link["grey"], *flows) if link else None, next=None
        )

    def _read(self, *parts: str) -> list[dict[str, np.ndarray]]:
        with safetensors.safe_open(self.path, "numpy") as file:
            keys = [key.partition(".") for key in file.keys()]  # noqa: SIM118
            return [
                {name: file.get_tensor(f"{part}.{name}") for own, _, name in keys if own == part}
                for part in parts
            ]


def store_frames(
    frames: Iterable[LabelledFrame],
    folder: Path,
    settings: Settings,
    image_model: ImageModel | None,
    truth: str = "drawn",
) -> Iterator[StoredFrame]:
    """Analyses each video as `doob video` would, and writes a file a frame into `folder`.

    A video that is there whole is not analysed again. `Recipe` explains `truth`.
    """
    count = 0
    for number, (video, run) in enumerate(itertools.groupby(frames, lambda frame: frame.video)):
        done = folder / f"video{number}.json"
        if not done.exists():
            ahead, behind = itertools.tee(run)
            analysed = analyse(segment(_images(ahead), settings), settings, image_model)
            listed: list[tuple[int, bool]] = []
            for (moving, analysis), frame in zip(analysed, behind, strict=True):
                labels = frame.objects.astype(np.int32) << 8 | frame.classes
                labels = shrink(labels, settings.area, cv2.INTER_NEAREST_EXACT)
                if truth == "grouped":
                    labels = grouped(labels, analysis.edgelets.regions)
                classes = labels.astype(np.uint8)
                path = folder / f"{count + len(listed)}.safetensors"
                _write(path, moving, analysis, make_truth(labels >> 8, classes))
                listed.append((frame.fold, bool((classes != NO_CLASS).any())))
            write_text(done, json.dumps(listed))
        for time, (fold, has_classes) in enumerate(json.loads(done.read_text())):
            yield StoredFrame(folder / f"{count}.safetensors", video, time, fold, has_classes)
            count += 1


def _images(frames: Iterable[LabelledFrame]) -> Iterator[np.ndarray]:
    shape = None
    for frame in frames:
        if frame.image.shape != (shape := shape or frame.image.shape):
            raise UserError(f"the frames of video {frame.video} are not all of one size")
        yield frame.image


def _write(path: Path, frame: MovingFrame, analysis: Analysis, truth: Truth) -> None:
    parts = {
        "features": analysis.features,
        "edgelets": analysis.edgelets._asdict(),
        "analysis": {name: getattr(analysis, name) for name in ("descriptors", "votes", "maps")},
        "truth": truth._asdict(),
        "frame": {"rgb": frame.rgb, "grey": frame.grey},
    }
    if frame.previous:
        grey, there, back = frame.previous
        parts["link"] = {"grey": grey, "there": np.float16(there), "back": np.float16(back)}
    tensors = {
        f"{part}.{name}": np.ascontiguousarray(array)
        for part, arrays in parts.items()
        for name, array in arrays.items()
    }
    write_bytes(path, safetensors.numpy.save(tensors))
