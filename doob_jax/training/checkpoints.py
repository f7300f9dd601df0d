"""Orbax checkpoints of the train state and of the position in the data."""

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import jax
from orbax.checkpoint import v1 as ocp

from doob_jax.data.files import check_version
from doob_jax.errors import UserError
from doob_jax.training import devices
from doob_jax.training.run_directory import saved_steps
from doob_jax.training.step import TrainState

FORMAT_VERSION = 1
_CHATTY = ("absl", "asyncio")  # these log every array's traceback when one write fails


class Checkpoints:
    """A context that keeps the last two checkpoints in a folder, and waits for saves on leaving."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __enter__(self) -> Self:
        self._levels = {logger: logger.level for logger in map(logging.getLogger, _CHATTY)}
        for logger in self._levels:
            logger.setLevel(logging.CRITICAL)
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing():
            self._orbax.close()
        for logger, level in self._levels.items():
            logger.setLevel(level)

    def save(self, state: TrainState, position: int) -> None:
        """Starts saving in the background. `position` counts the examples consumed."""
        progress = {"format_version": FORMAT_VERSION, "data_position": position}
        with self._writing():
            self._orbax.save_checkpointables_async(
                int(state.step), {"state": state, "progress": progress}, force=True
            )

    def restore(self, fresh: TrainState) -> tuple[TrainState, int]:
        """Returns the newest whole state and its data position, or `fresh` and 0 if none is saved.

        It may have been saved from any devices. Newer ones that are damaged are removed.
        """
        damaged: list[Path] = []
        for step in sorted(saved_steps(self._folder), reverse=True):
            if found := self._read(step, fresh):
                break
            damaged.append(self._folder / str(step))
        else:
            if damaged:
                raise UserError(
                    f"{self._folder}: every checkpoint is damaged; delete it to start again"
                )
            return fresh, 0
        if damaged:
            with devices.main_host_first():
                for path in damaged if devices.is_main_host() else ():
                    logging.getLogger(__name__).warning(
                        "%s: is damaged, so the run resumes from step %d", path, step
                    )
                    shutil.rmtree(path)
            self._orbax.close()
            self._open()
        return found

    def _open(self) -> None:
        with self._writing():
            self._orbax = ocp.training.Checkpointer(
                self._folder.resolve(),
                preservation_policy=ocp.training.preservation_policies.LatestN(2),
                cleanup_tmp_directories=True,
            )

    def _read(self, step: int, like: TrainState) -> tuple[TrainState, int] | None:
        sharding = devices.sharding()
        target = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), like
        )
        try:
            progress = self._orbax.load_checkpointables(step, {"progress": None})["progress"]
            check_version(progress["format_version"], FORMAT_VERSION)
            state = self._orbax.load_checkpointables(step, {"state": target})["state"]
            return state, int(progress["data_position"])
        except UserError as error:
            raise UserError(f"{self._folder}: {error}") from None
        except (MemoryError, PermissionError, jax.errors.JaxRuntimeError):
            raise
        except Exception:  # damaged files raise errors of every type
            return None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # the second is how TensorStore fails
            self._levels = {}  # they stay quiet, as Orbax's threads are still winding up
            code = re.search(r"os_error_code='(\d+)'", str(error))
            text = os.strerror(int(code[1])) if code else str(error)[:200]
            raise UserError(
                f"{self._folder}: a checkpoint cannot be written ({text}); earlier ones are kept"
            ) from error
