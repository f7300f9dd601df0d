"""The one switch between XLA's operations and the CPU kernels."""

import contextlib
import contextvars
import functools
import logging
import os
import platform
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import jax
import numpy as np
from jax.typing import DTypeLike

from doob_jax.kernels import xla

_checking = threading.Lock()
_is_plain = contextvars.ContextVar("is_plain", default=False)


def implementation(dtype: DTypeLike) -> ModuleType:
    """Returns `kernels.cpu.entry` if it can compute in `dtype` here, and else `kernels.xla`.

    XLA cannot split the kernels' work between devices, so several devices keep to its own.
    """
    if (
        _is_plain.get()
        or os.environ.get("DOOB_CPU_KERNELS") == "0"
        or (np.dtype(dtype), jax.default_backend(), jax.device_count()) != ("float32", "cpu", 1)
        or (platform.system(), platform.machine()) != ("Linux", "x86_64")
    ):
        return xla
    with _checking:
        return _checked_kernels() or xla


@contextlib.contextmanager
def xla_only() -> Iterator[None]:
    """Keeps what is traced in the block to XLA's operations, which other tools can read."""
    token = _is_plain.set(True)
    try:
        yield
    finally:
        _is_plain.reset(token)


def uses_cpu_kernels(dtype: DTypeLike = np.float32) -> bool:
    """Returns whether the kernels are in use. If so, those for prediction are then loaded."""
    return implementation(dtype) is not xla


def load_cpu_kernels() -> None:
    """Loads every kernel, as a train step that another process has serialised needs."""
    if uses_cpu_kernels():
        implementation(np.float32).load_all()


@functools.cache
def _checked_kernels() -> ModuleType | None:
    try:
        from doob_jax.kernels.cpu import simd

        if not simd.SUPPORTED:
            return None
        from doob_jax.kernels.cpu import entry

        with ThreadPoolExecutor(1) as pool:  # a new thread is outside whatever JAX is tracing
            pool.submit(entry.self_check).result()
        return entry
    except Exception as error:  # whatever is wrong with them, XLA's operations will do
        logging.getLogger(__name__).warning(
            "Using XLA's slower operations, since the CPU kernels do not work here: %s", error
        )
        return None
