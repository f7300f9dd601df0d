"""What a run shows as it goes: a progress bar, and TensorBoard scalars and images."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import numpy as np
from tensorboardX import SummaryWriter
from tqdm.auto import tqdm

from doob_jax.errors import UserError
from doob_jax.evaluation import Result
from doob_jax.training.devices import is_main_host


def summary(result: Result) -> str:
    """Returns a result's scores on one line."""
    metrics = result.metrics()
    return ", ".join(
        f"{curve} " + " ".join(f"{name.upper()} {x:.3f}" for name, x in metrics[curve].items())
        for curve in result.scored[:2]
    )


class Monitor:
    """Reports a run from step `first` to `last`. On hosts other than the main one it is silent."""

    def __init__(self, workdir: Path, first: int, last: int, log_every: int) -> None:
        self._shown = is_main_host()
        self._bar = tqdm(
            desc="train",
            initial=first,
            total=last,
            unit="step",
            mininterval=1,
            disable=not self._shown,
        )
        self._writer = SummaryWriter(
            str(workdir / "tensorboard"), purge_step=first + 1, write_to_disk=self._shown
        )
        self._workdir, self._log_every, self._last = workdir, log_every, last
        self._window: list[Mapping[str, float]] = []
        self._window_start = time.perf_counter()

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
        for name, value in means.items():
            self._writer.add_scalar(f"train/{name}", value, step)
        shown = {"loss": f"{means['loss']:.4g}", "input_wait": f"{means['input_wait']:.0%}"}
        self._bar.set_postfix(shown, refresh=False)
        self._window, self._window_start = [], time.perf_counter()

    def validated(self, step: int, result: Result, pictures: Mapping[str, np.ndarray]) -> None:
        """Takes validation scores and RGB pictures."""
        metrics = result.metrics()
        for curve in result.scored:
            for name, value in metrics[curve].items():
                self._writer.add_scalar(f"validation/{curve}_{name}", value, step)
        for name, picture in pictures.items():
            self._writer.add_image(f"validation/{name}", picture, step, dataformats="HWC")
        if self._shown:
            self._bar.write(f"step {step}, validation: {summary(result)}")

    def close(self) -> None:
        """Ends the bar and flushes the log."""
        self._bar.close()
        self._writer.close()
