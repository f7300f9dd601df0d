"""Depth and disparity maps as people have them."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.files import gather_files
from doob_jax.data.images import MAP_SUFFIXES, read_map
from doob_jax.data.labels.depth import from_depth
from doob_jax.data.labels.jobs import Job, without_photos
from doob_jax.errors import UserError


def depth_jobs(
    inputs: Sequence[Path], kind: str | None, min_jump: float, hole: float | None
) -> list[Job[Annotation]]:
    """Returns a job for each map among files and folders. `kind` is depth or disparity."""
    paths = without_photos(gather_files(inputs, MAP_SUFFIXES | {".dpt"}), set(inputs))
    for path in paths if kind is None else ():
        # Taking one kind for the other would turn every arrow round.
        if path.suffix.lower() == ".pfm" or "disp" in f"{path.parent.name}/{path.name}".lower():
            raise UserError(f"{path}: may hold disparity; pass --kind disparity or --kind depth")

    def make(path: Path) -> Annotation:
        values = read_map(path)
        values = values if hole is None else np.where(values == hole, 0, values)
        return from_depth(values, disparity=kind == "disparity", min_jump=min_jump)

    return [Job(path.stem, path, functools.partial(make, path)) for path in paths]
