"""The conventions that predicted angles come in, and telling from the truth which one they use.

Right angles run along the true contour, with the occluder on their left. Another convention gives
a believable low score, so each is tried on a sample of the true pixels.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doob_jax import orientation
from doob_jax.errors import UserError
from doob_jax.evaluation.matching.problem import Problem

# Where an angle points, and the quarter turns that take it to the left rule's arrow.
DIRECTIONS = {"left": 0, "normal": 1, "right": 2, "away": 3}
UNITS = {
    "radians": 1.0,
    "degrees": math.pi / 180,
    "half-turns": math.pi,
    "turns": 2 * math.pi,
    "bytes": 2 * math.pi / 255,
}
_Y_UP = "y-up"
_SAMPLES = 200  # true pixels of each image
_REACH = 29  # the nearest pixels, among which the strongest stands for a true one
_LEAST_FIT = 0.22  # of another convention; a perfect one is 1
_MARGIN = 0.2  # by which it must fit better


class Convention(NamedTuple):
    """How a number stands for a boundary's orientation."""

    direction: str = "left"
    y_up: bool = False
    unit: str = "radians"

    @classmethod
    def parse(cls, text: str) -> "Convention":
        """Reads words such as "normal,y-up,degrees"."""
        words = text.replace(",", " ").split()
        directions, units = ([w for w in words if w in known] for known in (DIRECTIONS, UNITS))
        if len(directions[:1] + units[:1]) + (_Y_UP in words) != len(words) or not words:
            raise UserError(
                f"angles cannot be {text!r}; join with commas any of a direction "
                f"({', '.join(DIRECTIONS)}), {_Y_UP}, and a unit ({', '.join(UNITS)})"
            )
        return cls((*directions, "left")[0], _Y_UP in words, (*units, "radians")[0])

    def __str__(self) -> str:
        words = [self.direction] * (self.direction != "left") + [_Y_UP] * self.y_up
        return ",".join(words + [self.unit] * (self.unit != "radians")) or "left"

    def to_left_rule(self, angles: np.ndarray) -> np.ndarray:
        """Returns θ in radians, with y down and the occluder on the left."""
        if self == Convention():
            return angles
        radians = angles * (-UNITS[self.unit] if self.y_up else UNITS[self.unit])
        return orientation.rotate(radians, -DIRECTIONS[self.direction])


_SCALINGS = [Convention("left", y_up, unit) for unit in UNITS for y_up in (False, True)]


def gather_evidence(problem: Problem) -> np.ndarray:
    """Returns weighted sums [4, 2, scalings] over an image's sample, for `check_convention`.

    They are of 1, p, t and p·t, where p is the prediction and t the conjugate of the truth as unit
    complex numbers, and then of their squares, which do not depend on the side.
    """
    known = np.flatnonzero(~np.isnan(problem.truth_theta))
    chosen = known[:: len(known) // _SAMPLES + 1]
    near = np.concatenate(problem.truths)[chosen, None] + problem.offsets[:_REACH]
    pixels = near[np.arange(len(near)), problem.strength[near].argmax(axis=1)]
    angles = np.array([each.to_left_rule(problem.theta_at(pixels)) for each in _SCALINGS])
    powers = np.array([1j, 2j], np.complex64)[:, None, None]
    predicted, true = np.exp(powers * angles), np.exp(-powers * problem.truth_theta[chosen])
    terms = np.broadcast_arrays(1, predicted, true, predicted * true)
    return (np.array(terms) * problem.strength[pixels]).sum(axis=-1)


def check_convention(evidence: Sequence[np.ndarray]) -> None:
    """Refuses angles that fit another convention well, and far better than the left rule."""
    weight, predicted, true, both = np.sum(evidence, axis=0)
    if not weight.real.all():
        return
    # Less what chance gives, so that an untrained model's constant angle fits nothing.
    sided, axial = both / weight - predicted * true / weight**2
    fits = {}
    for (index, scaling), (name, turns) in itertools.product(
        enumerate(_SCALINGS), DIRECTIONS.items()
    ):
        fit = (sided[index] * 1j**turns + axial[index] * (-1) ** turns).real / 2
        fits[scaling._replace(direction=name)] = fit
    best = max(fits, key=fits.__getitem__)
    # A few images can fit by chance, and most easily in the side alone, which models get wrong.
    chance = 0.2 / math.sqrt(len(evidence))
    margin = _MARGIN + 2 * chance * (best == Convention("right"))
    if fits[best] > max(_LEAST_FIT + chance, fits[Convention()] + margin):
        raise UserError(
            f"the predicted angles follow the true contours as {_describe(best)}, and not by the "
            f"left rule in radians; pass --angles {best} to convert them, or --angles left to "
            "score them as they are"
        )


def _describe(convention: Convention) -> str:
    direction = {
        "left": "tangents",
        "right": "tangents by the right rule",
        "normal": "normals that point to the occluder",
        "away": "normals that point away from the occluder",
    }[convention.direction]
    scaled = f", scaled to {convention.unit}" * (convention.unit != "radians")
    return direction + ", with y up" * convention.y_up + scaled
