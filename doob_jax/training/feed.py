"""Brings batches from the input pipeline to the devices, complete and timed."""

import contextlib
import os
import time
from collections.abc import Generator
from pathlib import Path

import jax

from doob_jax.datasets.pipeline import Crops, Layout, batches
from doob_jax.models.context import ContextEncoder
from doob_jax.streams import ahead
from doob_jax.training import context, devices

MOST_WORKERS = 8


def choose_workers(asked: int) -> int:
    """Returns the count of input processes. For -1 a CPU, whose cores are busy, gets none."""
    if asked >= 0:
        return asked
    return 0 if jax.default_backend() == "cpu" else min(MOST_WORKERS, (os.cpu_count() or 1) // 2)


def feed(
    training_set: Crops,
    layout: Layout,
    position: int,
    count: int,
    *,
    workers: int = 0,
    encoder: ContextEncoder | None = None,
    cache: tuple[Path, float] | None = None,
) -> Generator[tuple[dict[str, jax.Array], float]]:
    """Yields sharded batches for the train step, each with the seconds spent waiting for it.

    `cache` is a folder and its limit in bytes. It holds the encoder's features where crops repeat
    and there is no accelerator, which would recompute them faster than it could read them.
    """
    source = stream = batches(training_set, layout, position, count, workers)
    if encoder and cache and training_set.views and jax.default_backend() == "cpu":
        stream = context.with_cached_context(source, encoder, *cache)
    elif encoder:
        encoder = devices.replicate(encoder)
    sharded = map(devices.shard_batch, stream)
    # Copying a batch out of the workers' memory takes a good part of an accelerator's update.
    reader = ahead(sharded) if workers else contextlib.nullcontext(sharded)
    with contextlib.closing(source), reader as ready:
        for _ in range(count):
            asked = time.perf_counter()
            batch = next(ready)
            waited = time.perf_counter() - asked
            if encoder and "context" not in batch:
                batch["context"] = context.encode(encoder, batch["image"])
            yield batch, waited
