"""What a run shows as it goes: a progress bar, and TensorBoard scalars and images."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Self

import numpy as np
from tensorboardX.summary import image, scalar
from tqdm.auto import tqdm

from doob_jax.errors import UserError
from doob_jax.evaluation import Result
from doob_jax.training.devices import is_main_host
from doob_jax.training.event_log import EventLog


def summary(result: Result) -> str:
    """Returns a result's scores on one line."""
    metrics = result.metrics()
    return ", ".join(
        f"{curve} " + " ".join(f"{name.upper()} {x:.3f}" for name, x in metrics[curve].items())
        for curve in result.scored[:2]
    )


class Monitor:
    """A context that reports a run up to step `last`. Only the main host speaks."""

    def __init__(self, workdir: Path, last: int, log_every: int) -> None:
        self._workdir, self._log_every, self._last = workdir, log_every, last
        self._log: EventLog | None = None
        self._window: list[Mapping[str, float]] = []

    @contextlib.contextmanager
    def training(self, first: int) -> Iterator[None]:
        """Opens the log, and shows a bar during the block, for the steps after `first`."""
        shown = is_main_host()
        self._log = EventLog(self._workdir / "tensorboard", first) if shown else None
        self._window_start = time.perf_counter()
        options = {"initial": first, "unit": "step", "mininterval": 1, "disable": not shown}
        with tqdm(desc="train", total=self._last, **options) as self._bar:
            yield

    def update(self, step: int, metrics: Mapping[str, float], waited: float) -> None:
        """Takes a finished step's metrics, and the seconds for which it waited for its batch.

        Raises:
            UserError: The loss or its gradient is not finite.
        """
        if not all(map(math.isfinite, metrics.values())):
            raise UserError(
                f"{self._workdir}: the loss or its gradient is not finite at step {step}. The last "
                "good checkpoint is kept; a lower optimiser.learning_rate resumes from it."
            )
        self._bar.update()
        self._window.append({**metrics, "input_wait": waited})
        if step % self._log_every and step != self._last:
            return
        rate = len(self._window) / (time.perf_counter() - self._window_start)
        means = {name: fmean(row[name] for row in self._window) for name in self._window[0]}
        means |= {"steps_per_second": rate, "input_wait": min(means["input_wait"] * rate, 1)}
        if self._log:
            self._log.add(step, (scalar(f"train/{name}", value) for name, value in means.items()))
        shown = {"loss": f"{means['loss']:.4g}", "input_wait": f"{means['input_wait']:.0%}"}
        self._bar.set_postfix(shown, refresh=False)
        self._window, self._window_start = [], time.perf_counter()

    def validated(self, step: int, result: Result, pictures: Mapping[str, np.ndarray]) -> None:
        """Takes validation scores and RGB pictures."""
        if not self._log:
            return
        metrics = result.metrics()
        for curve in result.scored:
            scores = metrics[curve].items()
            self._log.add(step, (scalar(f"validation/{curve}_{name}", x) for name, x in scores))
        for name, picture in pictures.items():
            self._log.add(step, [image(f"validation/{name}", picture, dataformats="HWC")])
        if step < self._last:
            tqdm.write(f"step {step}, validation: {summary(result)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._log:
            self._log.close()
