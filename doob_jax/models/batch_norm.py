"""Batch norm's arithmetic, which is PyTorch's."""

import dataclasses

import jax
import jax.numpy as jnp

from doob_jax.models.epilogue import Epilogue

EPSILON = 1e-5


def fold_statistics(epilogue: Epilogue, mean: jax.Array, var: jax.Array) -> Epilogue:
    """Returns the epilogue that first normalises by `mean` and `var`."""
    scale = epilogue.scale * jax.lax.rsqrt(var + EPSILON)
    return dataclasses.replace(epilogue, scale=scale, bias=epilogue.bias - mean * scale)


def batch_norm(
    x: jax.Array, epilogue: Epilogue, weights: jax.Array | None, axis_name: str | None
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Normalises `x` [B, H, W, C] by its own statistics, then applies `epilogue`.

    `layers.batch_context` describes `weights` and `axis_name`. Returns the result, the mean, and
    the unbiased variance.
    """
    wide = x.astype(jnp.float32)
    weights = jnp.ones(len(x)) if weights is None else weights.astype(jnp.float32)
    counted = wide * weights[:, None, None, None]
    sums = [power.sum((0, 1, 2)) for power in (counted, counted * wide)]
    count = weights.sum() * x.shape[1] * x.shape[2]
    if axis_name is not None:
        sums, count = jax.lax.psum((sums, count), axis_name)
    mean = sums[0] / count
    var = jnp.maximum(sums[1] / count - mean * mean, 0)
    y = fold_statistics(epilogue, mean, var)(wide).astype(x.dtype)
    return y, mean, var * count / jnp.maximum(count - 1, 1)
