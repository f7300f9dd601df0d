"""The settings that decide a score."""

import dataclasses

import numpy as np

from doob_jax.errors import UserError

MAX_THRESHOLDS = 999
MAX_TOLERANCE = 0.1


@dataclasses.dataclass(frozen=True)
class Protocol:
    """How maps become sets of pixels, and how far apart a pair may be."""

    name: str
    suppress: bool | None  # non-maximum suppression, once; None for thick maps only
    thin: bool  # morphological thinning, after every threshold
    thresholds: int = 99
    tolerance: float = 0.0075  # as a share of the image's diagonal

    def __post_init__(self) -> None:
        if not 1 <= self.thresholds <= MAX_THRESHOLDS:
            raise UserError(f"thresholds must be 1 to {MAX_THRESHOLDS}, not {self.thresholds}")
        if not 0 < self.tolerance <= MAX_TOLERANCE:
            raise UserError(
                f"tolerance is a share of the image's diagonal, above 0 and at most "
                f"{MAX_TOLERANCE}, not {self.tolerance}"
            )

    @property
    def levels(self) -> np.ndarray:
        """The thresholds' values [T], rising."""
        return np.arange(1, self.thresholds + 1) / (self.thresholds + 1)


PROTOCOLS = {
    "doobnet": Protocol("doobnet", suppress=None, thin=False),
    "bsds": Protocol("bsds", suppress=None, thin=True),
}


def get_protocol(name: str, **options: float | None) -> Protocol:
    """Returns the named protocol, with each option that is not None in place of its default."""
    if name not in PROTOCOLS:
        raise UserError(f"unknown protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    given: dict = {key: value for key, value in options.items() if value is not None}
    return dataclasses.replace(PROTOCOLS[name], **given)
