"""Occlusion boundaries in images and videos."""

import os
from typing import TYPE_CHECKING

from doob_jax.errors import UserError

if TYPE_CHECKING:
    from doob_jax.inference.predictor import Predictor


def load(model: str | os.PathLike[str] = "best") -> "Predictor":
    """Returns a predictor for "best", "fast", a weights file or a training run's workdir."""
    from doob_jax.inference.predictor import Predictor
    from doob_jax.inference.weights import load_model
    from doob_jax.models.forks import check_process
    from doob_jax.models.network import Network

    check_process()
    stored = load_model(model)
    try:
        return Predictor(Network.create(stored), stored.threshold)
    except UserError as error:  # its frozen encoder is not to be had
        raise UserError(f"{error} Or use --model fast, which needs no download.") from error
