"""The one resolver from a folder to its splits, for the builders and for scoring alike."""

import logging
from pathlib import Path
from typing import NamedTuple

from doob_jax.data.annotations import ANNOTATION_SUFFIXES
from doob_jax.data.files import (
    files_by_stem,
    find_root,
    id_key,
    list_files,
    list_folders,
    natural_key,
    read_ids,
)
from doob_jax.datasets.relatives import original_of
from doob_jax.errors import UserError

_IMAGE_FOLDERS = ("images", "JPEGImages", "Aug_JPEGImages")
_LABEL_FOLDERS = ("labels", "groundTruth", "Aug_HDF5EdgeOriLabel")
_SPLITS = ("train", "val", "test")
_PLAIN = {".npy", ".png"}  # these may be anything else too
_OWNERSHIP_IMAGES = "BSDS300/images/train"  # both splits are cut from these
_PIOD_LABELS, _PIOD_LIST = "Data", "val_doc_2010.txt"


class Entry(NamedTuple):
    """One labelled image."""

    id: str
    labels: Path  # a file, or a folder with one for each annotator
    images: Path | None  # the folder where its photo would be


class Layout(NamedTuple):
    """A data set's labels. With no `test` it states no split, and `train` holds them all."""

    train: list[Entry]
    test: list[Entry]
    listed_by: Path | None = None  # the id list that chose `test`
    left_out: tuple[Entry, ...] = ()
    lacks: str = ""  # a part that training needs, and that is not there


def resolve(folder: Path) -> Layout | None:
    """Returns the layout of any data set's root, or of a folder of label files."""
    if folder.resolve().name == _PIOD_LABELS and (found := piod(folder.resolve().parent)).test:
        return found
    for named, labels in (bsds_ownership, "testfg"), (piod, _PIOD_LABELS):
        is_root = (folder / labels).is_dir() or not _entries(folder)
        if is_root and ((found := named(folder)).test or found.train):
            return found
    return own_data(folder, with_images=False)


def bsds_ownership(root: Path) -> Layout:
    """Returns the layout of BSDS ownership, as far as it is there."""
    parts = {name: _locate(root, name) for name in ("trainfg", "testfg", _OWNERSHIP_IMAGES)}
    train, test, images = parts.values()
    return Layout(_matlab_entries(train, images), _matlab_entries(test, images), lacks=_gap(parts))


def piod(root: Path) -> Layout:
    """Returns the layout of PIOD, as far as it is there."""
    parts = {
        _PIOD_LABELS: _locate(root, _PIOD_LABELS),
        "JPEGImages": _locate(root, "JPEGImages") or _locate(root, "VOC2010/JPEGImages"),
        _PIOD_LIST: _locate(root, _PIOD_LIST),
    }
    labels, images, test_list = parts.values()
    lists = {"test": test_list} if test_list else {}
    return _follow_lists(_matlab_entries(labels, images), lists)._replace(lacks=_gap(parts))


def own_data(folder: Path, *, with_images: bool = True) -> Layout | None:
    """Returns the layout of `images/` and `labels/` in any of their arrangements, or None.

    Without `with_images`, PNGs that lie on their own are taken for labels too.
    """
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    inner = list_folders(folder)
    for top in (folder, *inner[: len(inner) == 1]):  # unpacking can leave an extra folder
        for root in (top, top / "data", top / "BSDS500/data"):
            if root.is_dir() and (layout := _own_layout(root, with_images)):
                return layout
    found = [] if with_images else _annotator_folders(folder, None)
    return Layout(found, []) if found else None


def without_test_copies(layout: Layout) -> Layout:
    """Returns the layout, less the training images that are flipped copies of test images."""
    ids = {entry.id for entry in layout.test}
    originals = set(map(original_of, ids))
    # Splits in folders of their own may reuse an id for another image.
    copies = {e for e in layout.train if original_of(e.id) in originals and e.id not in ids}
    if copies:
        logging.getLogger(__name__).warning(
            "Leaving out %d training images that are copies of test images, such as %s",
            len(copies),
            min(copies).labels,
        )
    return layout._replace(train=[entry for entry in layout.train if entry not in copies])


def _own_layout(root: Path, with_images: bool) -> Layout | None:
    labels = _first(root, _LABEL_FOLDERS)

    def entries(folder: Path) -> list[Entry]:
        return [entry for entry in _entries(folder) if entry.images or not (with_images or labels)]

    splits = {
        split: entries(
            (labels and _first(labels, (split,)))
            or _first(root / split, _LABEL_FOLDERS)
            or root / split
        )
        for split in _SPLITS
    }
    if any(splits.values()):
        return _join(splits)
    if not (found := entries(labels or root)):
        return None
    lists = {split: path for split in _SPLITS if (path := root / f"{split}.txt").is_file()}
    return _follow_lists(found, lists)


def _follow_lists(entries: list[Entry], lists: dict[str, Path]) -> Layout:
    """Splits by lists of ids. Ids in no list go to the split that has none."""
    known = {id_key(entry.id) for entry in entries}
    assigned: dict[str, str] = {}
    for split, path in lists.items() if entries else ():
        for name in listed_ids(path):
            if name not in known:
                raise UserError(f"{path}: lists {name}, which has no label file")
            if assigned.setdefault(name, split) != split:
                raise UserError(f"{path}: lists {name}, which is in {assigned[name]}.txt too")
    rest = "train" if "train" not in lists else "test" if len(lists) == 1 else ""
    splits = {
        split: [entry for entry in entries if assigned.get(id_key(entry.id), rest) == split]
        for split in (*_SPLITS, "")
    }
    chosen_by = next((lists[split] for split in reversed(_SPLITS) if split in lists), None)
    return _join(splits)._replace(listed_by=chosen_by, left_out=tuple(splits[""]))


def listed_ids(path: Path) -> list[str]:
    """Returns the distinct ids in a list, which must have some, as `id_key` spells them."""
    if not (names := [*dict.fromkeys(map(id_key, read_ids(path)))]):
        raise UserError(f"{path}: lists no id")
    return names


def _join(splits: dict[str, list[Entry]]) -> Layout:
    """`val` is the test split if there is no other, and otherwise is trained on."""
    if splits["test"]:
        return Layout(splits["train"] + splits["val"], splits["test"])
    return Layout(splits["train"], splits["val"])


def _entries(folder: Path) -> list[Entry]:
    """Returns the labels in a folder. Beside photos or other labels, a PNG or array is none."""
    if not folder.is_dir():
        return []
    images = images_for(folder)
    files = files_by_stem(folder, ANNOTATION_SUFFIXES - _PLAIN)
    if images != folder or not files:
        pictures = files_by_stem(folder, {".png"}) or files_by_stem(folder, {".npy"})
        files = dict(sorted((pictures | files).items(), key=lambda item: natural_key(item[1])))
    if not files and {*_LABEL_FOLDERS} & {folder.name, folder.parent.name}:
        return _annotator_folders(folder, images)
    is_unpaired = images == folder and all(path.suffix.lower() in _PLAIN for path in files.values())
    return [Entry(name, path, None if is_unpaired else images) for name, path in files.items()]


def _annotator_folders(folder: Path, images: Path | None) -> list[Entry]:
    """Returns the subfolders that hold a picture of each annotator's labels."""
    inner = (each for each in list_folders(folder) if each.name not in _IMAGE_FOLDERS + _SPLITS)
    return [Entry(each.name, each, images) for each in inner if list_files(each, {".png"})]


def _matlab_entries(folder: Path | None, images: Path | None) -> list[Entry]:
    """Returns a published data set's `.mat` files, or else whatever they were converted to."""
    found = _entries(folder) if folder else []
    matlab = [entry for entry in found if entry.labels.suffix.lower() == ".mat"]
    return [entry._replace(images=images) for entry in matlab or found]


def images_for(labels: Path) -> Path:
    """Returns where the photos of a folder of labels lie, which may be that folder."""
    named = labels if labels.name not in ("", "..") else labels.resolve()
    if named.name in ("trainfg", "testfg"):
        return _first(named.parent, (_OWNERSHIP_IMAGES,)) or labels
    if named.name in _LABEL_FOLDERS:
        return _first(named.parent, _IMAGE_FOLDERS) or named.parent
    if named.parent.name in _LABEL_FOLDERS and (top := _first(named.parents[1], _IMAGE_FOLDERS)):
        return top / named.name
    return _first(labels, _IMAGE_FOLDERS) or labels


def _first(root: Path, names: tuple[str, ...]) -> Path | None:
    return next((root / name for name in names if (root / name).is_dir()), None)


def _locate(root: Path, name: str) -> Path | None:
    """Returns `name` in `root`, or one folder further down."""
    return found / name if (found := find_root(root, name)) else None


def _gap(parts: dict[str, Path | None]) -> str:
    return next((name for name, path in parts.items() if path is None), "")
