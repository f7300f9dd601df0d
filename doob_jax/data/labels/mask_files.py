"""Finding instance masks as people have them: label pictures, stacks, COCO and LabelMe JSON."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

from doob_jax.data.annotations import Annotation
from doob_jax.data.files import gather_files, list_folders, reading
from doob_jax.data.images import MAP_SUFFIXES
from doob_jax.data.labels import stacks
from doob_jax.data.labels.coco import coco_jobs
from doob_jax.data.labels.instances import Instances
from doob_jax.data.labels.jobs import Job, without_photos
from doob_jax.data.labels.labelme import labelme_job
from doob_jax.data.labels.options import MaskOptions
from doob_jax.errors import UserError

_CITYSCAPES_EXTRA = re.compile(r"(_gt(Fine|Coarse))_(color|label(Train)?Ids)$")


def mask_jobs(
    inputs: Sequence[Path], options: MaskOptions
) -> tuple[list[Job[Instances]], list[str]]:
    """Returns a job for each image that files and folders describe, and why any is unusable."""
    folders = {each: _stack_folders(each) for each in inputs}
    named = {each for each in inputs if not folders[each]}
    paths = gather_files(
        (each for each in inputs if each in named), MAP_SUFFIXES | {".json", ".npz"}
    )
    pictures = [path for path in paths if path.suffix.lower() != ".json"]
    jobs = [job_of(folder, options) for each in folders.values() for folder in each]
    failures = []
    described = set()  # folders with COCO or LabelMe files, where pictures are photos and not masks
    for path in (path for path in paths if path.suffix.lower() == ".json"):
        try:
            found = _jobs_in(path, job_of(path, options), is_named=path in named)
        except UserError as error:
            failures.append(str(error))
            described.add(path.parent)
        else:
            jobs += found
            described.update(job.source.parent for job in found)

    @functools.cache
    def panoptic_jobs(folder: Path) -> dict[str, Job[Instances]]:
        """COCO describes a folder of panoptic pictures in a JSON file of the same name."""
        path = folder.absolute().parent / f"{folder.absolute().name}.json"
        found = (
            _jobs_in(path, job_of(path, options), is_named=False)
            if path.is_file() and "panoptic" in path.name.lower()
            else []
        )
        return {job.picture.name: job for job in found if job.picture}

    for path in without_photos(pictures, named):
        better = path.with_stem(_CITYSCAPES_EXTRA.sub(r"\1_instanceIds", path.stem))
        if path in named or not (path.parent in described or (better != path and better.exists())):
            jobs.append(panoptic_jobs(path.parent).get(path.name) or job_of(path, options))
    if not jobs and not failures:
        raise UserError(f"{inputs[0]}: holds no label picture, COCO file or LabelMe file")
    return jobs, failures


def job_of(path: Path, options: MaskOptions) -> Job[Instances]:
    """Returns the job of one image's masks: a file, or a folder with a picture for each."""
    name = path.absolute().name if path.is_dir() else path.stem
    return Job(name, path, functools.partial(stacks.from_file, path, options))


def labelling(job: Job[Instances], options: MaskOptions) -> Job[Annotation]:
    """Returns the job that makes labels of those masks."""
    return Job(job.id, job.source, lambda: job.read().annotation(options, job.id), *job[3:])


def _stack_folders(path: Path) -> list[Path]:
    """Returns the folder, or those in it, in which SAM's script has put a picture for each mask."""
    folders = [path, *list_folders(path)] if path.is_dir() else []
    return [
        each for each in folders if (each / "metadata.csv").exists() and (each / "0.png").exists()
    ]


def _jobs_in(path: Path, as_stack: Job[Instances], *, is_named: bool) -> list[Job[Instances]]:
    """Returns a JSON file's jobs. Other JSON is passed over, unless the user named the file."""
    with reading(path):
        document = json.loads(path.read_bytes())
        if "shapes" in document:
            return [labelme_job(path, document)]
        if "images" in document and "annotations" in document:
            return coco_jobs(path, document)
        records = document.get("annotations") if isinstance(document, dict) else document
        first = records[0] if isinstance(records, list) and records else None
        # With image ids, such a list is a detector's results for many images.
        if isinstance(first, dict) and "segmentation" in first and "image_id" not in first:
            return [as_stack]
        if is_named:
            raise UserError("neither COCO (images, annotations), LabelMe (shapes) nor SAM's list")
        return []
