"""Occlusion boundaries in images and videos."""

import os
from typing import TYPE_CHECKING

from doob_jax.errors import UserError

if TYPE_CHECKING:
    from doob_jax.inference.predictor import Predictor


def load(model: str | os.PathLike[str] = "best", *, detail: float | None = None) -> "Predictor":
    """Returns a predictor for "best", "benchmark", "fast", a weights file or a run's workdir.

    `detail` is the megapixels of a large image that the network sees; by default the model's own.
    """
    import dataclasses

    from doob_jax.inference.predictor import Predictor
    from doob_jax.inference.weights import load_model
    from doob_jax.models.forks import check_process
    from doob_jax.models.network import Network

    check_process()
    stored = load_model(model)
    if detail is not None:
        if not 0 < detail <= 100:
            raise UserError(f"detail is in megapixels, above 0 and up to 100, not {detail}")
        architecture = dataclasses.replace(stored.architecture, budget=round(detail * 1e6))
        stored = stored._replace(architecture=architecture)
    try:
        return Predictor(Network.create(stored), stored.threshold)
    except UserError as error:  # its frozen encoder is not to be had
        raise UserError(f"{error} Or use --model fast, which needs no download.") from error
