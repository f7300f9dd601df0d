"""Optimisers and their learning-rate schedules."""

import dataclasses
from typing import Any

import jax
import optax


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How weights are updated. The defaults are DOOBNet's on PIOD."""

    name: str = "sgd"  # with a stepped rate; or "adamw", with warm-up and cosine decay
    learning_rate: float = 3e-5
    momentum: float = 0.9
    weight_decay: float = 2e-4
    decay_every: int = 20_000  # sgd: updates between divisions of the rate by 10
    encoder_rate: float = 1.0  # adamw: the pretrained encoder's share of the rate
    average: float = 0.0  # decay of a running average of the weights, which is then the result

    def schedule(self, steps: int) -> optax.Schedule:
        """Returns the learning rate at each update of a run of `steps`."""
        if self.name == "sgd":
            return optax.exponential_decay(
                self.learning_rate, self.decay_every, 0.1, staircase=True
            )
        peak, warm_up = self.learning_rate, steps // 20
        return optax.warmup_cosine_decay_schedule(peak / 25, peak, warm_up, max(steps, 1))

    def build(self, steps: int) -> optax.GradientTransformation:
        """Returns the optimiser for a run of `steps` updates."""
        if self.name == "sgd":  # as in Caffe, momentum holds past updates at their own rates
            return optax.chain(
                optax.add_decayed_weights(self.weight_decay),
                optax.scale_by_learning_rate(self.schedule(steps)),
                optax.trace(self.momentum),
            )
        return optax.chain(
            optax.clip_by_global_norm(5.0),
            optax.adamw(
                self.schedule(steps), self.momentum, weight_decay=self.weight_decay, mask=_kernels
            ),
            optax.masked(optax.scale(self.encoder_rate), _encoder),
        )


def _kernels(params: Any) -> Any:
    return jax.tree.map(lambda value: value.ndim > 1, params)


def _encoder(params: Any) -> Any:
    return {name: name == "encoder" for name in params}
