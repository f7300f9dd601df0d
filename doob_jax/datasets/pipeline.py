"""The Grain input pipeline. A batch is a pure function of the seed and its position."""

import dataclasses
import functools
import gc
import itertools
import shutil
import signal
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import grain
import numpy as np

from doob_jax.datasets.augment import Augmentation, Crop, Labels, random_crop
from doob_jax.datasets.examples import Example
from doob_jax.datasets.scale import tiled_area, working_scale

Batch = dict[str, np.ndarray]

SHARED_MEMORY = Path("/dev/shm")
_BATCHES_A_WORKER = 5  # waiting, being written and being read


class Item(NamedTuple):
    """An image with one set of labels. An epoch takes one crop of each item."""

    image_index: int  # the same for all of an image's items
    image: np.ndarray
    labels: Labels


class Crops(Protocol):
    """An endless stream of named tuples of arrays, all of one shape."""

    @property
    def views(self) -> int:
        """Not 0 if any of them recur."""

    def crops(self) -> grain.MapDataset:
        """Returns the stream, with random access."""


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """An endless, seeded stream of crops, reshuffled every epoch."""

    items: grain.MapDataset  # of `Item`
    augmentation: Augmentation = Augmentation()
    area: int = 0  # see `working_scale`
    views: int = 0  # distinct crops of each image; 0 for a new one every time
    seed: int = 0
    budget: int = 0  # see `tiled_area`

    def crops(self) -> grain.MapDataset:
        """Returns the stream of `Crop`s, with random access."""
        return self.items.shuffle(self.seed).repeat().map_with_index(self._crop)

    def _crop(self, position: int, item: Item) -> Crop:
        rng = np.random.default_rng([self.seed, position])
        if self.views:  # an image's annotations share its views
            view = int(rng.integers(self.views))
            rng = np.random.default_rng([self.seed, item.image_index, view])
        height, width, _ = item.image.shape
        scale = working_scale(height, width, self.area)
        if tiled := tiled_area(height, width, self.area, self.budget):  # any scale up to that
            scale *= (working_scale(height, width, tiled) / scale) ** rng.random()
        if not self.area:
            scale = max(scale, self.augmentation.crop / min(height, width))
        return random_crop(item.image, item.labels, scale, self.augmentation, rng)


class Ingredient(NamedTuple):
    """One data set of a `Mixture`."""

    training_set: TrainingSet
    weight: float
    blend: float | None = None  # of the boundary outputs that its labels train, if there are two


@dataclasses.dataclass(frozen=True)
class Mixture:
    """Data sets that take turns, each as often as its weight says, whatever its size."""

    ingredients: Sequence[Ingredient]

    @property
    def views(self) -> bool:
        """Whether any crops recur."""
        return any(each.training_set.views for each in self.ingredients)

    def crops(self) -> grain.MapDataset:
        """Returns the stream of `Crop`s, with random access."""
        streams = [
            training_set.crops().map(functools.partial(_in_common_form, blend))
            for training_set, _, blend in self.ingredients
        ]
        return grain.MapDataset.mix(streams, [each.weight for each in self.ingredients])


def _in_common_form(blend: float | None, crop: Crop) -> Crop:
    """Lets people's labels share a batch with a teacher's."""
    return crop._replace(
        boundary=crop.boundary.astype(np.float32),
        length=np.ones_like(crop.theta) if crop.length is None else crop.length,
        blend=None if blend is None else np.array(blend, np.float32),
    )


def annotated_items(
    examples: Sequence[Example], chosen: Sequence[tuple[int, int]], consensus: bool = False
) -> grain.MapDataset:
    """Returns an `Item` for each (index of an example, which of its non-empty annotations).

    With `consensus` there is one for each example, which holds all its annotations.
    """

    def read(choice: tuple[int, int]) -> Item:
        index, which = choice
        _, image, annotations = examples[index]
        drawn = [each for each in annotations if each.boundary.any()]
        return Item(index, image, drawn if consensus else drawn[which])

    return grain.MapDataset.source([each for each in chosen if not (consensus and each[1])]).map(
        read
    )


class Layout(NamedTuple):
    """How one update's examples are laid out, and which of them this host reads."""

    accumulate: int  # micro-batches in an update
    batch_size: int  # examples in a micro-batch, over all hosts
    rows: range  # this host's rows of a micro-batch; those from `batch_size` on are padding


def _gather(crops: grain.MapDataset, layout: Layout, position: int) -> Batch:
    accumulate, batch_size, rows = layout
    found = {
        (micro, slot): crops[position + micro * batch_size + rows[slot]]
        for micro, slot in np.ndindex(accumulate, len(rows))
        if rows[slot] < batch_size
    }
    model = found.get((0, 0)) or crops[0]  # a host may hold nothing but padding
    batch = {
        name: np.zeros((accumulate, len(rows), *array.shape), array.dtype)
        for name, array in model._asdict().items()
        if array is not None
    }
    for (place, crop), name in itertools.product(found.items(), batch):
        batch[name][place] = getattr(crop, name)
    return batch


def batches(
    training_set: Crops, layout: Layout, position: int, count: int, workers: int = 0
) -> Generator[Batch]:
    """Yields `count` batches, starting `position` examples into the stream.

    A batch holds `Crop`'s fields, each with leading axes [accumulate, rows]. Padding has no valid
    pixel. `workers` is a count of processes, or of threads where shared memory is too small for
    processes' batches. With 0, one thread reads ahead.
    """
    stride = layout.accumulate * layout.batch_size
    starts = grain.MapDataset.range(position, position + count * stride, stride)
    gather = functools.partial(_gather, crops := training_set.crops(), layout)
    threads = 1
    if workers and not _fits_shared_memory(workers, layout, crops[0]):
        threads, workers = workers, 0
    stream = starts.map(gather).to_iter_dataset(grain.ReadOptions(threads, threads + 1))
    if workers:
        options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=2)
        stream = stream.mp_prefetch(options, worker_init_fn=_start_worker)
    iterator = iter(stream)
    try:  # workers' arrays lie in shared memory, which must not outlive them
        yield from map(_copied, iterator) if workers else iterator
    finally:
        iterator.close()
        if workers:  # Grain holds the last of them in a cycle, and Python would warn of a leak
            del iterator
            gc.collect()


def _copied(batch: Batch) -> Batch:
    return {name: np.array(array) for name, array in batch.items()}


def _fits_shared_memory(workers: int, layout: Layout, crop: tuple) -> bool:
    """Docker gives 64 MB of it, and a process that goes past the end is killed."""
    if not SHARED_MEMORY.is_dir():
        return True
    batch = layout.accumulate * len(layout.rows) * sum(getattr(each, "nbytes", 0) for each in crop)
    return workers * _BATCHES_A_WORKER * batch < shutil.disk_usage(SHARED_MEMORY).free


def _start_worker(worker: int, workers: int) -> None:
    cv2.setNumThreads(1)
    # Schedulers signal every process of a job, and the main one needs batches until it has saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
