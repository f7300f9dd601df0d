"""TensorFlow Datasets builders that need no TensorFlow: piod, bsds_ownership, folder, video."""

from pathlib import Path
from typing import Any

from doob_jax.errors import UserError
from tfds_builders.base import SourceBuilder
from tfds_builders.bsds_ownership import BsdsOwnership
from tfds_builders.folder import Folder
from tfds_builders.labelled import ExampleSplit
from tfds_builders.piod import Piod
from tfds_builders.video import Video

# Importing them also makes them known to `tfds.builder`, `tfds.load` and `tfds.data_source`.
BUILDERS: dict[str, type[SourceBuilder]] = {
    each.name: each for each in (Piod, BsdsOwnership, Folder, Video)
}


def prepare(
    name: str, source: Path | str | None = None, data_dir: Path | str | None = None, **options: Any
) -> SourceBuilder:
    """Returns the builder of data set `name`, built from `source` unless that is done already.

    Without a `source` it opens the existing build in `data_dir`, TFDS's folder. `options` are
    those of the builder's `list_source`.
    """
    if name not in BUILDERS:
        raise UserError(f"there is no data set {name!r}; choose from {', '.join(BUILDERS)}")
    return BUILDERS[name].prepare(
        Path(source).expanduser() if source else None,
        Path(data_dir).expanduser() if data_dir else None,
        **options,
    )


def open_split(builder: SourceBuilder, split: str) -> ExampleSplit:
    """Returns a built split of labelled images as a lazy, picklable sequence of `Example`."""
    return ExampleSplit(builder, split)
