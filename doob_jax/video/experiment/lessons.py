"""What the motion network trains on: frames with their evidence and targets, stored and cropped."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import grain
import numpy as np

from doob_jax import losses, orientation
from doob_jax.data.annotations import Annotation
from doob_jax.models.motion import CHANNELS
from doob_jax.outputs import atomic_path
from doob_jax.video.stages.keyframes import ImageModel
from doob_jax.video.stages.motion import observe
from doob_jax.video.stages.settings import MotionSettings

Labelled = tuple[np.ndarray, Annotation]

_PIXEL = np.dtype(
    [("image", "u1", CHANNELS), ("context", "f2", 3), ("boundary", "f2"), ("theta", "f2")]
)


class Lesson(NamedTuple):
    """A crop, with the fields that the train step reads."""

    image: np.ndarray  # the evidence
    context: np.ndarray  # the image model's maps
    boundary: np.ndarray
    theta: np.ndarray
    valid: np.ndarray


def store_lessons(
    frames: Iterable[Labelled],
    paths: Sequence[Path],
    settings: MotionSettings,
    image_model: ImageModel,
    alpha: float,
) -> None:
    """Writes a file for each frame of a shot, at its own size, unless the last is there.

    Where the labels say nothing, the target is what the image model finds in that very frame, for
    a loss that weighs boundaries by `alpha`.
    """
    if paths[-1].exists():
        return
    images, annotations = zip(*frames, strict=True)
    observations = observe(images, dataclasses.replace(settings, area=images[0].size), image_model)
    for (frame, evidence, maps), labels, path in zip(observations, annotations, paths, strict=True):
        boundary, theta = image_model(frame.rgb)
        pixels = np.empty(boundary.shape, _PIXEL)
        pixels["image"], pixels["context"] = evidence, maps
        is_open = False if labels.ignore is None else labels.ignore
        pixels["boundary"] = np.where(
            is_open, losses.label_for(boundary, alpha=alpha), labels.boundary
        )
        pixels["theta"] = np.where(is_open, theta, np.nan if labels.theta is None else labels.theta)
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.save(file, pixels)


def turned_round(frames: Iterable[Labelled]) -> Iterable[Labelled]:
    """Yields a shot mirrored and backwards, which is as true."""
    for image, lines in reversed(list(frames)):
        theta = None if lines.theta is None else orientation.flip(lines.theta)
        parts = (each if each is None else np.fliplr(each) for each in (theta, lines.ignore))
        yield np.fliplr(image).copy(), Annotation(np.fliplr(lines.boundary), *parts)


@dataclasses.dataclass(frozen=True)
class Lessons:
    """An endless, seeded stream of crops from sets of stored frames, each as its weight says."""

    sets: Sequence[Sequence[Path]]
    weights: Sequence[float]
    side: int
    seed: int
    views = 0

    def crops(self) -> grain.MapDataset:
        """Returns the stream of `Lesson`s, with random access."""
        streams = [grain.MapDataset.source(each).shuffle(self.seed).repeat() for each in self.sets]
        return grain.MapDataset.mix(streams, self.weights).map_with_index(self._crop)

    def _crop(self, position: int, path: Path) -> Lesson:
        """Of two random crops, takes the one with more boundaries."""
        pixels, rng = np.load(path, mmap_mode="r"), np.random.default_rng([self.seed, position])
        corners = rng.integers(np.subtract(pixels.shape, self.side).clip(0) + 1, size=(2, 2))
        part = max(
            (pixels[y:, x:][: self.side, : self.side] for y, x in corners),
            key=lambda each: each["boundary"][::4].sum(dtype=np.float32),
        )
        pad = functools.partial(_padded, self.side)
        floats = (pad(part[name].astype(np.float32)) for name in _PIXEL.names[1:])  # type: ignore
        return Lesson(pad(part["image"]), *floats, pad(np.ones(part.shape, bool)))  # type: ignore


def _padded(side: int, array: np.ndarray) -> np.ndarray:
    return np.pad(
        array, [(0, side - each) for each in array.shape[:2]] + [(0, 0)] * (array.ndim - 2)
    )
