"""The default method's experiment: trains the motion network, and scores it on held-out folds."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from doob_jax.data.photos import find_photos
from doob_jax.data.weights import FILE_NAME
from doob_jax.datasets import cutouts
from doob_jax.errors import UserError
from doob_jax.models.motion import CHANNELS, MotionNet
from doob_jax.models.network import fresh_variables
from doob_jax.training import devices
from doob_jax.training.config import flatten
from doob_jax.training.feed import choose_workers, feed
from doob_jax.training.loop import optimise
from doob_jax.training.monitor import Monitor
from doob_jax.training.rules import check_ranges
from doob_jax.training.run_directory import RunDirectory
from doob_jax.video.experiment import lessons, report
from doob_jax.video.experiment.comparison import compare
from doob_jax.video.experiment.footage import Footage, open_footage
from doob_jax.video.stages.keyframes import ImageModel, load_image_model, portable_name
from doob_jax.video.stages.model import load_model, save_model
from doob_jax.video.stages.motion import MotionModel
from doob_jax.video.stages.settings import MotionSettings
from tfds_builders.sources import Item, fingerprint

_SOURCES = ("source", "second_source", "third_source")
_CUTOUT_FRAMES = 4

# A shot's length, and what reads it.
Reader = tuple[int, Callable[[], Iterable[lessons.Labelled]]]


def run(config: ConfigDict, workdir: Path, image_model: ImageModel | None = None) -> None:
    """Runs the experiment in `workdir`, or resumes it. `image_model` stands in for the config's."""
    record, data, train = flatten(config), config.data, config.train
    check_ranges(record)
    fields = config.model.to_dict() | {"image_model": portable_name(config.model.image_model)}
    settings = MotionSettings(**fields)
    if not data.source:
        raise UserError("give --config.data.source=DIR, a folder of labelled videos")
    with RunDirectory(workdir, report.FILES) as directory:
        directory.check(record)
        footage = {
            key: open_footage(
                Path(data[key]).expanduser(), data.held_out[key], train.gap, data.max_frames
            )
            for key in _SOURCES
            if data[key]
        }
        photos = [*find_photos([Path(data.photos).expanduser()], True)] if data.photos else []
        digests = {key: each.digest for key, each in footage.items()}
        digests["photos"] = fingerprint({"": [Item("", tuple(photos))]})
        record |= {f"data.{key} digest": digests.get(key, "") for key in (*_SOURCES, "photos")}
        directory.check(record)
        image_model = image_model or load_image_model(settings.image_model)
        assert image_model

        readers = {key: _readers(each, settings.area) for key, each in footage.items()}
        readers["photos"] = [
            (_CUTOUT_FRAMES, functools.partial(cutouts.make_clip, seed, photos, _CUTOUT_FRAMES))
            for seed in range(data.cutouts if photos else 0)
        ]
        if not (used := [key for key, shots in readers.items() if shots and data.weights[key]]):
            raise UserError("no video is left to train on; change data.held_out, or data.weights")

        def open_batches(position: int, count: int) -> Generator[tuple[Any, float]]:
            store = functools.partial(
                lessons.store_lessons,
                settings=settings,
                image_model=image_model,
                alpha=config.loss.alpha,
            )
            cache = directory.cache_for(record, "data.", "model.", "loss.alpha", "train.gap")
            sets = [_stored(readers[key], cache / key, store) for key in used]
            stream = lessons.Lessons(
                sets, [data.weights[key] for key in used], data.crop, train.seed
            )
            layout = devices.batch_layout(train.accumulate, train.batch_size)
            return feed(stream, layout, position, count, workers=choose_workers(-1))

        module = MotionNet(settings.widths)
        inputs = (np.zeros((1, 32, 32, each), np.uint8) for each in (CHANNELS, 3))
        variables = fresh_variables(module, train.seed, *inputs)
        variables["params"]["output"]["kernel"][...] = 0  # it starts as the image model
        if not directory.earlier:
            directory.record(record)
        with Monitor(workdir, train.steps, train.log_every) as monitor:
            variables = optimise(
                config, record, directory, module, variables, open_batches, monitor
            )
        with directory.results(replace=True) as folder:
            save_model(folder / FILE_NAME, MotionModel(settings, variables))
        directory.drop_cache()
        print(f"The model is {workdir / FILE_NAME}", flush=True)
        if config.eval.cross_validate:
            _score(directory, footage, image_model)


def _readers(footage: Footage, area: int) -> list[Reader]:
    """Takes each shot as it is, and turned round."""
    readers: list[Reader] = []
    for shot in footage.training:
        readers.append((len(shot.frames), functools.partial(shot.read, area)))
        readers.append((len(shot.frames), lambda shot=shot: lessons.turned_round(shot.read(area))))  # type: ignore[misc]
    return readers


def _stored(readers: list[Reader], folder: Path, store: Callable[..., None]) -> list[Path]:
    paths = [
        [folder / f"{number}_{time}.npy" for time in range(length)]
        for number, (length, _) in enumerate(readers)
    ]
    with contextlib.ExitStack() as stack:
        pool = ThreadPoolExecutor(max(1, choose_workers(-1)))
        stack.callback(pool.shutdown, cancel_futures=True)
        done = pool.map(lambda reader, own: store(reader[1](), own), readers, paths)
        name = f"Analysing data.{folder.name}"
        list(tqdm(done, name, len(readers), unit=" shots", disable=None))
    return list(itertools.chain(*paths))


def _score(directory: RunDirectory, footage: dict[str, Footage], image_model: ImageModel) -> None:
    model = load_model(directory.path)
    scores = {
        key: compare((shot.read(model.settings.area) for shot in shots), model, image_model)
        for key, (_, shots, _) in footage.items()
        if shots
    }
    with directory.results() as folder:
        print(report.write_comparison(scores, folder))
