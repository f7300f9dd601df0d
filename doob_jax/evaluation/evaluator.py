"""The accumulator: maps in, one image at a time, and a `Result` out."""

import importlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.files import natural_key
from doob_jax.errors import UserError
from doob_jax.evaluation import checks
from doob_jax.evaluation.matching.problem import MAX_PAIRS, Problem, pose, reach
from doob_jax.evaluation.protocols import Protocol, get_protocol
from doob_jax.evaluation.result import Result
from doob_jax.inference import suppression
from doob_jax.memory import MemoryBudget

MATCHERS = ("auto", "host", "device")
_BYTES_A_PIXEL = 50  # at most, besides what grows with the thresholds


class Evaluator:
    """Scores images as they come, and keeps only their counts. Threads may share one.

    Args:
        protocol: "doobnet" or "bsds".
        thresholds: how many, evenly spaced between 0 and 1.
        matcher: "host", "device" or "auto".
        tolerance: the furthest a pair may be apart, as a share of the image's diagonal.
        suppress: whether to apply non-maximum suppression; by default the protocol decides.
    """

    def __init__(
        self,
        protocol: str = "doobnet",
        thresholds: int = 99,
        matcher: str = "auto",
        *,
        tolerance: float | None = None,
        suppress: bool | None = None,
    ) -> None:
        if matcher not in MATCHERS:
            raise UserError(f"unknown matcher {matcher!r}; choose from {', '.join(MATCHERS)}")
        self.protocol = get_protocol(
            protocol, thresholds=thresholds, tolerance=tolerance, suppress=suppress
        )
        self.matcher = "host" if matcher == "auto" else matcher
        self._counts: dict[str, np.ndarray] = {}
        self._unoriented: set[str] = set()  # whose truth has orientations, but not the prediction
        self._oriented: set[str] = set()
        self._budget = MemoryBudget()

    def add(
        self,
        name: str,
        boundary: Any,
        orientation: Any,
        annotations: Any,
        *,
        suppressed: bool = False,
        source: str = "",
    ) -> None:
        """Scores one image.

        Args:
            name: the image's own name.
            boundary: [H, W] probabilities.
            orientation: [H, W] radians, or None.
            annotations: an `Annotation` or a boundary map [H, W], or a list of either.
            suppressed: whether `boundary` has been suppressed already, as a predictor's `thin` has.
            source: what errors call the image, if not `name`.
        """
        name, source = str(name), source or str(name)
        try:
            problem = prepare(self.protocol, boundary, orientation, annotations, suppressed)
            counts = self._match(problem)
        except UserError as error:
            raise UserError(f"{source}: {error}") from None
        if self._counts.setdefault(name, counts) is not counts:
            raise UserError(f"{name}: added twice; each image needs a name of its own")
        if not np.isnan(problem.truth_theta).all():
            (self._unoriented if orientation is None else self._oriented).add(source)

    def room_for(self, annotations: Sequence[Annotation]) -> AbstractContextManager[None]:
        """Returns a context that waits for the memory to score an image with this truth.

        Threads that read and `add` their maps inside it keep to one budget together.
        """
        thresholds, (_, pairs) = (
            self.protocol.thresholds,
            reach(annotations, self.protocol.tolerance),
        )
        truths = sum(np.count_nonzero(each.boundary) for each in annotations)
        maps = annotations[0].boundary.size * (_BYTES_A_PIXEL + thresholds // 2)
        return self._budget.reserve(int(maps + 4 * min(pairs, MAX_PAIRS) + 8 * thresholds * truths))

    def result(self) -> Result:
        """Returns the result so far, which does not depend on the order of the images."""
        if not self._counts:
            raise UserError("there are no images to score")
        if self._oriented and self._unoriented:
            raise UserError(
                f"{min(self._unoriented)}: the prediction has no orientations, but that of "
                f"{min(self._oriented)} has; give them for all images or for none"
            )
        names = tuple(sorted(self._counts, key=lambda name: (natural_key(Path(name)), name)))
        counts = np.array([self._counts[name] for name in names], np.int64)
        return Result(self.protocol, self.matcher, names, counts, bool(self._oriented))

    def _match(self, problem: Problem) -> np.ndarray:
        # Imported on first use: the host matcher needs Numba, and only the device matcher JAX.
        module = importlib.import_module(f"doob_jax.evaluation.matching.{self.matcher}")
        return module.match(problem, self.protocol.levels.astype(np.float32), self.protocol.thin)


def prepare(
    protocol: Protocol, boundary: Any, orientation: Any, annotations: Any, suppressed: bool = False
) -> Problem:
    """Checks one image's maps, suppresses if the protocol does, and poses the matching problem."""
    strength = checks.as_probability(boundary)
    theta = None if orientation is None else checks.as_orientation(orientation, strength.shape)
    truth = checks.as_annotations(annotations, strength.shape)
    if protocol.suppress and not suppressed:
        strength = suppression.suppress(strength)
    return pose(strength, theta, truth, protocol.tolerance)
