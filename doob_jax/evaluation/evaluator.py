"""The accumulator: maps in, one image at a time, and a `Result` out."""

import dataclasses
import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.files import natural_key, reading
from doob_jax.errors import UserError
from doob_jax.evaluation import checks
from doob_jax.evaluation.angles import Convention, check_convention, gather_evidence
from doob_jax.evaluation.matching.problem import Problem, bytes_needed, pose, reach
from doob_jax.evaluation.protocols import get_protocol
from doob_jax.evaluation.result import TREATMENTS, Result
from doob_jax.inference import suppression
from doob_jax.memory import MemoryBudget

MATCHERS = ("auto", "host", "device")


class Evaluator:
    """Scores images as they come, and keeps only their counts. Threads may share one.

    Args:
        protocol: "doobnet" or "bsds".
        thresholds: how many, evenly spaced between 0 and 1.
        matcher: "host", "device" or "auto".
        tolerance: the furthest a pair may be apart, as a share of the image's diagonal.
        suppress: whether to apply non-maximum suppression; by default, to thick maps only.
        angles: the predicted angles' convention, such as "right" or "normal,y-up,degrees". By
            default it is the left rule in radians, and angles that clearly are not are refused.
        thin_truth: whether true lines that are drawn thick are thinned, or refused.
    """

    def __init__(
        self,
        protocol: str = "doobnet",
        thresholds: int = 99,
        matcher: str = "auto",
        *,
        tolerance: float | None = None,
        suppress: bool | None = None,
        angles: str | None = None,
        thin_truth: bool = False,
    ) -> None:
        if matcher not in MATCHERS:
            raise UserError(f"unknown matcher {matcher!r}; choose from {', '.join(MATCHERS)}")
        self.protocol = get_protocol(
            protocol, thresholds=thresholds, tolerance=tolerance, suppress=suppress
        )
        self.matcher = "host" if matcher == "auto" else matcher
        self._thin_truth = thin_truth
        self._convention = None if angles is None else Convention.parse(angles)
        self._evidence: list[np.ndarray] = []  # of the convention, where none is stated
        self._treatments: list[str] = []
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
        delivered: bool = False,
        source: str = "",
        keep: Callable[[Problem], object] | None = None,
    ) -> None:
        """Scores one image.

        Args:
            name: the image's own name.
            boundary: [H, W] probabilities, suppressed or not.
            orientation: [H, W] angles, or None.
            annotations: an `Annotation` or a boundary map [H, W], or a list of either.
            delivered: whether the maps are a predictor's `thin` and `orientation`, which are then
                scored as they are.
            source: what errors call the image, if not `name`.
            keep: is given the matching problem.
        """
        name, source = str(name), source or str(name)
        stated = Convention() if delivered else self._convention
        try:
            strength = checks.as_probability(boundary)
            theta = (
                None
                if orientation is None
                else checks.as_orientation(orientation, strength.shape, stated)
            )
            truth = checks.as_annotations(annotations, strength.shape, self._thin_truth)
            strength, treatment = (strength, "suppressed") if delivered else self._thinned(strength)
            problem = pose(strength, theta, truth, self.protocol.tolerance)
            counts = self._match(problem)
        except UserError as error:
            raise UserError(f"{source}: {error}") from None
        if self._counts.setdefault(name, counts) is not counts:
            raise UserError(f"{name}: added twice; each image needs a name of its own")
        self._treatments.append(treatment)
        if not np.isnan(problem.truth_theta).all():
            (self._unoriented if orientation is None else self._oriented).add(source)
            if orientation is not None and stated is None:
                self._evidence.append(gather_evidence(problem))
        if keep:
            keep(problem)

    def room_for(self, annotations: Sequence[Annotation]) -> AbstractContextManager[None]:
        """Returns a context that waits for the memory to score an image with this truth.

        Threads that read and `add` their maps inside it keep to one budget together.
        """
        _, pairs = reach(annotations, self.protocol.tolerance)
        truths = sum(int(np.count_nonzero(each.boundary)) for each in annotations)
        pixels = annotations[0].boundary.size
        return self._budget.reserve(bytes_needed(pixels, pairs, truths, self.protocol.thresholds))

    def result(self) -> Result:
        """Returns the result so far, which does not depend on the order of the images."""
        if not self._counts:
            raise UserError("there are no images to score")
        if self._oriented and self._unoriented:
            raise UserError(
                f"{min(self._unoriented)}: the prediction has no orientations, but that of "
                f"{min(self._oriented)} has; give them for all images or for none"
            )
        if self._evidence:
            with reading(min(self._oriented)):
                check_convention(self._evidence)
        names = tuple(sorted(self._counts, key=lambda name: (natural_key(Path(name)), name)))
        counts = np.array([self._counts[name] for name in names], np.int64)
        maps = {treatment: self._treatments.count(treatment) for treatment in TREATMENTS}
        protocol = dataclasses.replace(self.protocol, suppress=maps["suppressed"] > 0)
        angles = str(self._convention or Convention())
        return Result(protocol, self.matcher, names, counts, bool(self._oriented), maps, angles)

    def _thinned(self, strength: np.ndarray) -> tuple[np.ndarray, str]:
        """Returns the map to threshold, and which of `TREATMENTS` it had."""
        if self.protocol.suppress:
            return suppression.suppress(strength), "suppressed"
        if self.protocol.suppress is False:
            return strength, "as_given"
        thin = suppression.suppress_if_thick(np.ascontiguousarray(strength))
        return (strength, "already_thin") if thin is None else (thin, "suppressed")

    def _match(self, problem: Problem) -> np.ndarray:
        # Imported on first use: the host matcher needs Numba, and only the device matcher JAX.
        module = importlib.import_module(f"doob_jax.evaluation.matching.{self.matcher}")
        return module.match(problem, self.protocol.levels.astype(np.float32), self.protocol.thin)
