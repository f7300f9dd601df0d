"""A user's own images and labels."""

import logging
from pathlib import Path

from doob_jax.data.files import list_files
from doob_jax.data.images import IMAGE_SUFFIXES, read_image
from doob_jax.datasets import layouts, relatives
from doob_jax.errors import UserError
from tfds_builders.labelled import LabelledImageBuilder
from tfds_builders.sources import Listing


class Folder(LabelledImageBuilder):
    """Images paired by name with label files, in the user's splits or else split by id."""

    HAS_IGNORED_REGIONS = True
    MANUAL_DOWNLOAD_INSTRUCTIONS = """\
A folder of your own data holds:
  images/<id>.jpg   or any other image format
  labels/<id>.h5    from `doob labels`; or .mat (PIOD, BSDS), or .png (boundaries alone)
  test.txt          optional: the ids to test on; without it a fifth are held out
It may instead be split as train/images, train/labels, test/images and test/labels."""

    @classmethod
    def list_source(cls, source: Path, related: bool = True) -> Listing:
        """With `related`, flipped copies and the frames of a video stay on one side."""
        if not (layout := layouts.own_data(source)):
            raise cls.missing(f"{source}: holds no images with labels")
        splits = cls.listing(source, layouts.without_test_copies(layout) if related else layout)
        _warn_of_unlabelled([*layout.train, *layout.test, *layout.left_out])
        if layout.test:
            return splits
        if layout.listed_by:
            logging.getLogger(__name__).warning(
                "%s leaves no image to test on, so about a fifth are held out; "
                "to hold out others, list them in test.txt",
                layout.listed_by,
            )
        items = splits["train"]
        ids, families = [item.id for item in items], relatives.unrelated(len(items))
        if related:
            families = relatives.find_families(ids, lambda index: read_image(items[index].files[0]))
        if len(families) < 2:
            raise UserError(
                f"{source}: needs two labelled images or more, to train and to test on; "
                "flipped copies do not count"
            )
        test = set(relatives.choose_test(ids, families))
        return {
            split: [
                item for index, item in enumerate(items) if (index in test) == (split == "test")
            ]
            for split in splits
        }


def _warn_of_unlabelled(entries: list[layouts.Entry]) -> None:
    labelled = {(entry.images, entry.id) for entry in entries}
    folders = sorted({entry.images for entry in entries if entry.images})
    photos = (path for folder in folders for path in list_files(folder, IMAGE_SUFFIXES))
    if unused := [path for path in photos if (path.parent, path.stem) not in labelled]:
        logging.getLogger(__name__).warning(
            "Leaving out %d images that have no label file, such as %s", len(unused), unused[0]
        )
