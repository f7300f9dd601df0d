"""Orbax checkpoints of the train state and of the position in the data."""

from pathlib import Path

import jax
from orbax.checkpoint import v1 as ocp

from doob_jax.errors import UserError
from doob_jax.training.step import TrainState

FORMAT_VERSION = 1
FOLDER = "checkpoints"


def open_checkpoints(workdir: Path) -> ocp.training.Checkpointer:
    """Returns the workdir's checkpointer, a context manager that waits for saves on leaving."""
    return ocp.training.Checkpointer(
        (workdir / FOLDER).resolve(),
        preservation_policy=ocp.training.preservation_policies.LatestN(2),
        cleanup_tmp_directories=True,
    )


def save(checkpointer: ocp.training.Checkpointer, state: TrainState, position: int) -> None:
    """Starts saving in the background. `position` counts the examples consumed."""
    progress = {"format_version": FORMAT_VERSION, "data_position": position}
    checkpointer.save_checkpointables_async(
        int(state.step), {"state": state, "progress": progress}, force=True
    )


def restore(
    checkpointer: ocp.training.Checkpointer, like: TrainState, sharding: jax.sharding.Sharding
) -> tuple[TrainState, int]:
    """Returns the latest state and data position, whatever devices they were saved from."""
    progress = checkpointer.load_checkpointables(None, {"progress": None})["progress"]
    if progress["format_version"] > FORMAT_VERSION:
        raise UserError(f"{checkpointer.directory}: written by a newer doob_jax; upgrade to resume")
    target = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), like)
    state = checkpointer.load_checkpointables(None, {"state": target})["state"]
    return state, int(progress["data_position"])
