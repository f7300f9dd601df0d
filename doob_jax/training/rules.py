"""What a network's config's values may be, checked before any work starts."""

from collections.abc import Mapping
from typing import Any

from doob_jax.errors import UserError
from doob_jax.inference.weights import PRECISIONS
from doob_jax.training.splits import GENERATED

CHOICES = {
    "data.name": ("piod", "bsds_ownership", "folder", *GENERATED),
    "loss.boundary": ("attention", "balanced", "focal"),
    "loss.per": ("image", "boundary_pixel"),
    "optimiser.name": ("sgd", "adamw"),
    "train.dtype": ("auto", "float32", "bfloat16"),
    "train.precision": PRECISIONS,
}
POSITIVE = (
    "data.augment.crop",
    "data.augment.stretch",
    "data.crop",
    "loss.beta",
    "loss.sigma",
    "optimiser.decay_every",
    "optimiser.learning_rate",
    "train.accumulate",
    "train.batch_size",
    "train.checkpoint_every",
    "train.log_every",
    "train.validate_every",
)
SHARES = ("data.validation", "loss.alpha", "optimiser.average", "optimiser.momentum")


def check_ranges(config: Mapping[str, Any]) -> None:
    """Refuses a flattened config with a value that cannot be meant, naming the key."""
    for key, value in config.items():
        if key in CHOICES and value not in CHOICES[key]:
            raise UserError(f"{key} is {value!r}; choose from {', '.join(CHOICES[key])}")
        if key in POSITIVE and not value > 0:
            raise UserError(f"{key} is {value}; it must be more than 0")
        if key in SHARES and not 0 <= value < 1:
            raise UserError(f"{key} is {value}; it must be at least 0 and less than 1")
        if isinstance(value, int | float) and value < 0 and key != "data.workers":
            raise UserError(f"{key} is {value}; it cannot be negative")
        if key.endswith(".blend") and value is not None and value > 1:
            raise UserError(f"{key} is {value}; it must lie from 0 to 1")
        if key.endswith(".scales") and min(value, default=0) < 1:
            raise UserError(f"{key} is {value}; give one or more scales of at least 1")
        if key.endswith(".taught") and value and not config["train.teacher"]:
            raise UserError(f"{key} needs a train.teacher")


def check_values(config: Mapping[str, Any]) -> None:
    """As `check_ranges`, and for the keys of an image config that depend on each other."""
    check_ranges(config)
    zoom = config["data.augment.zoom"]
    if len(zoom) != 2 or not 0 < zoom[0] <= zoom[1]:
        raise UserError(f"data.augment.zoom is {zoom}; it must be (least, most), both above 0")
    if config["data.unlabelled"] and not config["train.teacher"]:
        raise UserError("data.unlabelled needs a train.teacher to label the photos")
    if config["loss.boundary"] == "focal" and not config["loss.alpha"]:
        raise UserError("focal loss needs a fixed loss.alpha, such as 0.25")
