"""Refusing to compute in a forked process, where JAX would wait for its lost threads for ever."""

import os

from doob_jax.errors import UserError

_first: list[int] = []  # the process that first used a model


def check_process() -> None:
    """Raises if this process was forked from one that had used a model."""
    if not _first:
        _first.append(os.getpid())
    if _first[0] != os.getpid():
        raise UserError(
            "this process was forked after doob_jax.load, and JAX cannot run in it. Start workers "
            'by "spawn", as with DataLoader(multiprocessing_context="spawn"); or load the model '
            "only in the workers; or predict in the main process"
        )
