"""The model that a run starts from."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from doob_jax.errors import UserError
from doob_jax.models.network import Architecture, Model, Network, initialise, load_context
from doob_jax.models.pretrained import load_encoder

# Architecture keys that may differ from those that the weights were trained with.
ADJUSTABLE = (
    *("area", "blend", "budget", "context_stride", "dropout", "mirror", "pyramid_stride"),
    "smoothing",
)
# Runs of format 1 do not record what train.init was. The shipped models were these.
_FAST_1 = Architecture("fusion", 320 * 480)
_BEST_1 = dataclasses.replace(
    _FAST_1, widths=(32, 64, 96), context="facebook/dinov2-base", smoothing=0.7, dropout=0.3
)


def fresh_network(keys: Mapping[str, Any], pretrained: str, seed: int, dtype: Any) -> Network:
    """Returns a new network with the given architecture keys and, if named, encoder weights."""
    architecture = Architecture(**keys)
    encoder = load_context(architecture, dtype)
    variables = initialise(architecture.build(), encoder, seed)
    if pretrained:
        variables = load_encoder(variables, pretrained)
    if architecture.name == "fusion":  # noise in its 2×2 blocks would linger as a checkerboard
        variables["params"]["output"]["kernel"][...] = 0
    return Network(jax.device_put(variables), encoder, architecture, dtype)


def resumed_model(stored: Model, init: str, recorded: Mapping[str, Any] | None) -> Model | None:
    """Returns a model for a run's checkpoint to fill, if `stored` is not what it began with."""
    then = Architecture.of(recorded) if recorded else {"best": _BEST_1, "fast": _FAST_1}.get(init)
    if not then or then == stored.architecture:
        return None
    encoder = load_context(then, jnp.float32, is_trained=True)
    return Model(then, initialise(then.build(), encoder, 0))


def stored_network(keys: Mapping[str, Any], stored: Model, init: str, dtype: Any) -> Network:
    """Returns a trained network to fine-tune, which the architecture keys must not contradict."""
    clashes = [
        f"model.{key}={value!r} where it has {getattr(stored.architecture, key)!r}"
        for key, value in keys.items()
        if key not in ADJUSTABLE and value != getattr(stored.architecture, key)
    ]
    if clashes:
        raise UserError(
            f"train.init={init} is another network: the config sets {', '.join(clashes)}. "
            "The custom config takes any model."
        )
    architecture = dataclasses.replace(stored.architecture, **keys)
    return Network.create(Model(architecture, stored.variables), dtype)
