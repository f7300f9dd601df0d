"""Finding the masks of the photos that a user names."""

import logging
from pathlib import Path

from doob_jax.data.files import list_files
from doob_jax.data.images import IMAGE_SUFFIXES, MAP_SUFFIXES
from doob_jax.data.labels.instances import Instances
from doob_jax.data.labels.jobs import Job, fits, with_photos
from doob_jax.data.labels.mask_files import job_of, mask_jobs
from doob_jax.data.labels.options import MaskOptions
from doob_jax.errors import UserError


def masks_of(
    images: Path, masks: Path, options: MaskOptions
) -> tuple[dict[Path, Job[Instances]], list[str]]:
    """Returns the job of each photo that has masks, and why any file of masks is unusable."""
    for path in images, masks:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
    photos = list_files(images, IMAGE_SUFFIXES) if images.is_dir() else [images]
    found = {
        photo: job_of(folder, options)
        for photo in photos
        if (folder := masks / photo.stem).is_dir()
    }
    if found:
        failures: list[str] = []
    else:
        jobs, failures = mask_jobs([masks], options)
        if images.is_dir():
            paired = zip(jobs, with_photos(jobs, images), strict=True)
            found = {each.photo: job for job, each in paired if each.photo}
        elif own := [job for job in jobs if fits(job, images)] or jobs * (len(jobs) == 1):
            if len(own) > 1:
                raise UserError(f"{images}: {own[0].source} and {own[1].source} both fit it")
            found = {images: own[0]}
        elif jobs and all(job.source.suffix.lower() in MAP_SUFFIXES for job in jobs):
            _refuse_others_masks(jobs, images)
            found = {images: job_of(jobs[0].source.parent, options)}
    if not found and not failures:
        raise UserError(f"{masks}: no masks there are named for {images}")
    sources = {job.source for job in found.values()}
    if found and (left := [photo for photo in photos if photo not in {*found, *sources}]):
        logging.getLogger(__name__).warning(
            "Leaving out %d images that have no masks, such as %s", len(left), left[0]
        )
    return found, failures


def _refuse_others_masks(jobs: list[Job[Instances]], photo: Path) -> None:
    """A folder is one photo's stack only if its files are not the masks of the photos beside it."""
    for job in with_photos(jobs, photo.parent):
        if job.photo:
            raise UserError(f"{job.source.parent}: has masks for {job.photo}, but none for {photo}")
