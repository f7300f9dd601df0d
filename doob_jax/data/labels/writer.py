"""Writes new labels as a folder that the `folder` data set reads."""

import functools
from collections.abc import Callable

import numpy as np

from doob_jax.data.annotations import Annotation, write_annotations
from doob_jax.data.files import file_digest, reading
from doob_jax.data.images import check_same_size, decode_image, write_png
from doob_jax.data.labels.jobs import Job, files_of
from doob_jax.data.provenance import label_group
from doob_jax.outputs import OutputFolder, stamp_of, write_bytes

DrawPreview = Callable[[np.ndarray | None, Annotation], np.ndarray]


class LabelWriter:
    """Fills `labels/`, `images/` and `previews/` of an output folder."""

    def __init__(self, out: OutputFolder, draw: DrawPreview, prefix: str) -> None:
        self._out, self._draw, self._prefix = out, draw, prefix
        self._digest = functools.cache(file_digest)  # one COCO file is the source of many jobs

    def write(self, job: Job[Annotation]) -> Annotation:
        """Makes one image's labels, and writes them with its preview and a copy of its photo."""
        name = self._prefix + job.id
        preview, label = f"previews/{name}.png", f"labels/{name}.h5"
        photo, suffix = None, ""
        if job.photo:
            with reading(job.photo):
                photo, suffix = job.photo.read_bytes(), job.photo.suffix
        elif job.embedded:
            with reading(job.source):
                photo = job.embedded()
            suffix = ".jpg" if photo.startswith(b"\xff\xd8") else ".png"
        copy = f"images/{name}{suffix}" if photo else ""
        if (
            job.photo
            and (self._out.root / copy).exists()
            and job.photo.samefile(self._out.root / copy)
        ):
            copy = ""
        stamp = stamp_of(job.source, *map(self._digest, filter(None, (*files_of(job), job.photo))))
        group, names = label_group(name, stamp, job.photo), filter(None, (preview, label, copy))
        with self._out.replacing(group, names, keep=[] if copy else ["images/"]) as staging:
            with reading(job.source):
                annotation = job.read()
            image = None
            if photo is not None:
                with reading(origin := job.photo or job.source):
                    image = decode_image(photo)
                check_same_size(job.source, annotation.boundary.shape, origin, image.shape[:2])
            write_png(staging / preview, self._draw(image, annotation), stamp)
            if photo and copy:
                write_bytes(staging / copy, photo)
            write_annotations(staging / label, [annotation])
        return annotation
