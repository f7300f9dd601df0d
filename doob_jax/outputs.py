"""The one owner of output folders: what may be replaced, locks, and atomic writes.

Files are written in groups, such as one image's predictions or one evaluation's scores. A hidden
folder keeps the digest of each file of a group, so a later run replaces or removes a file only
while it still holds what was written there.
"""

import collections
import contextlib
import hashlib
import itertools
import json
import logging
import os
import re
import shutil
import tempfile
import threading
import time
import unicodedata
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from doob_jax.errors import UserError

STATE = ".doob_jax"  # holds the lock, the records, and work in progress
_PARTIAL_FILE = re.compile(r"\.partial-[0-9a-f]{32}(\.\w+)?")
# Where a killed run of format 1 left its work, and what such a folder can hold.
_PARTIAL_FOLDER = re.compile(r"\.(partial|frames)-[a-z0-9_]{8}")
_PARTIAL_CONTENT = re.compile(r"overlay\.mp4|boundaries|replaced|\.partial-.*|(\w+_)?source")


class Group(NamedTuple):
    """Files that are written together, and replaced together."""

    key: str
    # For a folder with no record of the group: returns the `source` and the files that their own
    # content shows to be ours.
    recognise: Callable[[Path], tuple[str, Iterable[Path]]]
    source: str = ""  # from `stamp_of`, if only the same input may replace the files


class _Written(NamedTuple):
    name: str  # relative to the folder, with slashes
    digest: str
    source: str


class OutputFolder:
    """A context that holds a folder's lock, and through which threads write into it.

    Args:
        root: The folder, which is made if need be, and removed again if nothing was written.
        inputs: Files that are never replaced or removed.
        overwrite: Whether anyone's files may be replaced; None if the user has no such option.
        wait: Whether to wait for another run that holds the folder, or else to refuse.
        option: What the user calls the folder.
    """

    def __init__(
        self,
        root: Path,
        *,
        inputs: Iterable[Path] = (),
        overwrite: bool | None = None,
        wait: bool = False,
        option: str = "--out",
    ) -> None:
        self.root = local_folder(root, option)
        self._inputs = {_identity(path) for path in inputs if path.exists()}
        self._overwrite, self._wait, self._option = overwrite, wait, option
        self._work = self.root / STATE / "work"
        self._committing = threading.Lock()
        self._swept: set[Path] = set()

    def __enter__(self) -> Self:
        self._made = [path for path in (self.root, *self.root.parents) if not path.exists()]
        self._lock = lock(self.root / STATE / "lock", wait=self._wait, guarded=self.root)
        shutil.rmtree(self._work, ignore_errors=True)
        self._sweep(self.root)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._work, ignore_errors=True)
        if not any((self.root / STATE).glob("*.json")):
            shutil.rmtree(self.root / STATE, ignore_errors=True)
        self._lock.close()
        with contextlib.suppress(OSError):
            for folder in self._made:
                folder.rmdir()

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yields an empty folder. If this run is killed, the next one removes it."""
        self._work.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._work, ignore_cleanup_errors=True) as name:
            yield self._work / Path(name).name

    def check(self, group: Group, names: Iterable[str]) -> None:
        """Raises `UserError` unless `group` may take these names."""
        self._check(group, names, self._verified(group))

    def holds(self, group: Group, names: Iterable[str]) -> bool:
        """Returns whether all these files are as `group` wrote them, from the same source."""
        return {*names} <= {old.name for old in self._verified(group) if old.source == group.source}

    @contextlib.contextmanager
    def replacing(
        self, group: Group, names: Iterable[str] = (), *, keep: Collection[str] = ()
    ) -> Iterator[Path]:
        """Yields an empty folder. If the block succeeds, its files take the place of the group's.

        Args:
            group: The files' group.
            names: Those to `check` before any work is done. All are checked afterwards.
            keep: Beginnings of the names that stay, though the block does not write them.
        """
        old = self._verified(group)
        self._check(group, names, old)
        versions = {each: _version(self.root / each.name) for each in old}
        with self.scratch() as staging:
            try:
                yield staging
            except OSError as error:
                if not Path(error.filename or "").is_relative_to(staging):
                    raise
                known = self.root / Path(error.filename).relative_to(staging)
                raise OSError(error.errno, error.strerror, str(known)) from error
            old = [each for each in old if _version(self.root / each.name) == versions[each]]
            self._commit(group, staging, old, tuple(keep))

    def _commit(
        self, group: Group, staging: Path, old: list[_Written], keep: tuple[str, ...]
    ) -> None:
        staged = sorted(path for path in staging.rglob("*") if path.is_file())
        files = {path.relative_to(staging).as_posix(): path for path in staged}
        new = [_Written(name, content_digest(path), group.source) for name, path in files.items()]
        with self._committing:
            self._check(group, files, old)
            self._swap(group, files, new, old, keep)

    def _swap(
        self,
        group: Group,
        files: dict[str, Path],
        new: list[_Written],
        old: list[_Written],
        keep: tuple[str, ...],
    ) -> None:
        # With both on record, the files stay known wherever this is interrupted.
        write_text(self._record(group), json.dumps({"group": group.key, "files": new + old}))
        for name in {each.name for each in old} - files.keys():
            if not name.startswith(keep) and _identity(self.root / name) not in self._inputs:
                (self.root / name).unlink()
        for name, path in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            self._sweep((self.root / name).parent)
            shutil.move(path, self.root / name)

    def _check(self, group: Group, names: Iterable[str], old: list[_Written]) -> None:
        existing = [name for name in names if os.path.lexists(self.root / name)]
        for path in (self.root / name for name in existing):
            if path.exists() and _identity(path) in self._inputs:
                raise self._refusal(path, "is an input, and would be replaced")
            if path.is_dir():
                raise self._refusal(path, "is a folder, where a file is to be written")
        # The same input, edited or moved, may replace its outputs.
        same = {
            each.name
            for each in old
            if not group.source or {*group.source.split()} & {*each.source.split()}
        }
        foreign = [name for name in (*existing, *(each.name for each in old)) if name not in same]
        if foreign and not self._overwrite:
            cause = "made from this input" if group.source else "written by this command"
            way = ", or pass --overwrite to replace it" if self._overwrite is False else ""
            raise self._refusal(
                self.root / foreign[0], f"was not {cause}, or was edited since", way
            )

    def _refusal(self, path: Path, cause: str, other_way: str = "") -> UserError:
        return UserError(f"{path}: {cause}; move it or choose another {self._option}{other_way}")

    def _record(self, group: Group) -> Path:
        return self.root / STATE / f"{hashlib.sha256(os.fsencode(group.key)).hexdigest()[:24]}.json"

    def _verified(self, group: Group) -> list[_Written]:
        try:
            listed = [
                _Written(*row) for row in json.loads(self._record(group).read_bytes())["files"]
            ]
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            source, paths = group.recognise(self.root)
            return [
                _Written(path.relative_to(self.root).as_posix(), content_digest(path), source)
                for path in paths
            ]
        digests = {
            name: content_digest(self.root / name)
            for name in {each.name for each in listed}
            if not {"..", "/"} & {*PurePosixPath(name).parts} and (self.root / name).is_file()
        }
        newest_last = (each for each in reversed(listed) if digests.get(each.name) == each.digest)
        return list({each.name: each for each in newest_last}.values())

    def _sweep(self, folder: Path) -> None:
        """Removes what killed runs left beside their outputs."""
        if folder in self._swept:
            return
        self._swept.add(folder)
        for path in folder.glob(".[pf]*"):
            if path.is_file() and _PARTIAL_FILE.fullmatch(path.name):
                path.unlink(missing_ok=True)
            elif (
                path.is_dir()
                and _PARTIAL_FOLDER.fullmatch(path.name)
                and all(map(_PARTIAL_CONTENT.fullmatch, os.listdir(path)))
            ):
                shutil.rmtree(path, ignore_errors=True)


def lock(path: Path, *, wait: bool, guarded: Path) -> contextlib.ExitStack:
    """Takes the lock at `path`, and returns what releases it. It also ends with its process."""
    import filelock

    held = contextlib.ExitStack()
    for attempt in itertools.count():
        # A holder that wrote nothing takes the lock's folder with it, so each attempt makes it.
        with contextlib.suppress(filelock.Timeout, FileNotFoundError):
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(path).acquire(blocking=False))
            break
        if not wait:
            raise UserError(f"{guarded}: another run is using it; wait, or choose another folder")
        if not attempt:
            logging.getLogger(__name__).warning("Waiting for another run that uses %s", guarded)
        time.sleep(0.1)
    return held


def local_folder(path: Path, option: str) -> Path:
    """Returns `path`, unless it cannot be a folder on a disk."""
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]+:", next(iter(path.parts), "")):
        raise UserError(
            f"{path.parts[0]}//{'/'.join(path.parts[1:])}: {option} must be a folder on a disk; "
            "mount a bucket first, as with gcsfuse"
        )
    if path.exists() and not path.is_dir():
        raise UserError(f"{path}: is a file, and {option} must be a folder")
    return path


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a hidden name with `path`'s suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        os.replace(partial, path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error  # the name users know
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Writes a file atomically."""
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text atomically. Stray bytes from a file's name are written as escapes."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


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


def content_digest(path: Path) -> str:
    """Returns the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _version(path: Path) -> tuple[int, int] | None:
    return ((status := path.stat()).st_size, status.st_mtime_ns) if path.exists() else None
