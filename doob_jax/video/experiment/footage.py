"""Labelled footage for the default method: what each kind of label says about occlusion."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from doob_jax.data.annotations import ANNOTATION_SUFFIXES, Annotation, read_annotations
from doob_jax.data.files import files_by_stem
from doob_jax.data.images import check_same_size, read_image
from doob_jax.data.labels import regions
from doob_jax.data.labels.masks import from_masks
from doob_jax.datasets import video_sets
from doob_jax.datasets.augment import resize_annotation
from doob_jax.datasets.scale import shrink
from doob_jax.datasets.video_sets import CLASSES, NO_CLASS, NO_OBJECT
from doob_jax.errors import UserError
from tfds_builders.sources import Item, fingerprint
from tfds_builders.video import Video

_LONGEST = 64  # frames in a shot, which is held in memory
_SKY, _GROUND, _MOVABLE = map(CLASSES.index, ("sky", "ground", "movable"))


class Shot(NamedTuple):
    """Consecutive frames: for each, its files in a `Clip`, and any file of its boundaries."""

    layout: str
    frames: list[tuple[tuple[Path, ...], Path | None]]

    def read(self, area: int) -> Iterator[tuple[np.ndarray, Annotation]]:
        """Yields RGB frames of at most `area` pixels, with what is known of their boundaries."""
        first = None
        for (photo, *maps), lines in self.frames:
            size = (image := read_image(photo)).shape[:2]
            check_same_size(photo, size, *(first := first or (photo, size)))
            image = shrink(image, area)
            if lines:
                annotation = read_annotations(lines)[0]
                check_same_size(lines, annotation.boundary.shape, photo, size)
                yield image, resize_annotation(annotation, image.shape[:2])
            else:
                labels = video_sets.read_labels(self.layout, tuple(maps), size)
                small = (shrink(each, area, cv2.INTER_NEAREST_EXACT) for each in labels)
                yield image, from_objects(*small)


class Footage(NamedTuple):
    """A data set's shots, and what stands for its content."""

    training: list[Shot]
    held_out: list[Shot]
    digest: str


def open_footage(source: Path, folds: Collection[int], gap: int, most: int = 0) -> Footage:
    """Holds out `folds`, and leaves out the frames within `gap` of them, and single frames.

    Unless it is 0, `most` frames of each video are used.
    """
    if not (clips := video_sets.find_clips(source)):
        raise Video.missing(f"{source}: holds no labelled videos")
    training: list[Shot] = []
    held_out: list[Shot] = []
    items = []
    for clip, own in zip(
        clips, video_sets.assign_folds([len(clip.frames) for clip in clips]), strict=True
    ):
        folder = clip.frames[0][0].parents[1] / "labels"
        is_drawn = clip.layout == "plain" and folder.is_dir()
        lines = files_by_stem(folder, ANNOTATION_SUFFIXES) if is_drawn else {}
        frames = [(files, lines.get(files[0].stem)) for files in clip.frames[: most or None]]
        items += [Item(clip.name, (*files, *filter(None, [extra]))) for files, extra in frames]
        is_held = np.isin(own, list(folds))
        is_near = np.convolve(is_held, np.ones(2 * gap + 1))[gap:][: len(own)] > 0
        for shots, is_in in (training, ~is_near), (held_out, is_held):
            runs = np.flatnonzero(np.diff(np.r_[0, is_in[: len(frames)], 0])).reshape(-1, 2)
            for start, stop in runs:
                starts = range(start, stop - 1, _LONGEST)
                shots += [Shot(clip.layout, frames[i : min(i + _LONGEST, stop)]) for i in starts]
    if not training and not held_out:
        raise UserError(f"{source}: holds single frames, but no video")
    return Footage(training, held_out, fingerprint({"": items}))


def from_objects(objects: np.ndarray, classes: np.ndarray) -> Annotation:
    """Trusts the outlines of objects, and that there is no boundary within the ground or the sky.

    The rest is ignored, since objects hide parts of themselves, and many are not marked.
    """
    is_void = objects == NO_OBJECT
    ids = objects.astype(np.int32) + 2 * (classes != NO_CLASS)
    ids[classes == _SKY], ids[classes == _GROUND] = 0, 1
    stuff = np.unique(ids[(classes != _MOVABLE) & (classes != NO_CLASS)]).tolist()
    lines = from_masks(ids, stuff=stuff, ignore=is_void)
    return regions.near_lines(lines, np.isin(classes, (_SKY, _GROUND)))
