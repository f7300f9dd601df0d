"""Labelled videos on disk: the plain layout, CamVid and DAVIS, and their fixed folds."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from doob_jax.data.files import files_by_stem, list_folders
from doob_jax.data.images import IMAGE_SUFFIXES, MAP_SUFFIXES
from doob_jax.data.masks import read_mask
from doob_jax.errors import UserError

CLASSES = ("sky", "ground", "solid", "porous", "movable")
NO_CLASS = 255
NO_OBJECT = 65535  # in object maps, where the frame is not labelled
FOLDS = 5
NO_FOLD = -1  # of a single frame, which is only ever trained on

_CAMVID_CLASSES = np.array([0, 2, 2, 1, 1, 3, 2, 2, 4, 4, 4, NO_CLASS], np.uint8)
_CAMVID_STEP = 2  # its continuous runs hold every second frame of the camera's


class Clip(NamedTuple):
    """One video: for each frame in order, the image's file and then its label files."""

    layout: str
    name: str
    frames: list[tuple[Path, ...]]


class LabelledFrame(NamedTuple):
    """One frame of a labelled video."""

    video: str
    fold: int
    image: np.ndarray  # uint8 [H, W, 3]
    objects: np.ndarray  # uint16 [H, W]; 0 is the background
    classes: np.ndarray  # uint8 [H, W], indices of CLASSES


def find_clips(source: Path) -> list[Clip]:
    """Returns the videos in `source`, or one folder further down, in any of the layouts."""
    for root in (source, *list_folders(source)):
        for layout in (_camvid, _davis, _plain):
            if clips := list(layout(root)):
                return clips
    return []


def assign_folds(lengths: list[int]) -> list[list[int]]:
    """Returns each frame's fold. Videos take turns; too few of them are cut into blocks of time."""
    moving = [length > 1 for length in lengths]
    turns = np.cumsum(moving) - 1

    def folds(length: int, turn: int) -> list[int]:
        if length == 1:
            return [NO_FOLD]
        if sum(moving) >= FOLDS:
            return [turn % FOLDS] * length
        return [index * FOLDS // length for index in range(length)]

    return [folds(length, int(turn)) for length, turn in zip(lengths, turns, strict=True)]


def read_labels(
    layout: str, files: tuple[Path, ...], shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a frame's object and class maps, as in `LabelledFrame`, from its label files."""
    ids = _read(files[0], shape)
    if layout == "camvid":
        _check(files[0], ids, range(len(_CAMVID_CLASSES)), "CamVid's classes are 0 to 11")
        classes = _CAMVID_CLASSES[ids]
    elif len(files) > 1:
        classes = _read(files[1], shape)
        allowed = [*range(len(CLASSES)), NO_CLASS]
        _check(files[1], classes, allowed, f"classes are 0 to 4, or {NO_CLASS} for not labelled")
    else:
        classes = np.full(shape, NO_CLASS)
    distinct = np.unique(ids[ids != 0])
    if len(distinct) >= NO_OBJECT:
        raise UserError(f"{files[0]}: holds {len(distinct):,} ids, so is not a map of objects")
    objects = np.where(ids == 0, 0, np.searchsorted(distinct, ids) + 1)
    if layout == "camvid" or len(files) > 1:
        objects[classes == NO_CLASS] = NO_OBJECT
    return objects.astype(np.uint16), classes.astype(np.uint8)


def _read(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    values = read_mask(path)
    if values.shape != shape:
        raise UserError(
            f"{path}: is {values.shape[1]}×{values.shape[0]}, but its frame is "
            f"{shape[1]}×{shape[0]}"
        )
    return values


def _check(path: Path, values: np.ndarray, allowed: range | list[int], rule: str) -> None:
    if len(strays := np.setdiff1d(values, allowed)):
        raise UserError(f"{path}: holds the value {strays[0]}, but {rule}")


def _frames(images: Path, *label_folders: Path) -> list[tuple[Path, ...]]:
    """Pairs each image with the label files of the same name."""
    labels = {folder: files_by_stem(folder, MAP_SUFFIXES) for folder in label_folders}
    frames = files_by_stem(images, IMAGE_SUFFIXES)
    for folder, found in labels.items():
        if absent := [path for stem, path in frames.items() if stem not in found]:
            raise UserError(f"{absent[0]}: has no label file in {folder}")
    return [(path, *(found[stem] for found in labels.values())) for stem, path in frames.items()]


def _plain(root: Path) -> Iterator[Clip]:
    for video in [root] if (root / "frames").is_dir() else list_folders(root):
        if (video / "frames").is_dir():
            classes = [video / "classes"] if (video / "classes").is_dir() else []
            if frames := _frames(video / "frames", video / "objects", *classes):
                yield Clip("plain", video.resolve().name, frames)


def _davis(root: Path) -> Iterator[Clip]:
    for size in ("480p", "1080p", "Full-Resolution"):
        images, masks = root / "JPEGImages" / size, root / "Annotations" / size
        if images.is_dir() and masks.is_dir():
            for video in list_folders(images):
                if frames := _frames(video, masks / video.name):
                    yield Clip("davis", video.name, frames)
            return


def _camvid(root: Path) -> Iterator[Clip]:
    for split in ("train", "val", "test"):
        if (root / split).is_dir() and (root / f"{split}annot").is_dir():
            frames = _frames(root / split, root / f"{split}annot")
            names = [files[0].stem for files in frames]
            starts = [i for i in range(len(names)) if not (i and _follows(*names[i - 1 : i + 1]))]
            for start, stop in itertools.pairwise([*starts, len(frames)]):
                yield Clip("camvid", f"{split}-{names[start]}", frames[start:stop])


def _follows(first: str, second: str) -> bool:
    """Returns whether two names such as 0016E5_07959 belong to consecutive frames."""
    before, after = (re.fullmatch(r"(.*?)([0-9]+)", name) for name in (first, second))
    if not (before and after):
        return False
    return before[1] == after[1] and int(after[2]) - int(before[2]) <= _CAMVID_STEP
