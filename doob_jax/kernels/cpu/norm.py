"""Batch norm in training as a differentiable JAX function, on the kernels of `norm_kernels`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from doob_jax.kernels.cpu import norm_kernels
from doob_jax.kernels.cpu.ffi import launch
from doob_jax.kernels.cpu.simd import LANES, ceil
from doob_jax.kernels.epilogue import Epilogue, Fit

TASK_SIZE = 1 << 16  # floats; short enough that float32 sums stay accurate

Gate = tuple[jax.Array, jax.typing.ArrayLike, jax.typing.ArrayLike]  # an array, a scale and a bias


def _launch(
    u: jax.Array, v: jax.Array, gate: Gate | None, factors: jax.Array | None, relu: bool = False
) -> jax.Array:
    """Returns `combine`'s result, or with no `factors` each image's `column_sums`, [B, 2, C]."""
    batch, height, width, channels = u.shape
    plan = norm_kernels.Plan(height * width, channels, max(64, TASK_SIZE // channels), relu)
    runs = ceil(plan.pixels, plan.run)
    array, *affine = gate or (u, np.zeros(channels, np.float32), np.ones(channels, np.float32))
    run = functools.partial(launch, plan=plan, tasks=batch * runs, scratch=2 * (channels + LANES))
    inputs = u, jnp.broadcast_to(v, u.shape), array, *affine
    if factors is not None:
        return run(norm_kernels.combine, inputs=(*inputs, factors), shape=u.shape)
    shape = (batch, runs, 2, channels)
    return run(norm_kernels.column_sums, inputs=(*inputs, u), shape=shape).sum(1)


def _factors(x: jax.Array, *terms: Any) -> jax.Array:
    return jnp.stack([jnp.broadcast_to(term, (len(x), x.shape[-1])) for term in terms], 1)


def _forward(fit: Fit, x: jax.Array, epilogue: Epilogue, weights: jax.Array) -> tuple[Any, Any]:
    shortcut = epilogue.shortcut
    (fitted, statistics), pull_back = jax.vjp(
        lambda sums, affine: fit((weights[:, None, None] * sums).sum(0), affine, weights),
        _launch(x, x, None, None),
        Epilogue(epilogue.scale, epilogue.bias),
    )
    factors = _factors(x, fitted.scale, np.float32(shortcut is not None), fitted.bias)
    y = _launch(x, x if shortcut is None else shortcut, None, factors, epilogue.relu)
    gate = None
    if epilogue.relu and shortcut is None:  # x is read in any case, which y is not
        gate = x, fitted.scale, fitted.bias
    elif epilogue.relu:
        gate = y, jnp.ones(x.shape[-1]), jnp.zeros(x.shape[-1])
    return (y, statistics), (x, epilogue, fitted.scale, gate, pull_back)


def _backward(fit: Fit, saved: Any, cotangents: Any) -> tuple[jax.Array, Epilogue, None]:
    x, epilogue, scale, gate, pull_back = saved
    dy, d_statistics = cotangents
    d_bias, d_scale = _launch(dy, x, gate, None).sum(0)
    d_sums, d_affine = pull_back((Epilogue(d_scale, d_bias), d_statistics))
    dx = _launch(dy, x, gate, _factors(x, scale, 2 * d_sums[:, 1], d_sums[:, 0]))
    d_shortcut = None
    if epilogue.shortcut is not None:
        d_shortcut = jnp.where(gate[0] > 0, dy, 0) if gate else dy
    return dx, Epilogue(d_affine.scale, d_affine.bias, d_shortcut, epilogue.relu), None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def batch_norm(
    fit: Fit, x: jax.Array, epilogue: Epilogue, weights: jax.Array
) -> tuple[jax.Array, Any]:
    """As `xla.batch_norm`."""
    return _forward(fit, x, epilogue, weights)[0]


batch_norm.defvjp(_forward, _backward)
