"""The Grain input pipeline. A batch is a pure function of the seed and its position."""

import dataclasses
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import grain
import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.augment import Augmentation, random_crop
from doob_jax.data.examples import Example
from doob_jax.data.images import read_image
from doob_jax.data.scale import working_scale

Batch = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """An endless, seeded stream of crops, reshuffled every epoch."""

    examples: Sequence[Example]
    labelled: Sequence[tuple[int, int]]  # (example, which of its non-empty annotations)
    unlabelled: Sequence[Path] = ()  # photos for a teacher to label
    augmentation: Augmentation = Augmentation()
    area: int = 0  # see `working_scale`
    views: int = 0  # distinct crops of each image; 0 for a new one every time
    seed: int = 0

    def crops(self) -> grain.MapDataset:
        """Returns the stream of `Crop`s, with random access."""
        items = grain.MapDataset.range(len(self.labelled) + len(self.unlabelled))
        return items.shuffle(self.seed).repeat().map_with_index(self._crop)

    def _crop(self, position: int, item: int) -> tuple[np.ndarray, ...]:
        if item < len(self.labelled):
            index, which = self.labelled[item]
            _, image, annotations = self.examples[index]
            annotation = [each for each in annotations if each.boundary.any()][which]
        else:
            index = len(self.examples) + item
            image = read_image(self.unlabelled[item - len(self.labelled)])
            annotation = Annotation(np.zeros(image.shape[:2], bool), None)
        rng = np.random.default_rng([self.seed, position])
        if self.views:  # an image's annotations share its views
            rng = np.random.default_rng([self.seed, index, int(rng.integers(self.views))])
        height, width, _ = image.shape
        scale = working_scale(height, width, self.area)
        if not self.area:
            scale = max(scale, self.augmentation.crop / min(height, width))
        return random_crop(image, annotation, scale, self.augmentation, rng)


class Layout(NamedTuple):
    """How one update's examples are laid out, and which of them this host reads."""

    accumulate: int  # micro-batches in an update
    batch_size: int  # examples in a micro-batch, over all hosts
    rows: range  # this host's rows of a micro-batch; those from `batch_size` on are padding


@dataclasses.dataclass(frozen=True)
class _Batcher:
    crops: grain.MapDataset
    side: int
    layout: Layout

    def __call__(self, position: int) -> Batch:
        accumulate, batch_size, rows = self.layout
        shape = (accumulate, len(rows), self.side, self.side)
        batch = {
            "image": np.zeros((*shape, 3), np.uint8),
            "boundary": np.zeros(shape, bool),
            "theta": np.zeros(shape, np.float32),
            "valid": np.zeros(shape, bool),
        }
        for micro, slot in np.ndindex(shape[:2]):
            if rows[slot] < batch_size:
                crop = self.crops[position + micro * batch_size + rows[slot]]
                for name, array in zip(batch, crop, strict=True):
                    batch[name][micro, slot] = array
        return batch


def batches(
    training_set: TrainingSet, layout: Layout, position: int, count: int, workers: int = 0
) -> Generator[Batch]:
    """Yields `count` batches, starting `position` examples into the stream.

    A batch holds `Crop`'s fields, each with leading axes [accumulate, rows]. Padding has no valid
    pixel. `workers` is a count of processes; with 0, one thread reads ahead.
    """
    stride = layout.accumulate * layout.batch_size
    starts = grain.MapDataset.range(position, position + count * stride, stride)
    batcher = _Batcher(training_set.crops(), training_set.augmentation.crop, layout)
    stream = starts.map(batcher).to_iter_dataset(grain.ReadOptions(1, prefetch_buffer_size=2))
    if workers:
        options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=2)
        stream = stream.mp_prefetch(options, worker_init_fn=_use_one_thread)
    iterator = iter(stream)
    try:
        yield from iterator
    finally:
        iterator.close()


def _use_one_thread(worker: int, workers: int) -> None:
    cv2.setNumThreads(1)
