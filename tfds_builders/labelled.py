"""Data sets of labelled images: their record, and reading it back as an `Example`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from doob_jax.data.annotations import Annotation, label_files, read_annotations
from doob_jax.data.files import files_by_stem
from doob_jax.data.images import IMAGE_SUFFIXES, check_same_size, decode_image, portable_image
from doob_jax.datasets.examples import Example
from doob_jax.datasets.layouts import Layout
from tfds_builders.base import Record, SourceBuilder
from tfds_builders.sources import Item

_IGNORED = "ignored_runs"


class LabelledImageBuilder(SourceBuilder):
    """Images with all their annotations. An item's files are the image and its labels."""

    VERSION = tfds.core.Version("1.0.0")
    HAS_IGNORED_REGIONS = False

    @classmethod
    def listing(cls, source: Path, layout: Layout) -> dict[str, list[Item]]:
        """Returns a layout's splits, with each label file's image."""
        if layout.lacks:
            raise cls.missing(f"{source}: has no {layout.lacks}")
        images_in = functools.cache(lambda folder: files_by_stem(folder, IMAGE_SUFFIXES))
        splits = {"train": layout.train, "test": layout.test}
        for entries in splits.values():
            if absent := [entry for entry in entries if entry.id not in images_in(entry.images)]:
                others = f" (nor have {len(absent) - 1} more label files)" if absent[1:] else ""
                raise cls.missing(f"{absent[0].labels}: has no image in {absent[0].images}{others}")
        return {
            split: [
                Item(
                    name.encode("utf-8", "backslashreplace").decode(),
                    (images_in(at)[name], *label_files(path)),
                )
                for name, path, at in entries  # a file's name need not be text, but an id must
            ]
            for split, entries in splits.items()
        }

    def features(self) -> tfds.features.FeaturesDict:
        # Boundaries are about 1% of the pixels, so a list of them is small and quick to decode.
        return tfds.features.FeaturesDict(
            self._ignored_feature()
            | {
                "id": tfds.features.Text(),
                "image": tfds.features.Image(shape=(None, None, 3)),
                "boundary_pixels": tfds.features.Tensor(
                    shape=(None, 3),
                    dtype=np.int32,
                    encoding="bytes",
                    doc="(annotation, y, x) of each boundary pixel",
                ),
                "theta": tfds.features.Tensor(
                    shape=(None,),
                    dtype=np.float32,
                    encoding="bytes",
                    doc="each boundary pixel's orientation by the left rule; NaN if unknown",
                ),
                "has_theta": tfds.features.Tensor(
                    shape=(None,),
                    dtype=np.bool_,
                    encoding="bytes",
                    doc="for each annotation, whether it has orientations",
                ),
            }
        )

    def _ignored_feature(self) -> dict[str, Any]:
        """Returns the field for ignored regions, which a build of format 1 does not have."""
        built = Path(self.data_dir, "features.json")
        if not self.HAS_IGNORED_REGIONS or (built.is_file() and _IGNORED not in built.read_text()):
            return {}
        doc = "where ignored runs start and stop, in the flattened [annotations, H, W]"
        return {
            _IGNORED: tfds.features.Tensor(shape=(None,), dtype=np.int64, encoding="bytes", doc=doc)
        }

    def encode(self, item: Item) -> Record:
        image_path, *label_paths = item.files
        image, shape = portable_image(image_path)
        annotations = []
        for path in label_paths:
            annotations += read_annotations(path)
            check_same_size(path, annotations[-1].boundary.shape, image_path, shape)
        boundaries = np.stack([annotation.boundary for annotation in annotations])
        angles = [
            np.full(np.count_nonzero(boundary), np.nan, np.float32)
            if theta is None
            else theta[boundary]
            for boundary, theta in annotations
        ]
        pixels = np.unravel_index(np.flatnonzero(boundaries), boundaries.shape)
        record = {
            "id": item.id,
            "image": image,
            "boundary_pixels": np.stack(pixels, axis=1, dtype=np.int32),
            "theta": np.concatenate(angles),
            "has_theta": np.array([theta is not None for _, theta in annotations]),
        }
        if self.HAS_IGNORED_REGIONS:
            none = np.zeros(shape, bool)
            regions = [none if each.ignore is None else each.ignore for each in annotations]
            record[_IGNORED] = np.flatnonzero(np.diff(np.ravel(regions), prepend=False))
        return record

    def summarise(self, record: Record) -> int:
        """Counts the annotations that have a boundary pixel."""
        return len(np.unique(record["boundary_pixels"][:, 0]))


class ExampleSplit(Sequence[Example]):
    """A built split, one `Example` an image, decoded when asked for.

    Attributes:
        ids: Each example's id.
        annotation_counts: How many of each example's annotations have a boundary pixel.
    """

    def __init__(self, builder: SourceBuilder, split: str) -> None:
        self.ids: list[str] = builder.ids(split)
        self.annotation_counts: list[int] = builder.summaries(split)
        self._name = f"{builder.name}/{split}@{builder.fingerprint}"
        self._records = builder.as_data_source(
            split, decoders={"image": tfds.decode.SkipDecoding()}
        )

    def __repr__(self) -> str:
        return f"ExampleSplit({self._name})"  # Grain compares this when it restores a position

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[each] for each in position]
        record = self._records[position]
        image = decode_image(record["image"])
        owners, rows, columns = record["boundary_pixels"].T
        annotations, ignored = [], None
        if len(ends := record.get(_IGNORED, ())):
            shape = len(record["has_theta"]), *image.shape[:2]
            lengths = np.diff(ends, prepend=0, append=np.prod(shape))
            ignored = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape)
        for number, has_theta in enumerate(record["has_theta"]):
            own = owners == number
            boundary = np.zeros(image.shape[:2], bool)
            boundary[rows[own], columns[own]] = True
            theta = np.zeros(image.shape[:2], np.float32)
            theta[rows[own], columns[own]] = record["theta"][own]
            ignore = ignored[number] if ignored is not None and ignored[number].any() else None
            annotations.append(Annotation(boundary, theta if has_theta else None, ignore))
        return Example(self.ids[position], image, annotations)
