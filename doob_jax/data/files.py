"""Finding users' files, and naming them when they cannot be read."""

import contextlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from doob_jax.errors import UserError
from doob_jax.outputs import content_digest

# Only these count as extensions in an id list, since an id may itself hold dots.
_KNOWN_SUFFIX = re.compile(
    r"\.(avif|bmp|gif|h5|hdf5|jfif|jpe?g|mat|np[yz]|p[gp]m|png|tiff?|webp)$", re.IGNORECASE
)


@contextlib.contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turns whatever goes wrong while a file is parsed into one `UserError` that names it."""
    try:
        yield
    except UserError as error:
        if str(error).startswith(f"{path}:"):
            raise
        raise UserError(f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise UserError(f"{path}: no such file") from error
    except MemoryError:
        raise
    except Exception as error:  # parsers meet damaged bytes with errors of every type
        cause = f"no field {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path}: cannot be read ({cause})") from error


def check_version(found: int, newest: int) -> None:
    """Refuses a format version that is past the newest that this code knows."""
    if found > newest:
        raise UserError(f"has format {found}, from a newer release; upgrade doob_jax to read it")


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


def walk_files(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """As `list_files`, and then for each visible subfolder in turn. Links are not followed."""
    yield from list_files(folder, suffixes)
    for inner in list_folders(folder):
        if not inner.is_symlink():
            yield from walk_files(inner, suffixes)


def read_ids(path: Path) -> list[str]:
    """Returns the distinct ids in a text file of one id, file name or path a line, in order."""
    with reading(path):
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    return list(dict.fromkeys(id_of(line) for line in lines if line))


def id_of(name: str) -> str:
    """Returns the id that a user's id, file name or path stands for."""
    return _KNOWN_SUFFIX.sub("", re.split(r"[/\\]", name)[-1])


def id_key(name: str) -> str:
    """Returns an id as printable text, the same however a file system spells its accents."""
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def find_root(folder: Path, *markers: str) -> Path | None:
    """Returns `folder`, or else the one folder inside it, that holds every marker."""

    def has_markers(candidate: Path) -> bool:
        return all((candidate / marker).exists() for marker in markers)

    if not folder.is_dir():
        return None
    if has_markers(folder):
        return folder
    found = [child for child in list_folders(folder) if has_markers(child)]
    if len(found) > 1:
        raise UserError(f"{folder}: {found[0].name} and {found[1].name} both fit; name one of them")
    return found[0] if found else None


def list_folders(folder: Path) -> list[Path]:
    """Returns a folder's visible subfolders, without the one that macOS adds to archives."""
    found = (
        path
        for path in folder.iterdir()
        if path.is_dir() and not path.name.startswith(".") and path.name != "__MACOSX"
    )
    return sorted(found, key=natural_key)


def files_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """As `list_files`, keyed by name without suffix; refuses two files of one such name."""
    found: dict[str, Path] = {}
    for path in list_files(folder, suffixes):
        if found.setdefault(path.stem, path) != path:
            raise UserError(
                f"{folder}: {found[path.stem].name} and {path.name} share an id; keep one of them"
            )
    return found


def gather_files(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Returns the named files, and those with `suffixes` in the named folders, each once.

    A folder that holds none but has a single subfolder, as after unpacking, stands for that one.
    """
    found: dict[Path, Path] = {}
    for path in paths:
        files = [path]
        if path.is_dir():
            files = list_files(path, suffixes)
            if not files and len(inner := list_folders(path)) == 1:
                files = list_files(inner[0], suffixes)
            if not files:
                raise UserError(f"{path}: holds no {', '.join(sorted(suffixes))} file")
        for file in files:
            found.setdefault(file.parent.resolve() / file.name, file)
    return list(found.values())


def file_digest(path: Path) -> str:
    """Returns the SHA-256 of an input's content."""
    with reading(path):
        return content_digest(path)
