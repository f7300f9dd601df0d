"""Finding users' files, and writing ours so that none is ever left half done."""

import contextlib
import os
import re
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from doob_jax.errors import UserError


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a hidden name with `path`'s suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def natural_key(path: Path) -> list[str | int]:
    """Sorts `frame2` before `frame10`."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Returns a folder's visible files that have one of the lower-case `suffixes`, in any case."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    found = (
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()
    )
    return sorted(found, key=natural_key)
