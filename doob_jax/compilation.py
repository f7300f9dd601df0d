"""Compiled code on disk, Numba's and JAX's, so that only a first run waits for a compiler.

A cache only saves time. With no place for one everything still runs, and a damaged entry is
compiled again and replaced.
"""

import contextlib
import functools
import os
import re
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

_JAX_FAILURE = r"Error (reading|writing) persistent compilation cache entry for '([\w.-]*)"


def enable_compilation_cache() -> None:
    """Keeps JAX's programs on disk, unless the user has set up its cache already.

    This is a setting of the whole process, so only commands make it, and never `doob_jax.load`.
    """
    import jax

    folder = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"))
    folder /= "doob_jax/compiled"
    if jax.config.values["jax_compilation_cache_dir"] is not None or not is_writable(folder):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    show = warnings.showwarning

    def heal(message: Warning | str, *rest: Any, **options: Any) -> None:
        """JAX warns of a bad entry but never replaces it, so this drops the program's entries."""
        if not (failure := re.match(_JAX_FAILURE, str(message))):
            show(message, *rest, **options)
            return
        for entry in folder.glob(f"{failure[2]}-*"):
            with contextlib.suppress(OSError):
                entry.unlink()

    warnings.filterwarnings("always", _JAX_FAILURE)
    warnings.showwarning = heal  # type: ignore[assignment]


def is_writable(folder: Path) -> bool:
    """Returns whether a cache can be kept in `folder`, which it makes if need be."""
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorates as `numba.njit(**options)` does, with no GIL and with the cache."""
    import numba

    if function is None:
        return functools.partial(compiled, **options)
    return _cached(numba.njit(nogil=True, **options)(function), function)


def compiled_for_c(function: Callable[..., int]) -> Any:
    """Returns a function of 64-bit integers as a C function, which has an `address`."""
    import numba
    from numba.core.ccallback import CFunc

    signature = (numba.int64,) * function.__code__.co_argcount, numba.int64
    callback = _cached(CFunc(function, signature, {}, {"error_model": "numpy"}), function)
    callback.compile()
    return callback


def _cached(dispatcher: Any, function: Callable[..., Any]) -> Any:
    with contextlib.suppress(RuntimeError):  # Numba has found no folder to write to
        dispatcher._cache = _healing_cache()(function)
    return dispatcher


@functools.cache
def _healing_cache() -> type:
    from numba.core.caching import CompileResultCacheImpl, FunctionCache

    class Checked(CompileResultCacheImpl):
        """Stores a checksum with the machine code, since damaged code would crash."""

        def reduce(self, result: Any) -> Any:
            payload = super().reduce(result)
            return payload, zlib.crc32(b"".join(payload[0][2]))

        def rebuild(self, context: Any, stored: Any) -> Any:
            payload, checksum = stored
            if zlib.crc32(b"".join(payload[0][2])) != checksum:
                raise ValueError("damaged machine code")
            return super().rebuild(context, payload)

    class HealingCache(FunctionCache):
        _impl_class = Checked

        def load_overload(self, signature: Any, context: Any) -> Any:
            try:
                return super().load_overload(signature, context)
            except Exception:  # damaged bytes raise errors of every type
                with contextlib.suppress(OSError):
                    self.flush()
                return None

        def save_overload(self, signature: Any, result: Any) -> None:
            with contextlib.suppress(Exception):  # a full disk, or an index that stayed damaged
                super().save_overload(signature, result)

    return HealingCache
