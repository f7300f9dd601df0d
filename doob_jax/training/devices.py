"""Data parallelism: every device holds the weights and some rows of each micro-batch."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from doob_jax.datasets.pipeline import Layout
from doob_jax.errors import UserError

_VISIBLE_DEVICES = ("jax_cuda_visible_devices", "jax_rocm_visible_devices")


def join_cluster(coordinator: str, size: int, rank: int) -> None:
    """Connects to the other hosts: at HOST:PORT, or with "auto" as Slurm, MPI or a TPU pod says."""
    if not coordinator or jax.distributed.is_initialized():
        return
    visible = {name: jax.config.values[name] for name in _VISIBLE_DEVICES}
    if coordinator == "auto":
        jax.distributed.initialize()
    else:
        jax.distributed.initialize(coordinator, size, rank)
    if threading.current_thread() is threading.main_thread():  # JAX would swallow SIGTERM
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
    # Under a scheduler JAX keeps one GPU for each process, which suits only one process a GPU.
    if _is_alone_on_its_machine() and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        for name, value in visible.items():
            jax.config.update(name, value)


def _is_alone_on_its_machine() -> bool:
    if local_size := os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return local_size == "1"
    return os.environ.get("SLURM_NTASKS") == os.environ.get("SLURM_STEP_NUM_NODES")


def is_main_host() -> bool:
    """Returns whether this is the process that writes files and shows progress."""
    return jax.process_index() == 0


def on_any_host(flag: bool) -> bool | jax.Array:
    """Returns whether `flag` is set on any host, without waiting for the answer."""
    if jax.process_count() == 1:
        return flag
    flags = np.full(jax.local_device_count(), flag)
    return _any(jax.make_array_from_process_local_data(sharding("batch"), flags))


_any = jax.jit(jnp.any)


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Ends once the block has on every host. A mistake that one host meets stops them all."""
    try:
        yield
    except (UserError, OSError):
        bool(on_any_host(True))
        raise
    if on_any_host(False):
        raise UserError("stopping, since another host has; its message says why")


@contextlib.contextmanager
def main_host_first() -> Iterator[None]:
    """Runs the block on the main host and then on the others, which may share its disk."""
    for turn in (True, False):
        with together():
            if turn == is_main_host():
                yield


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
