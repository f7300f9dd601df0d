"""Videos with object ids and geometric classes, one record a frame."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from doob_jax.data.decoding import decode
from doob_jax.data.images import decode_image, encode_png, portable_image
from doob_jax.datasets import video_sets
from doob_jax.datasets.video_sets import LabelledFrame
from tfds_builders.base import Record, SourceBuilder
from tfds_builders.sources import Item, Listing

_PICTURES = ("image", "objects", "classes")


class Video(SourceBuilder):
    """Labelled videos in one split, frame after frame, each frame with its fixed fold."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = """\
A folder of labelled videos has one of these layouts:
  your own   <video>/frames/<frame>.jpg, <video>/objects/<frame>.png (an id for each object) and,
             optionally, <video>/classes/<frame>.png (0 sky, 1 ground, 2 solid, 3 porous,
             4 movable, 255 not labelled)
  CamVid     train/, trainannot/, val/, valannot/, as in github.com/alexgkendall/SegNet-Tutorial
  DAVIS      JPEGImages/480p/<video>/, Annotations/480p/<video>/, from davischallenge.org"""

    @classmethod
    def list_source(cls, source: Path) -> Listing:
        if not (clips := video_sets.find_clips(source)):
            raise cls.missing(f"{source}: holds no labelled videos")
        folds = video_sets.assign_folds([len(clip.frames) for clip in clips])
        items = [
            Item(f"{clip.layout}/{fold}/{clip.name}/{files[0].stem}", files)
            for clip, clip_folds in zip(clips, folds, strict=True)
            for files, fold in zip(clip.frames, clip_folds, strict=True)
        ]
        return {"train": items}

    def features(self) -> tfds.features.FeaturesDict:
        return tfds.features.FeaturesDict(
            {
                "video": tfds.features.Text(),
                "frame": tfds.features.Text(),
                "fold": tfds.features.Scalar(np.int32, doc="0 to 4, or -1 for a single frame"),
                "image": tfds.features.Image(shape=(None, None, 3)),
                "objects": tfds.features.Image(
                    shape=(None, None, 1),
                    dtype=np.uint16,
                    doc="ids within this frame: 0 is the background, 65535 is not labelled",
                ),
                "classes": tfds.features.Image(
                    shape=(None, None, 1), doc=f"{', '.join(video_sets.CLASSES)}; 255 is unknown"
                ),
            }
        )

    def encode(self, item: Item) -> Record:
        layout, fold, video, frame = item.id.split("/")
        image, shape = portable_image(item.files[0])
        objects, classes = video_sets.read_labels(layout, item.files[1:], shape)
        return {
            "video": video.encode("utf-8", "backslashreplace"),
            "frame": frame.encode("utf-8", "backslashreplace"),
            "fold": int(fold),
            "image": image,
            "objects": encode_png(objects),
            "classes": encode_png(classes),
        }

    def frames(self) -> Iterator[LabelledFrame]:
        """Yields every frame of the build, in order."""
        decoders = {name: tfds.decode.SkipDecoding() for name in _PICTURES}
        for record in self.as_data_source("train", decoders=decoders):
            image, objects, classes = (record[name] for name in _PICTURES)
            yield LabelledFrame(
                record["video"].decode(),
                int(record["fold"]),
                decode_image(image),
                decode(objects).values,
                decode(classes).values,
            )
