"""Finding the photos that a user names, and a name for each one's outputs."""

import collections
from collections.abc import Sequence
from pathlib import Path

from doob_jax.data.files import gather_files, walk_files
from doob_jax.data.images import IMAGE_SUFFIXES, read_stamp
from doob_jax.errors import UserError
from doob_jax.outputs import output_names


def find_photos(inputs: Sequence[Path], recursive: bool) -> dict[Path, str]:
    """Returns the named files and the folders' photos, each once, with a distinct name.

    With `recursive`, a name starts with the photo's subfolder. Pictures that doob drew are skipped.
    """
    places: dict[Path, tuple[Path, Path]] = {}  # each file, and its subfolder
    for given in inputs:
        walks = recursive and given.is_dir()
        files = list(walk_files(given, IMAGE_SUFFIXES)) if walks else []
        for file in files or gather_files([given], IMAGE_SUFFIXES):
            if file == given or not read_stamp(file):
                place = file.parent.relative_to(given) if walks else Path()
                places.setdefault(file.parent.resolve() / file.name, (file, place))
    if not places:
        raise UserError(f"{inputs[0]}: holds only pictures that doob drew")
    if not any(map(Path.exists, places)):  # said now, as a model may take long to load
        raise UserError(f"{inputs[0]}: no such file or folder")
    together = collections.defaultdict(list)
    for file, place in places.values():
        together[place].append(file)
    return {
        file: (place / name).as_posix()
        for place, files in together.items()
        for file, name in zip(files, output_names(files), strict=True)
    }
