"""Batch norm's arithmetic, which is PyTorch's."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from doob_jax.models import cpu
from doob_jax.models.epilogue import Epilogue

EPSILON = 1e-5


def fold_statistics(epilogue: Epilogue, mean: jax.Array, var: jax.Array) -> Epilogue:
    """Returns the epilogue that first normalises by `mean` and `var`."""
    assert epilogue.scale is not None and epilogue.bias is not None
    scale = epilogue.scale * jax.lax.rsqrt(var + EPSILON)
    return dataclasses.replace(epilogue, scale=scale, bias=epilogue.bias - mean * scale)


def batch_norm(
    x: jax.Array, epilogue: Epilogue, weights: jax.Array | None, axis_name: str | None
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """Normalises `x` [B, H, W, C] by its own statistics, then applies `epilogue`.

    `layers.batch_context` describes `weights` and `axis_name`. Returns the result, the mean, and
    the unbiased variance.
    """
    weights = jnp.ones(len(x)) if weights is None else weights.astype(jnp.float32)
    pixels = x.shape[1] * x.shape[2]

    def fit(sums: Any, epilogue: Epilogue, weights: jax.Array) -> tuple[Epilogue, Any]:
        count = weights.sum() * pixels
        if axis_name is not None:
            sums, count = jax.lax.psum((sums, count), axis_name)
        mean = sums[0] / count
        var = jnp.maximum(sums[1] / count - mean * mean, 0)
        return fold_statistics(epilogue, mean, var), (mean, var * count / jnp.maximum(count - 1, 1))

    if cpu.takes(x.dtype):
        from doob_jax.models.cpu import norm

        return norm.batch_norm(fit, x, epilogue, weights)
    wide = x.astype(jnp.float32)
    counted = wide * weights[:, None, None, None]
    sums = [power.sum((0, 1, 2)) for power in (counted, counted * wide)]
    epilogue, statistics = fit(sums, epilogue, weights)
    return epilogue(wide).astype(x.dtype), statistics
