"""TensorFlow Datasets builders that need no TensorFlow: piod, bsds_ownership, folder, video."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doob_jax.errors import UserError

if TYPE_CHECKING:
    from tfds_builders.base import SourceBuilder
    from tfds_builders.labelled import ExampleSplit

# Each data set's module in this package, and the builder class in it.
BUILDERS = {"piod": "Piod", "bsds_ownership": "BsdsOwnership", "folder": "Folder", "video": "Video"}


def prepare(
    name: str, source: Path | str | None = None, data_dir: Path | str | None = None, **options: Any
) -> "SourceBuilder":
    """Returns the builder of data set `name`, built from `source` unless that is done already.

    Without a `source` it opens the existing build in `data_dir`, TFDS's folder. `options` are
    those of the builder's `list_source`.
    """
    if name not in BUILDERS:
        raise UserError(f"there is no data set {name!r}; choose from {', '.join(BUILDERS)}")
    builder_class = getattr(importlib.import_module(f"{__name__}.{name}"), BUILDERS[name])
    return builder_class.prepare(
        Path(source).expanduser() if source else None,
        Path(data_dir).expanduser() if data_dir else None,
        **options,
    )


def open_split(builder: "SourceBuilder", split: str) -> "ExampleSplit":
    """Returns a built split of labelled images as a lazy, picklable sequence of `Example`."""
    from tfds_builders.labelled import ExampleSplit

    return ExampleSplit(builder, split)
