"""Writes new labels as a folder that the `folder` data set reads."""

import functools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from doob_jax.data.annotations import Annotation, write_annotations
from doob_jax.data.files import atomic_path, file_digest, reading
from doob_jax.data.images import check_same_size, read_image, write_png
from doob_jax.data.labels.jobs import Job
from doob_jax.data.outputs import OutputGuard, stamp_of

DrawPreview = Callable[[np.ndarray | None, Annotation], np.ndarray]


class LabelWriter:
    """Fills `labels/`, `images/` and `previews/` of `folder` for any of `jobs`."""

    def __init__(
        self, folder: Path, jobs: Sequence[Job], draw: DrawPreview, *, prefix: str, overwrite: bool
    ) -> None:
        inputs = {path for job in jobs for path in (job.source, job.photo) if path}
        self._guard = OutputGuard(inputs, overwrite=overwrite)
        self._folder, self._draw, self._prefix = folder, draw, prefix
        self._digest = functools.cache(file_digest)  # one COCO file is the source of many jobs

    def write(self, job: Job) -> Annotation:
        """Makes one image's labels, and writes them with its preview and a copy of its photo."""
        name = self._prefix + job.id
        preview = self._folder / "previews" / f"{name}.png"
        label = self._folder / "labels" / f"{name}.h5"
        copy = self._folder / "images" / f"{name}{job.photo.suffix}" if job.photo else None
        if job.photo and copy and copy.exists() and copy.samefile(job.photo):
            copy = None
        stamp = stamp_of(job.source, *map(self._digest, filter(None, (job.source, job.photo))))
        self._guard.check(stamp, preview, [label, copy] if copy else [label])

        with reading(job.source):
            annotation = job.make(job.id)
        image = None
        if job.photo:
            image = read_image(job.photo)
            check_same_size(job.source, annotation.boundary.shape, job.photo, image.shape[:2])
        write_png(preview, self._draw(image, annotation), stamp)
        if job.photo and copy:
            with atomic_path(copy) as partial:
                shutil.copyfile(job.photo, partial)
        write_annotations(label, [annotation])
        return annotation
