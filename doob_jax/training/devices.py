"""Data parallelism: every device holds the weights and some rows of each micro-batch."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from doob_jax.data.pipeline import Layout


def join_cluster(coordinator: str, size: int, rank: int) -> None:
    """Connects to the other hosts: at HOST:PORT, or with "auto" as Slurm, MPI or a TPU pod says."""
    if not coordinator or jax.distributed.is_initialized():
        return
    if coordinator == "auto":
        jax.distributed.initialize()
    else:
        jax.distributed.initialize(coordinator, size, rank)


def is_main_host() -> bool:
    """Returns whether this is the process that writes files and shows progress."""
    return jax.process_index() == 0


def wait_for_hosts(name: str) -> None:
    """Returns once every host has called it."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


@contextlib.contextmanager
def main_host_first() -> Iterator[None]:
    """Runs the block on the main host and then on the others, which may share its disk."""
    if not is_main_host():
        wait_for_hosts("main host first")
    yield
    if is_main_host():
        wait_for_hosts("main host first")


def has_memory_to_spare() -> bool:
    """Returns whether the devices are accelerators that can hold several micro-batches at once."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0) > 16e9


def compute_dtype(name: str) -> DTypeLike:
    """Returns the named type; "auto" is bfloat16 where the hardware multiplies it natively."""
    if name != "auto":
        return jnp.dtype(name)
    device = jax.local_devices()[0]
    ampere_or_later = float(getattr(device, "compute_capability", 0)) >= 8
    return jnp.bfloat16 if ampere_or_later or device.platform == "tpu" else jnp.float32


def batch_layout(accumulate: int, batch_size: int) -> Layout:
    """Returns this host's share of a micro-batch that is padded to fill every device."""
    share = -(-batch_size // jax.device_count()) * jax.local_device_count()
    first = jax.process_index() * share
    return Layout(accumulate, batch_size, range(first, first + share))


def sharding(*axes: str | None) -> NamedSharding:
    """Returns a sharding over all devices, split where an axis is named "batch"."""
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    return NamedSharding(Mesh(np.array(devices), ("batch",)), PartitionSpec(*axes))


def replicate(tree: Any) -> Any:
    """Puts arrays that are the same on every host on every device."""
    return jax.make_array_from_process_local_data(sharding(), jax.device_get(tree))


def shard_batch(batch: Mapping[str, np.ndarray]) -> dict[str, jax.Array]:
    """Joins this host's [accumulate, rows, ...] arrays to the other hosts'."""
    return jax.make_array_from_process_local_data(sharding(None, "batch"), batch)
