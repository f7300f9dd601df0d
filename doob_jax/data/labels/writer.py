"""Writes new labels as a folder that the `folder` data set reads."""

import functools
import shutil
from collections.abc import Callable

import numpy as np

from doob_jax.data.annotations import Annotation, write_annotations
from doob_jax.data.files import file_digest, reading
from doob_jax.data.images import check_same_size, read_image, write_png
from doob_jax.data.labels.jobs import Job
from doob_jax.data.provenance import label_group
from doob_jax.outputs import OutputFolder, atomic_path, stamp_of

DrawPreview = Callable[[np.ndarray | None, Annotation], np.ndarray]


class LabelWriter:
    """Fills `labels/`, `images/` and `previews/` of an output folder."""

    def __init__(self, out: OutputFolder, draw: DrawPreview, prefix: str) -> None:
        self._out, self._draw, self._prefix = out, draw, prefix
        self._digest = functools.cache(file_digest)  # one COCO file is the source of many jobs

    def write(self, job: Job) -> Annotation:
        """Makes one image's labels, and writes them with its preview and a copy of its photo."""
        name = self._prefix + job.id
        preview, label = f"previews/{name}.png", f"labels/{name}.h5"
        copy = f"images/{name}{job.photo.suffix}" if job.photo else ""
        if (
            job.photo
            and (self._out.root / copy).exists()
            and job.photo.samefile(self._out.root / copy)
        ):
            copy = ""
        stamp = stamp_of(job.source, *map(self._digest, filter(None, (job.source, job.photo))))
        group, names = label_group(name, stamp, job.photo), filter(None, (preview, label, copy))
        with self._out.replacing(group, names, keep=[] if copy else ["images/"]) as staging:
            with reading(job.source):
                annotation = job.make(job.id)
            image = None
            if job.photo:
                image = read_image(job.photo)
                check_same_size(job.source, annotation.boundary.shape, job.photo, image.shape[:2])
            write_png(staging / preview, self._draw(image, annotation), stamp)
            if job.photo and copy:
                with atomic_path(staging / copy) as partial:
                    shutil.copyfile(job.photo, partial)
            write_annotations(staging / label, [annotation])
        return annotation
