"""The settings that a video model is trained with, and carries."""

import dataclasses

from doob_jax.errors import UserError
from doob_jax.video.stages.flow import METHODS


@dataclasses.dataclass(frozen=True)
class Settings:
    """How frames become boundaries, apart from the forests."""

    area: int = 480 * 360  # larger frames are shrunk to this many pixels
    flow: str = "dis"  # or "tvl1", the paper's
    image_model: str = "fast"  # a name or path for `doob_jax.load`; "" for the paper's method alone
    key_interval: int = 2  # frames between runs of the image model
    coupling: float = 0.15  # the weight of the pairwise terms
    window: int = 30  # the paper's T
    memory: float = 0.8  # the share of a frame's map that is carried over from the last
    threshold: float = 0.35  # the probability from which a boundary is drawn

    def __post_init__(self) -> None:
        if self.flow not in METHODS:
            raise UserError(f"flow is {' or '.join(METHODS)}, not {self.flow!r}")
        for name in ("area", "key_interval", "window"):
            if getattr(self, name) < 1:
                raise UserError(f"{name} must be at least 1, not {getattr(self, name)}")
        for name in ("coupling", "memory", "threshold"):
            if not 0 <= getattr(self, name) <= 1:
                raise UserError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
