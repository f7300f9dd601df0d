"""The pure train step."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from doob_jax.kernels import uses_cpu_kernels
from doob_jax.models.layers import NORM_MOMENTUM, batch_context
from doob_jax.models.network import Variables
from doob_jax.training.objective import Objective

Arrays = Mapping[str, jax.Array]


class TrainState(NamedTuple):
    """All that an update changes."""

    step: jax.Array
    variables: Variables  # "params" and "batch_stats"
    optimiser: optax.OptState
    average: Variables | None  # a running average of `variables`, if one is kept

    @classmethod
    def create(
        cls, variables: Variables, optimiser: optax.GradientTransformation, average: bool = False
    ) -> "TrainState":
        """Returns the state before the first update."""
        copy = jax.tree.map(jnp.copy, variables) if average else None
        return cls(jnp.zeros((), jnp.int32), variables, optimiser.init(variables["params"]), copy)


def make_train_step(
    module: nn.Module,
    optimiser: optax.GradientTransformation,
    objective: Objective,
    *,
    average: float = 0.0,
    seed: int = 0,
    axis_name: str | None = None,
    at_once: bool = False,
) -> Callable[[TrainState, Arrays], tuple[TrainState, Arrays]]:
    """Returns `step(state, batch) -> (state, metrics)`, for `jax.jit` or `jax.pmap`.

    The batch's arrays have leading axes [micro-batches, B], and the micro-batches' gradients are
    averaged. It holds `image` [..., H, W, 3], what `Objective` reads, and `context` and `blend` if
    the module takes them. Rows with no valid pixel are padding and count for nothing.

    Args:
        module: A network that returns `Outputs`.
        optimiser: The one that the state was created with.
        objective: The loss.
        average: Decay of `state.average`.
        seed: For dropout.
        axis_name: The name given to `pmap`, so that α and batch statistics span its devices.
        at_once: Run the micro-batches side by side. The result is the same; an accelerator takes
            less time and more memory.
    """

    def total(value: Any) -> Any:
        return value if axis_name is None else jax.lax.psum(value, axis_name)

    def loss(params: Any, statistics: Any, batch: Arrays, key: jax.Array) -> tuple[jax.Array, Any]:
        context = [batch["context"]] if "context" in batch else []
        blend: dict[str, Any] = {"blend": batch["blend"]} if "blend" in batch else {}
        with batch_context(batch["valid"].any((1, 2)), axis_name):
            outputs, updated = module.apply(
                {"params": params, "batch_stats": statistics},
                batch["image"],
                True,
                *context,
                mutable="batch_stats",
                rngs={"dropout": key},
                **blend,
            )
        terms = jnp.stack(objective(outputs, batch, total))
        return terms.sum(), (updated["batch_stats"], terms)

    def in_turn(params: Any, statistics: Any, batch: Arrays, keys: jax.Array) -> Any:
        def accumulate(carry: Any, inputs: Any) -> Any:
            summed, before = carry
            gradients, (after, terms) = jax.grad(loss, has_aux=True)(params, before, *inputs)
            return (optax.tree.add(summed, gradients), after), terms

        carry = optax.tree.zeros_like(params), statistics
        if len(keys) > 1 and (jax.default_backend() != "cpu" or uses_cpu_kernels()):
            return jax.lax.scan(accumulate, carry, (batch, keys))
        terms = []  # inside a scan, XLA's own CPU convolutions have gradients ten times slower
        for index in range(len(keys)):
            carry, own = accumulate(carry, jax.tree.map(operator.itemgetter(index), (batch, keys)))
            terms.append(own)
        return carry, jnp.stack(terms)

    def side_by_side(params: Any, statistics: Any, batch: Arrays, keys: jax.Array) -> Any:
        def summed_loss(params: Any) -> tuple[jax.Array, Any]:
            values, extras = jax.vmap(loss, (None, None, 0, 0))(params, statistics, batch, keys)
            return values.sum(), extras

        def chain(before: jax.Array, each: jax.Array) -> jax.Array:
            """Returns the running statistic as if each update had started from the last."""
            after = each[0]
            for updated in each[1:]:
                after = updated + NORM_MOMENTUM * (after - before)
            return after

        summed, (updated, terms) = jax.grad(summed_loss, has_aux=True)(params)
        return (summed, jax.tree.map(chain, statistics, updated)), terms

    def step(state: TrainState, batch: Arrays) -> tuple[TrainState, Arrays]:
        params, count = state.variables["params"], len(batch["image"])
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        if axis_name is not None:
            key = jax.random.fold_in(key, jax.lax.axis_index(axis_name))
        (summed, statistics), terms = (side_by_side if at_once and count > 1 else in_turn)(
            params, state.variables["batch_stats"], batch, jax.random.split(key, count)
        )
        gradients, terms = total((optax.tree.scale(1 / count, summed), terms.mean(0)))
        updates, optimiser_state = optimiser.update(gradients, state.optimiser, params)
        variables = {"params": optax.apply_updates(params, updates), "batch_stats": statistics}
        averaged = state.average
        if averaged is not None:
            decay = jnp.minimum(average, state.step / (state.step + 9))  # forgets the start early
            averaged = optax.incremental_update(variables, averaged, 1 - decay)
        metrics = {
            "loss": terms.sum(),
            "boundary_loss": terms[0],
            "orientation_loss": terms[1],
            "gradient_norm": optax.tree.norm(gradients),
        }
        return TrainState(state.step + 1, variables, optimiser_state, averaged), metrics

    return step
