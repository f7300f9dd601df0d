"""The settings that a video model is trained with, and carries."""

import dataclasses

from doob_jax.errors import UserError
from doob_jax.video.stages.flow import METHODS


@dataclasses.dataclass(frozen=True)
class _Shared:
    area: int = 480 * 360  # larger frames are shrunk to this many pixels
    flow: str = "dis"  # or "quick_dis", or "tvl1", the paper's
    image_model: str = "fast"  # a name or path for `doob_jax.load`
    key_interval: int = 2  # frames between runs of the image model
    memory: float = 0.8  # the share of a frame's map that is carried over from the last
    threshold: float = 0.35  # the probability from which a boundary is drawn

    def __post_init__(self) -> None:
        if self.flow not in METHODS:
            raise UserError(f"flow is {' or '.join(METHODS)}, not {self.flow!r}")
        for name, value in vars(self).items():
            if name in ("area", "key_interval", "window") and value < 1:
                raise UserError(f"{name} must be at least 1, not {value}")
            if name in ("coupling", "memory", "threshold") and not 0 <= value <= 1:
                raise UserError(f"{name} must be from 0 to 1, not {value}")


@dataclasses.dataclass(frozen=True)
class Settings(_Shared):
    """Those of the paper's method, apart from the forests. `image_model` may be "" for none."""

    coupling: float = 0.15  # the weight of the pairwise terms
    window: int = 30  # the paper's T


@dataclasses.dataclass(frozen=True)
class MotionSettings(_Shared):
    """Those of the default method."""

    flow: str = "quick_dis"
    memory: float = 0.75  # from the next frame too
    widths: tuple[int, ...] = (32, 32, 64, 64)  # see MotionNet

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.image_model:
            raise UserError("image_model is empty, which only the paper's method allows")
        if min(self.widths, default=0) < 1:
            raise UserError(f"widths are numbers of channels, each at least 1, not {self.widths}")
