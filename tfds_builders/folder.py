"""A user's own images and labels."""

import hashlib
import logging
from pathlib import Path

from doob_jax.data.annotations import ANNOTATION_SUFFIXES
from doob_jax.data.files import files_by_stem, list_files, list_folders, read_ids
from doob_jax.data.images import IMAGE_SUFFIXES
from doob_jax.errors import UserError
from tfds_builders.labelled import LabelledImageBuilder
from tfds_builders.sources import Item, Listing

_IMAGE_FOLDERS = ("images", "JPEGImages", "Aug_JPEGImages")
_LABEL_FOLDERS = ("labels", "groundTruth", "Aug_HDF5EdgeOriLabel")
_SPLITS = ("train", "val", "test")
_TEST_SHARE = 0.2

Splits = dict[str, list[Item]]


class Folder(LabelledImageBuilder):
    """Images paired by name with label files, in the user's splits or else split by id."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = """\
A folder of your own data holds:
  images/<id>.jpg   or any other image format
  labels/<id>.h5    from `doob labels`; or .mat (PIOD, BSDS), or .png (boundaries alone)
  test.txt          optional: the ids to test on; without it a fifth are held out
It may instead be split as train/images, train/labels, test/images and test/labels."""

    @classmethod
    def list_source(cls, source: Path) -> Listing:
        splits = cls._read_layout(source)
        if not splits and len(inner := list_folders(source)) == 1:
            splits = cls._read_layout(inner[0])
        if not splits:
            raise cls.missing(f"{source}: holds no images with labels")
        test = splits.pop("test", None) or splits.pop("val", None)
        train = [item for items in splits.values() for item in items]
        if test is None and len(train) < 2:
            raise UserError(f"{source}: needs two labelled images or more, to train and to test on")
        return {"train": train, "test": test} if test else _split_by_id(train)

    @classmethod
    def _read_layout(cls, root: Path) -> Splits:
        images, labels = _parts(root)
        splits = {
            split: cls._items(images / split, labels / split)
            if root not in (images, labels) and (labels / split).is_dir()
            else cls._items(*_parts(root / split))
            for split in _SPLITS
        }
        if not any(splits.values()):
            splits = _split_by_lists(root, cls._items(images, labels))
        return {split: items for split, items in splits.items() if items}

    @classmethod
    def _items(cls, images: Path, labels: Path) -> list[Item]:
        if not labels.is_dir():
            return []
        # Beside the images, a PNG is an image.
        suffixes = ANNOTATION_SUFFIXES - IMAGE_SUFFIXES if labels == images else ANNOTATION_SUFFIXES
        if not (label_files := files_by_stem(labels, suffixes)):
            return []
        items = cls.pair(label_files, images)
        unused = [
            path for path in list_files(images, IMAGE_SUFFIXES) if path.stem not in label_files
        ]
        if unused:
            logging.getLogger(__name__).warning(
                "Leaving out %d images that have no label file, such as %s", len(unused), unused[0]
            )
        return items


def _parts(root: Path) -> tuple[Path, Path]:
    """Returns the folders of images and of labels; either may be `root` itself."""

    def first(names: tuple[str, ...]) -> Path:
        return next((root / name for name in names if (root / name).is_dir()), root)

    return first(_IMAGE_FOLDERS), first(_LABEL_FOLDERS)


def _split_by_lists(root: Path, items: list[Item]) -> Splits:
    """Follows train.txt, val.txt and test.txt. Ids in no list go to the split that has none."""
    known = {item.id for item in items}
    assigned: dict[str, str] = {}
    for split in _SPLITS:
        if not items or not (path := root / f"{split}.txt").is_file():
            continue
        if not (names := read_ids(path)):
            raise UserError(f"{path}: lists no id")
        for name in names:
            if name not in known:
                raise UserError(f"{path}: lists {name}, which has no label file")
            if assigned.setdefault(name, split) != split:
                raise UserError(f"{path}: lists {name}, which is in {assigned[name]}.txt too")
    listed = set(assigned.values())
    rest = "train" if "train" not in listed else "test" if listed == {"train"} else None
    return {
        split: [item for item in items if assigned.get(item.id, rest) == split] for split in _SPLITS
    }


def _split_by_id(items: list[Item]) -> Splits:
    """Holds out a share by a hash of the id, so that adding images moves none of the others."""
    draws = {
        item.id: int.from_bytes(hashlib.sha256(item.id.encode()).digest()[:8]) / 2**64
        for item in items
    }
    ordered = sorted(draws.values())
    cut = min(max(_TEST_SHARE, ordered[0]), ordered[-2])  # a small set keeps one on each side
    return {
        "train": [item for item in items if draws[item.id] > cut],
        "test": [item for item in items if draws[item.id] <= cut],
    }
