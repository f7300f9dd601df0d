"""Naming a command's outputs, and making sure that they replace only their own older versions.

The picture among an input's outputs carries a stamp: digests of that input's path and content.
"""

import collections
import hashlib
import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from doob_jax.data.images import read_stamp
from doob_jax.errors import UserError


def output_names(inputs: Sequence[Path]) -> list[str]:
    """Returns a distinct name for each input: its stem, and more only where stems are shared."""

    def key(name: str) -> str:  # as a file system that ignores case compares them
        return unicodedata.normalize("NFC", name).casefold()

    rivals = collections.defaultdict(list)
    for path in inputs:
        rivals[key(path.stem)].append(path.absolute())
    varies = {
        stem: (len({path.parent for path in paths}) > 1, len({path.suffix for path in paths}) > 1)
        for stem, paths in rivals.items()
    }
    taken, names = set(rivals), []
    for path in inputs:
        name = path.stem
        if len(rivals[key(name)]) > 1:
            by_folder, by_suffix = varies[key(name)]
            parts = (
                [path.absolute().parent.name] * by_folder + [name] + [path.suffix[1:]] * by_suffix
            )
            name = base = "_".join(parts).lstrip(".")
            number = 1
            while key(name) in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(key(name))
        names.append(name)
    return names


def stamp_of(source: Path, *digests: str) -> str:
    """Returns the stamp of `source`, given the digests of the files that it stands for."""
    parts = os.fsencode(source.resolve()), "".join(digests).encode()
    return " ".join(hashlib.sha256(part).hexdigest()[:16] for part in parts)


class OutputGuard:
    """Refuses outputs that would replace an input, or without `overwrite` anyone else's file."""

    def __init__(self, inputs: Iterable[Path], *, overwrite: bool) -> None:
        self._inputs = {_identity(path) for path in inputs if path.exists()}
        self._overwrite = overwrite

    def check(self, stamp: str, picture: Path, others: Iterable[Path]) -> None:
        """Raises unless the outputs of the input with this `stamp` may be written."""
        existing = [path for path in (picture, *others) if path.exists()]
        for path in existing:
            if _identity(path) in self._inputs:
                raise UserError(f"{path}: is an input, and would be replaced; choose another --out")
        # The same input, edited or moved, may replace its outputs.
        if (
            existing
            and not self._overwrite
            and not {*stamp.split()} & {*read_stamp(picture).split()}
        ):
            raise UserError(
                f"{existing[0]}: was not made from this input; choose another --out, or pass "
                "--overwrite to replace it"
            )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
