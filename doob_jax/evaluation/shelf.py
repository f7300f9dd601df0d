"""Matching problems kept on disk, so that pictures of them need not read the inputs again."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from doob_jax.evaluation.matching.problem import Problem, bytes_needed
from doob_jax.memory import MemoryBudget


class Shelf:
    """Keeps in a folder the pixels of each problem that reach `floor`. Threads may share one."""

    def __init__(self, folder: Path, floor: float) -> None:
        self._folder, self._floor = folder, np.float32(floor)
        self._files: dict[str, Path] = {}
        self._needs: dict[str, int] = {}
        self._budget, self._numbers = MemoryBudget(), itertools.count()

    def put(self, name: str, problem: Problem) -> None:
        """Stores an image's problem."""
        pixels = np.flatnonzero(problem.strength >= self._floor).astype(np.int32)
        tensors = {
            "pixels": pixels,
            "strength": problem.strength[pixels],
            "sizes": np.array(
                [len(problem.strength), problem.stride, problem.margin, problem.reward]
            ),
            "truths": np.concatenate(problem.truths),
            "ends": np.cumsum([len(truth) for truth in problem.truths]),
            **{field: getattr(problem, field) for field in ("offsets", "costs", "truth_theta")},
            **({} if problem.theta is None else {"theta": problem.theta[pixels]}),
        }
        pairs = max(map(len, problem.truths)) * len(problem.offsets)
        self._needs[name] = bytes_needed(len(problem.strength), pairs, len(problem.truth_theta), 1)
        self._files[name] = self._folder / str(next(self._numbers))
        self._files[name].write_bytes(safetensors.numpy.save(tensors))

    @contextlib.contextmanager
    def take(self, name: str) -> Iterator[Problem]:
        """Waits for the memory to match an image again, and yields its problem."""
        with self._budget.reserve(self._needs[name]):
            yield self._read(name)

    def _read(self, name: str) -> Problem:
        stored = safetensors.numpy.load(self._files[name].read_bytes())
        length, stride, margin, reward = stored["sizes"].tolist()

        def spread(field: str) -> np.ndarray:
            flat = np.zeros(length, np.float32)
            flat[stored["pixels"]] = stored[field]
            return flat

        theta = spread("theta") if "theta" in stored else None
        truths = np.split(stored["truths"], stored["ends"][:-1])
        offsets, costs, truth_theta = stored["offsets"], stored["costs"], stored["truth_theta"]
        return Problem(
            spread("strength"), theta, stride, margin, offsets, costs, reward, truths, truth_theta
        )
