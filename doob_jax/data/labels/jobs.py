"""One image to label, and finding its photo."""

import collections
import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from doob_jax.data.files import files_by_stem, list_files, walk_files
from doob_jax.data.images import IMAGE_SUFFIXES, MAP_SUFFIXES
from doob_jax.errors import UserError


def _role(words: str) -> re.Pattern[str]:
    return re.compile(rf"[-_. ]({words})s?$|^({words})s?[-_. ]", re.IGNORECASE)


# The words that tell a scene's files apart, at either end of their names.
_LABEL_ROLE = _role(r"gt(Fine|Coarse)_\w+|mask|label|seg|instance|(sync_)?depth|disp|disparity|gt")
_PHOTO_ROLE = _role("colou?r|rgb|image|img|left|leftImg8bit")


class Job[Content](NamedTuple):
    """An image whose masks or labels can be read."""

    id: str
    source: Path  # the file of masks or depth, or a folder with a picture for each mask
    read: Callable[[], Content]
    photo: Path | None = None
    photo_name: Path | None = None  # as the source gives it, within the folder of photos
    embedded: Callable[[], bytes] | None = None  # reads a copy of the photo from the source
    picture: Path | None = None  # a file of masks that the source names


def files_of(job: Job[Any]) -> list[Path]:
    """Returns the job's source, or the files in it if it is a folder."""
    return list_files(job.source, MAP_SUFFIXES) if job.source.is_dir() else [job.source]


def scene_of(name: str) -> str:
    """Returns a label file's name without its role: `cat` for `cat_mask`."""
    return _LABEL_ROLE.sub("", name)


def fits(job: Job[Any], photo: Path) -> bool:
    """Returns whether a job is named for a photo."""
    if named := job.photo_name or job.photo:
        return named.name == photo.name or job.id == photo.stem
    return bool({job.id, scene_of(job.id)} & {photo.stem, _PHOTO_ROLE.sub("", photo.stem)})


def without_photos(paths: Sequence[Path], named: Collection[Path]) -> list[Path]:
    """Returns the files, less those like `x_color` beside `x_depth` that the user did not name."""
    labelled = {
        (p.parent, _LABEL_ROLE.sub("", p.stem)) for p in paths if _LABEL_ROLE.search(p.stem)
    }

    def is_photo(path: Path) -> bool:
        scene = _PHOTO_ROLE.sub("", path.stem)
        return scene != path.stem and (path.parent, scene) in labelled

    return [path for path in paths if path in named or not is_photo(path)]


def with_photos[Content](jobs: Sequence[Job[Content]], images: Path | None) -> list[Job[Content]]:
    """Returns `jobs` with each one's photo, or None for it.

    `images` is a folder, or the photo of a single job. There `cat_mask` finds `cat.jpg` or
    `cat_rgb.jpg`, and takes the id `cat`. Without `images`, a job keeps the photo that its source
    names, if that exists.
    """
    if images is None:
        found = [job if _is_photo(job.photo) else job._replace(photo=None) for job in jobs]
    elif images.is_file() and len(jobs) == 1:
        found = [jobs[0]._replace(photo=images)]
    else:
        finder = _PhotoFinder(images, {job.source.resolve() for job in jobs})
        found = [finder.find(job) for job in jobs]
    first: dict[str, Job[Any]] = {}
    for job in found:
        if (other := first.setdefault(job.id.casefold(), job)) is not job:
            raise UserError(f"{other.source} and {job.source} both label an image named {job.id}")
    return found


class _PhotoFinder:
    """Looks in a folder, and for what is not there in its subfolders. No source is a photo."""

    def __init__(self, folder: Path, sources: set[Path]) -> None:
        self._folder, self._sources = folder, sources
        self._top = self._index(files_by_stem(folder, IMAGE_SUFFIXES).values())

    def find[Content](self, job: Job[Content]) -> Job[Content]:
        if (
            job.photo_name
            and job.photo_name.parent.name
            and _is_photo(self._folder / job.photo_name)
        ):
            return job._replace(photo=self._folder / job.photo_name)
        scene = scene_of(job.id)
        for deep, name in itertools.product((False, True), (job.id, scene)):
            photos = (self._below if deep else self._top).get(name, [])
            exact = [photo for photo in photos if photo.stem == name] or photos
            beside = [photo for photo in exact if photo.parent.name == job.source.parent.name]
            if len(choices := beside or exact) > 1:
                raise UserError(f"{job.source}: {choices[0]} and {choices[1]} both fit it")
            if choices:
                return job._replace(id=name, photo=choices[0])
        return job._replace(photo=None)

    @functools.cached_property
    def _below(self) -> dict[str, list[Path]]:
        return self._index(walk_files(self._folder, IMAGE_SUFFIXES))

    def _index(self, paths: Iterable[Path]) -> dict[str, list[Path]]:
        photos = collections.defaultdict(list)
        for path in paths:
            if path.resolve() not in self._sources:
                for name in {path.stem, _PHOTO_ROLE.sub("", path.stem)}:
                    photos[name].append(path)
        return photos


def _is_photo(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
