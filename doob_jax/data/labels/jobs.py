"""One image to label, and finding its photo."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from doob_jax.data.annotations import Annotation
from doob_jax.data.files import files_by_stem
from doob_jax.data.images import IMAGE_SUFFIXES
from doob_jax.errors import UserError

_ROLE = re.compile(r"[-_. ](mask|label|seg|instance|depth|disp|disparity)s?$", re.IGNORECASE)


class Job(NamedTuple):
    """An image whose labels can be made."""

    id: str
    source: Path  # the file of masks or depth
    make: Callable[[str], Annotation]  # called with the id
    photo: Path | None = None


def with_photos(jobs: Sequence[Job], images: Path | None) -> list[Job]:
    """Returns `jobs` with each one's photo, or None for it.

    `images` is a folder, or the photo of a single job. There `cat_mask` finds `cat.jpg`, and takes
    its id. Without `images`, a job keeps the photo that its source names, if that exists.
    """
    if images is None:
        found = [job if _is_photo(job.photo) else job._replace(photo=None) for job in jobs]
    elif images.is_file() and len(jobs) == 1:
        found = [jobs[0]._replace(photo=images)]
    else:
        photos = files_by_stem(images, IMAGE_SUFFIXES)
        found = []
        for job in jobs:
            names = (job.id, _ROLE.sub("", job.id))
            name = next((name for name in names if name in photos), job.id)
            found.append(job._replace(id=name, photo=photos.get(name)))
    first: dict[str, Job] = {}
    for job in found:
        if (other := first.setdefault(job.id.casefold(), job)) is not job:
            raise UserError(f"{other.source} and {job.source} both label an image named {job.id}")
    return found


def _is_photo(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
