"""A run's workdir, for images and video alike: one experiment, and one process at a time."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from doob_jax.data.files import reading
from doob_jax.data.provenance import RUN_CONFIG, RUN_RESULTS
from doob_jax.data.weights import FILE_NAME
from doob_jax.errors import UserError
from doob_jax.outputs import OutputFolder, write_text

RECORD = "config.json"
CHECKPOINTS = "checkpoints"
# What frozen stages gave. It is deleted when the run ends, so no folder of a user's has its name.
CACHE = "doob_jax_frozen_cache"
# Keys by their beginnings. These do not change what is learnt:
_FREE = (
    *("cluster.", "eval.", "data.dir", "data.workers", "train.cache_gb", "train.checkpoint_every"),
    *("train.log_every", "train.precision", "train.steps", "train.validate_every"),
)
# These may change for the steps that are still to come. All others are fixed.
_ADJUSTABLE = (
    *("optimiser.decay_every", "optimiser.encoder_rate", "optimiser.learning_rate"),
    *("optimiser.momentum", "optimiser.weight_decay"),
    *("train.accumulate", "train.batch_size", "train.dtype"),
)

Config = Mapping[str, Any]  # under dotted keys; "<key> digest" stands for the data at <key>


class RunDirectory:
    """A context that holds a workdir. Of several hosts, only the one that `writes` locks it.

    Attributes:
        earlier: The config of the work that was already there, or empty.
    """

    def __init__(self, path: Path, results: Iterable[str], *, writes: bool = True) -> None:
        """`results` names the files that the run may write besides its model."""
        self.path, self.writes = path, writes
        self.earlier: dict[str, Any] = {}
        self._folder = OutputFolder(path, option="--workdir")
        self._results = [FILE_NAME, *results]
        self._held = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            if self.writes:
                stack.enter_context(self._folder)
            self._folder.check(RUN_CONFIG, [RECORD])
            self._folder.check(RUN_RESULTS, self._results)
            if (self.path / FILE_NAME).exists() or any(self.path.glob(f"{CHECKPOINTS}/*")):
                if not (self.path / RECORD).exists():
                    raise UserError(
                        f"{self.path}: holds a model or checkpoints but no {RECORD}; "
                        "choose another --workdir"
                    )
                with reading(self.path / RECORD):
                    self.earlier = json.loads((self.path / RECORD).read_bytes())
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def check(self, config: Config) -> None:
        """Refuses a config that the work in this directory was not done under."""
        config = json.loads(json.dumps(config))
        fixed = [
            key
            for key in config
            if not key.startswith(_FREE + _ADJUSTABLE) and f"{key} digest" not in self.earlier
        ]
        self._refuse_changes("a run with another config", self.earlier, config, fixed)
        mixtures = [
            {key.split(".")[2] for key in each if ".mixture." in key}
            for each in (self.earlier, config)
        ]
        if self.earlier and (odd := mixtures[0] ^ mixtures[1]):
            raise UserError(
                f"{self.path}: holds a run whose data.mixture differs in {', '.join(sorted(odd))}. "
                "Choose another --workdir, or put that back."
            )
        steps, reached = config.get("train.steps", 0), self._reached()
        if reached > steps:
            raise UserError(f"{self.path}: is at step {reached}, past train.steps={steps}")
        if steps == reached and (history := self._history(reached)):
            what = "a run that has finished, so nothing would be trained under the new config"
            self._refuse_changes(what, history[-1], config, _ADJUSTABLE)

    def record(self, config: Config, first: int = 0, last: int = 0) -> None:
        """Writes the config, and that steps `first` to `last` were trained under it."""
        if not self.writes:
            return
        history, under = self._history(first), _trained_under(config)
        if history and _trained_under(history[-1]) == under:
            history[-1]["to_step"] = max(first, last)
        elif last > first:
            history.append({"from_step": first, "to_step": last, **under})
        with self._folder.replacing(RUN_CONFIG) as staging:
            write_text(
                staging / RECORD, json.dumps({**config, "history": history}, indent=2) + "\n"
            )

    @contextlib.contextmanager
    def results(self, *, replace: bool = False) -> Iterator[Path]:
        """Yields a folder whose files join the run's results, or `replace` them all."""
        with self._folder.replacing(RUN_RESULTS, keep=[] if replace else [""]) as staging:
            yield staging

    def cache_for(self, config: Config, *keys: str) -> Path:
        """Returns a folder in `CACHE` for work that depends on the keys that begin so."""
        values = [
            (key, value)
            for key, value in sorted(config.items())
            if key.startswith(keys) and f"{key} digest" not in config
        ]
        return self.path / CACHE / hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]

    def drop_cache(self) -> None:
        """Deletes what was kept only so that the run could resume."""
        if self.writes:
            shutil.rmtree(self.path / CACHE, ignore_errors=True)

    def _reached(self) -> int:
        """Returns the step of the newest checkpoint, or else of the model."""
        saved = saved_steps(self.path / CHECKPOINTS)
        if saved or not (self.path / FILE_NAME).exists():
            return max(saved, default=0)
        history = self.earlier.get("history", [{"to_step": self.earlier.get("train.steps", 0)}])
        return history[-1]["to_step"] if history else 0

    def _history(self, until: int) -> list[dict[str, Any]]:
        """Returns the ranges of steps up to `until`, each with what it was trained under."""
        # Format 1 has no history, and one config stands for all its steps.
        whole = {"from_step": 0, "to_step": until, **_trained_under(self.earlier)}
        ranges = self.earlier.get("history", [whole] if self.earlier else [])
        return [
            each | {"to_step": min(each["to_step"], until)}
            for each in ranges
            if each["from_step"] < until
        ]

    def _refuse_changes(self, what: str, old: Config, new: Config, keys: Collection[str]) -> None:
        changes = [
            f"{key} was {old[key]!r} and is {new[key]!r}"
            for key in keys
            if key in old and key in new and old[key] != new[key]
        ]
        if changes:
            raise UserError(
                f"{self.path}: holds {what}: {'; '.join(changes)}. "
                "Choose another --workdir, or put these back."
            )


def saved_steps(checkpoints: Path) -> list[int]:
    """Returns the steps of the checkpoints in a folder."""
    return [int(path.name) for path in checkpoints.glob("*") if path.name.isdecimal()]


def _trained_under(config: Config) -> dict[str, Any]:
    """Returns the adjustable keys, and the run's length, which sets a cosine schedule."""
    return {key: config[key] for key in (*_ADJUSTABLE, "train.steps") if key in config}
