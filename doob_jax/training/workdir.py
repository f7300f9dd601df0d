"""Keeps one workdir to one experiment."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from doob_jax.data.files import write_text
from doob_jax.errors import UserError
from doob_jax.inference.weights import FILE_NAME
from doob_jax.training.checkpoints import FOLDER

RECORD = "config.json"
# Keys that may not change in a resumed run, by their beginnings, and the exceptions among them.
FIXED = (
    "data.",
    "loss.",
    "model.",
    "optimiser.average",
    "optimiser.name",
    "task",
    "train.init",
    "train.pretrained",
    "train.seed",
    "train.teacher",
)
FREE = ("data.dir", "data.source", "data.unlabelled", "data.workers")  # the digests stand for these


def check_workdir(workdir: Path, config: Mapping[str, Any]) -> None:
    """Refuses a workdir that holds work done under another model, loss or data."""
    if not (workdir / FILE_NAME).exists() and not any((workdir / FOLDER).glob("*")):
        return
    if not (workdir / RECORD).exists():
        raise UserError(f"{workdir}: holds a model but no {RECORD}; choose another --workdir")
    old = json.loads((workdir / RECORD).read_text(encoding="utf-8"))
    changes = [
        f"{key} was {old[key]!r} and is {value!r}"
        for key, value in json.loads(json.dumps(config)).items()
        if key.startswith(FIXED) and key not in FREE and old.get(key, value) != value
    ]
    if changes:
        raise UserError(
            f"{workdir}: holds a run with another config: {'; '.join(changes)}. "
            "Choose another --workdir, or put these back."
        )


def record_config(workdir: Path, config: Mapping[str, Any]) -> None:
    """Writes a flattened config where `check_workdir` finds it."""
    write_text(workdir / RECORD, json.dumps(config, indent=2) + "\n")
