"""One image experiment from its config: train or resume, write the model, score it."""

import collections
import contextlib
import dataclasses
import functools
import logging
import sys
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
from ml_collections import ConfigDict

from doob_jax.errors import UserError
from doob_jax.inference.predictor import Predictor
from doob_jax.inference.weights import load_model
from doob_jax.models.network import Network, Variables
from doob_jax.training import devices, results, start
from doob_jax.training.checkpoints import Checkpoints
from doob_jax.training.config import flatten
from doob_jax.training.feed import choose_workers, feed
from doob_jax.training.monitor import Monitor
from doob_jax.training.objective import Objective
from doob_jax.training.optimiser import Recipe
from doob_jax.training.rules import check_values
from doob_jax.training.run_directory import CACHE, CHECKPOINTS, RunDirectory, saved_steps
from doob_jax.training.scoring import draw, score
from doob_jax.training.sources import Sources
from doob_jax.training.splits import Part
from doob_jax.training.step import TrainState, make_train_step
from doob_jax.training.stopping import EXIT_STATUS, StopRequest

CHECKPOINT_SECONDS = 300
_RELATED = "data.related images kept together"  # a run of format 1 resumes on the split that it had
_BEGAN_AS = "train.init architecture"


def train_and_evaluate(config: ConfigDict, workdir: Path) -> None:
    """Runs an experiment in `workdir`, or resumes the one that is there."""
    record, data, train = flatten(config), config.data, config.train
    check_values(record)
    devices.join_cluster(**config.cluster)
    with contextlib.ExitStack() as stack:
        with devices.main_host_first():
            run = RunDirectory(workdir, results.FILES, writes=devices.is_main_host())
            stack.enter_context(run).check(record)
            related = record[_RELATED] = run.earlier.get(_RELATED, not run.earlier)
            sources = Sources(data, related)
            splits = sources.splits
            record |= sources.digests
            run.check(record)

        keys = {key: value for key, value in config.model.items() if value is not None}
        dtype = devices.compute_dtype(train.dtype)
        replaced = None
        if train.init:
            stored = load_model(train.init)
            if saved_steps(workdir / CHECKPOINTS):
                replaced = start.resumed_model(stored, train.init, run.earlier.get(_BEGAN_AS))
            stored = replaced or stored
            record[_BEGAN_AS] = dataclasses.asdict(stored.architecture)
            network = start.stored_network(keys, stored, train.init, dtype)
        else:
            network = start.fresh_network(keys, train.pretrained, train.seed, dtype)
        if not run.earlier:
            run.record(record)
        monitor = stack.enter_context(Monitor(workdir, train.steps, train.log_every))
        batches = functools.partial(_batches, config, workdir, network, sources)

        def holding(variables: Variables) -> Network:
            return dataclasses.replace(network, variables=jax.device_put(variables))

        def validate(variables: Variables, step: int, stop: StopRequest) -> None:
            predictor = Predictor(holding(variables))
            _validate(predictor, splits.validation, config.eval.limit, step, monitor, stop)

        start_of_run = network.architecture.build(dtype), network.variables
        check = validate if splits.validation.ids else None
        network = holding(optimise(config, record, run, *start_of_run, batches, monitor, check))

        finished = results.Results(run, network, train.precision, config.eval.limit)
        finished.save_model()
        run.drop_cache()
        if splits.validation.ids:
            result = finished.validate(splits.validation)
            pictures = draw(finished.predictor, splits.validation.examples, result.best_threshold)
            monitor.validated(train.steps, result, pictures)
            if train.init and not replaced:
                finished.validate_start(train.init, splits.validation)
        if config.eval.test and splits.test.ids:
            finished.test(splits.test)


def optimise(
    config: ConfigDict,
    record: dict[str, Any],
    run: RunDirectory,
    module: nn.Module,
    variables: Variables,
    open_batches: Callable[[int, int], Generator[tuple[Any, float]]],
    monitor: Monitor,
    validate: Callable[[Variables, int, StopRequest], None] | None = None,
) -> Variables:
    """Returns `variables` after `train.steps` updates. After SIGTERM it saves them, and exits."""
    train = config.train
    step, state = _compile(config, module, variables)

    def trained() -> Variables:
        return jax.device_get(state.average or state.variables)

    stop = StopRequest()
    with contextlib.ExitStack() as stack:
        listening = stack.enter_context(contextlib.ExitStack())  # until the last save is done
        checkpoints = stack.enter_context(Checkpoints(run.path / CHECKPOINTS))
        state, position = checkpoints.restore(state)
        first = number = int(state.step)
        if first == train.steps:
            run.record(record, first)
            return trained()
        batches = open_batches(position, train.steps - first)
        stack.callback(batches.close)
        stack.enter_context(monitor.training(first))
        listening.enter_context(stop)
        running: collections.deque = collections.deque()
        saved_at = time.monotonic()
        for number, (batch, waited) in enumerate(batches, first + 1):
            state, metrics = step(state, batch)
            position += train.accumulate * train.batch_size
            running.append((number, metrics, waited))
            ends = stop.poll() or number == train.steps
            overdue = time.monotonic() - saved_at > CHECKPOINT_SECONDS and jax.process_count() == 1
            save = ends or overdue or number % train.checkpoint_every == 0
            check = None if not validate or number % train.validate_every else validate
            # The host runs ahead of the devices, but has checked every step before it saves one.
            while len(running) > (0 if save or check else 2):
                monitor.update(*jax.device_get(running.popleft()))
            if save:
                with devices.together():
                    run.record(record, first, number)
                checkpoints.save(state, position)
                saved_at = time.monotonic()
            if ends:
                break
            if check:
                check(trained(), number, stop)
    if stop.is_agreed():
        print(f"Stopped at step {number}, which is saved. The same command resumes.", flush=True)
        sys.exit(EXIT_STATUS)
    return trained()


def _compile(config: ConfigDict, module: nn.Module, variables: Variables) -> tuple[Any, TrainState]:
    """Returns the jitted train step, and the state before the first update."""
    recipe = Recipe(**config.optimiser)
    optimiser = recipe.build(config.train.steps)
    step = make_train_step(
        module,
        optimiser,
        Objective(**config.loss),
        average=recipe.average,
        seed=config.train.seed,
        at_once=devices.has_memory_to_spare(),
    )
    create = functools.partial(TrainState.create, optimiser=optimiser, average=recipe.average > 0)
    state = devices.replicate(jax.jit(create)(variables))
    return jax.jit(step, donate_argnums=0, out_shardings=devices.sharding()), state


def _validate(
    predictor: Predictor, part: Part, limit: int, step: int, monitor: Monitor, stop: StopRequest
) -> None:
    """Reports progress. Images that cannot be scored are no reason to lose the training."""
    try:
        result = score(predictor, part, limit, "validate", lambda: stop.asked)
    except UserError as error:
        logging.getLogger(__name__).warning("Step %d is not validated: %s", step, error)
        return
    if not stop.is_agreed():
        monitor.validated(step, result, draw(predictor, part.examples, result.best_threshold))


def _batches(
    config: ConfigDict, workdir: Path, network: Network, sources: Sources, position: int, count: int
) -> Generator[tuple[Any, float]]:
    data, train = config.data, config.train
    return feed(
        sources.training_set(network, train.teacher, workdir / CACHE / "teacher", train.seed),
        devices.batch_layout(train.accumulate, train.batch_size),
        position,
        count,
        workers=choose_workers(data.workers),
        encoder=network.encoder,
        cache=(workdir / CACHE / "context", train.cache_gb * 1e9),
    )
