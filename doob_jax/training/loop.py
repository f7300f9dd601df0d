"""One image experiment from its config: train or resume, write the model, score it."""

import collections
import contextlib
import dataclasses
import functools
import shutil
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from doob_jax.data.augment import Augmentation
from doob_jax.data.files import write_text
from doob_jax.data.pipeline import TrainingSet, annotated_items
from doob_jax.errors import UserError
from doob_jax.evaluation import write_result
from doob_jax.inference import weights
from doob_jax.inference.predictor import Predictor
from doob_jax.models.network import Model, Network
from doob_jax.training import checkpoints, devices, start, teacher
from doob_jax.training.config import flatten
from doob_jax.training.feed import choose_workers, feed
from doob_jax.training.monitor import Monitor, summary
from doob_jax.training.objective import Objective
from doob_jax.training.optimiser import Recipe
from doob_jax.training.rules import check_values
from doob_jax.training.scoring import draw, score
from doob_jax.training.splits import Splits, open_splits
from doob_jax.training.step import TrainState, make_train_step
from doob_jax.training.workdir import check_workdir, record_config

CHECKPOINT_SECONDS = 300
# What frozen networks gave. It is deleted when the run ends, so no folder of a user's has its name.
CACHE = "doob_jax_frozen_cache"


def train_and_evaluate(config: ConfigDict, workdir: Path) -> None:
    """Runs an experiment in `workdir`, or resumes the one that is there."""
    record, data, train = flatten(config), config.data, config.train
    check_values(record)
    devices.join_cluster(**config.cluster)
    check_workdir(workdir, record)
    with devices.main_host_first():
        splits = open_splits(data.name, data.source, data.dir, data.validation)
    photos, record["data.unlabelled digest"] = teacher.unlabelled_photos(data.unlabelled, splits)
    record["data.source digest"] = splits.fingerprint
    check_workdir(workdir, record)

    keys = {key: value for key, value in config.model.items() if value is not None}
    dtype = devices.compute_dtype(train.dtype)
    if train.init:
        network = start.stored_network(keys, train.init, dtype)
    else:
        network = start.fresh_network(keys, train.pretrained, train.seed, dtype)
    devices.wait_for_hosts("checked")
    if devices.is_main_host():
        record_config(workdir, record)

    _finish(config, workdir, _train(config, workdir, network, splits, photos), splits)


def _train(
    config: ConfigDict, workdir: Path, network: Network, splits: Splits, photos: list[Path]
) -> Network:
    """Returns `network` after `train.steps` updates."""
    train, recipe = config.train, Recipe(**config.optimiser)
    optimiser = recipe.build(train.steps)
    step = make_train_step(
        network.architecture.build(network.dtype),
        optimiser,
        Objective(**config.loss),
        average=recipe.average,
        seed=train.seed,
        at_once=devices.has_memory_to_spare(),
    )
    step = jax.jit(step, donate_argnums=0, out_shardings=devices.sharding())
    create = functools.partial(TrainState.create, optimiser=optimiser, average=recipe.average > 0)
    state, position = devices.replicate(jax.jit(create)(network.variables)), 0

    def trained() -> Network:
        variables = jax.device_get(state.average or state.variables)
        return dataclasses.replace(network, variables=jax.device_put(variables))

    with contextlib.ExitStack() as stack:
        checkpointer = stack.enter_context(checkpoints.open_checkpoints(workdir))
        if checkpointer.latest:
            state, position = checkpoints.restore(checkpointer, state, devices.sharding())
        first = int(state.step)
        if first > train.steps:
            raise UserError(f"{workdir}: is at step {first}, past train.steps={train.steps}")
        if first == train.steps:
            return trained()
        batches = _batches(config, workdir, network, splits, photos, position, train.steps - first)
        monitor = Monitor(workdir, first, train.steps, train.log_every)
        stack.callback(batches.close)
        stack.callback(monitor.close)
        running: collections.deque = collections.deque()
        saved_at = time.monotonic()
        for number, (batch, waited) in enumerate(batches, first + 1):
            state, metrics = step(state, batch)
            position += train.accumulate * train.batch_size
            running.append((number, metrics, waited))
            overdue = time.monotonic() - saved_at > CHECKPOINT_SECONDS and jax.process_count() == 1
            save = overdue or number % train.checkpoint_every == 0 or number == train.steps
            validate = number % train.validate_every == 0 or number == train.steps
            # The host runs ahead of the devices, but has checked every step before it saves one.
            while len(running) > (0 if save or validate else 2):
                monitor.update(*jax.device_get(running.popleft()))
            if save:
                checkpoints.save(checkpointer, state, position)
                saved_at = time.monotonic()
            if validate and len(splits.validation):
                predictor = Predictor(trained())
                result = score(predictor, splits.validation, config.eval.limit, "validate")
                pictures = draw(predictor, splits.validation, result.best_threshold)
                monitor.validated(number, result, pictures)
    return trained()


def _batches(
    config: ConfigDict,
    workdir: Path,
    network: Network,
    splits: Splits,
    photos: list[Path],
    position: int,
    count: int,
) -> Generator[tuple[Any, float]]:
    data, train = config.data, config.train
    augmentation, area = Augmentation(**data.augment), network.architecture.area
    if train.teacher:
        with devices.main_host_first():
            folder = workdir / CACHE / "teacher"
            items = teacher.taught_items(train.teacher, splits, photos, folder, network.dtype)
    else:
        items = annotated_items(splits.train, splits.labelled)
    return feed(
        TrainingSet(items, augmentation, area, data.views, train.seed),
        devices.batch_layout(train.accumulate, train.batch_size),
        position,
        count,
        workers=choose_workers(data.workers),
        encoder=network.encoder,
        cache=(workdir / CACHE / "context", train.cache_gb * 1e9),
    )


def _finish(config: ConfigDict, workdir: Path, network: Network, splits: Splits) -> None:
    """Writes the model as it will be stored, with its threshold and its scores."""
    precision, main = config.train.precision, devices.is_main_host()
    variables = weights.as_stored(network.variables, precision)
    predictor = Predictor(dataclasses.replace(network, variables=jax.device_put(variables)))
    model = Model(network.architecture, network.variables)
    if main:
        shutil.rmtree(workdir / CACHE, ignore_errors=True)
        (workdir / "metrics.json").unlink(missing_ok=True)  # an earlier model's
    if len(splits.validation):
        result = score(predictor, splits.validation, config.eval.limit, "validate")
        model = model._replace(threshold=result.best_threshold)
        if main:
            write_result(result, workdir / "validation")
    if main:
        weights.save_model(workdir / weights.FILE_NAME, model, precision)
        print(f"model: {workdir / weights.FILE_NAME}")
    if config.eval.test and len(splits.test):
        result = score(predictor, splits.test, config.eval.limit, "test")
        if main:
            write_text(workdir / "test_ids.txt", "".join(f"{name}\n" for name in result.names))
            write_result(result, workdir)
            print(f"test, {len(result.names)} images: {summary(result)}")
    devices.wait_for_hosts("finished")
