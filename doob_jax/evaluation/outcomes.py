"""What became of each pixel at one threshold."""

import enum

import numpy as np

from doob_jax.evaluation.matching.host import pair_up
from doob_jax.evaluation.matching.problem import Problem
from doob_jax.orientation import agree


class Outcome(enum.IntEnum):
    """Where annotations disagree about a pixel, the highest holds. 0 is for all other pixels."""

    MISSED = 1  # true, and unpaired
    FALSE = 2  # predicted, and unpaired
    WRONG_SIDE = 3
    CORRECT = 4  # paired, with the right orientation or none to judge


def find_outcomes(problem: Problem, threshold: float, thin: bool) -> np.ndarray:
    """Returns each pixel's `Outcome`, as uint8 [H, W]."""
    pixels, _, (partners,) = pair_up(problem, np.array([threshold], np.float32), thin)
    paired, partner = partners > 0, pixels[partners]
    outcomes = np.zeros(len(problem.strength), np.uint8)
    outcomes[np.concatenate(problem.truths)[~paired]] = Outcome.MISSED
    outcomes[pixels[1:]] = Outcome.FALSE
    outcomes[partner[paired]] = Outcome.CORRECT
    if problem.theta is not None:
        outcomes[partner[paired & ~np.isnan(problem.truth_theta)]] = Outcome.WRONG_SIDE
        right = agree(problem.theta[partner], problem.truth_theta)
        outcomes[partner[paired & right]] = Outcome.CORRECT
    return problem.to_image(outcomes)
