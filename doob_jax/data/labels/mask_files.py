"""Finding instance masks as people have them: label pictures, COCO JSON and LabelMe JSON."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

from doob_jax.data.files import gather_files, reading
from doob_jax.data.images import MAP_SUFFIXES
from doob_jax.data.labels.coco import coco_jobs
from doob_jax.data.labels.jobs import Job, without_photos
from doob_jax.data.labels.labelme import labelme_job
from doob_jax.data.labels.options import MaskOptions
from doob_jax.data.labels.pictures import from_picture
from doob_jax.errors import UserError

_CITYSCAPES_EXTRA = re.compile(r"(_gt(Fine|Coarse))_(color|label(Train)?Ids)$")


def mask_jobs(inputs: Sequence[Path], options: MaskOptions) -> tuple[list[Job], list[str]]:
    """Returns a job for each image that files and folders describe, and why any is unusable."""
    named, paths = set(inputs), gather_files(inputs, MAP_SUFFIXES | {".json"})
    pictures = [path for path in paths if path.suffix.lower() != ".json"]
    jobs: list[Job] = []
    failures = []
    described = set()  # folders with COCO or LabelMe files, where pictures are photos and not masks
    for path in (path for path in paths if path.suffix.lower() == ".json"):
        try:
            found = _jobs_in(path, options, is_named=path in named)
        except UserError as error:
            failures.append(str(error))
            described.add(path.parent)
        else:
            jobs += found
            described.update(job.source.parent for job in found)

    @functools.cache
    def panoptic_jobs(folder: Path) -> dict[str, Job]:
        """COCO describes a folder of panoptic pictures in a JSON file of the same name."""
        path = folder.absolute().parent / f"{folder.absolute().name}.json"
        found = (
            _jobs_in(path, options, is_named=False)
            if path.is_file() and "panoptic" in path.name.lower()
            else []
        )
        return {job.picture.name: job for job in found if job.picture}

    for path in without_photos(pictures, named):
        better = path.with_stem(_CITYSCAPES_EXTRA.sub(r"\1_instanceIds", path.stem))
        if path in named or not (path.parent in described or (better != path and better.exists())):
            make = functools.partial(from_picture, path, options)
            jobs.append(panoptic_jobs(path.parent).get(path.name) or Job(path.stem, path, make))
    if not jobs and not failures:
        raise UserError(f"{inputs[0]}: holds no label picture, COCO file or LabelMe file")
    return jobs, failures


def _jobs_in(path: Path, options: MaskOptions, *, is_named: bool) -> list[Job]:
    """Returns a JSON file's jobs. Other JSON is passed over, unless the user named the file."""
    with reading(path):
        document = json.loads(path.read_bytes())
        if "shapes" in document:
            return [labelme_job(path, document, options)]
        if "images" in document and "annotations" in document:
            return coco_jobs(path, document, options)
        if is_named:
            raise UserError("neither COCO (images, annotations) nor LabelMe (shapes)")
        return []
