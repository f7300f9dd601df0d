"""What layers are made of, whichever code runs it. Arrays are [B, H, W, C]."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from doob_jax.kernels import xla
from doob_jax.kernels.epilogue import Epilogue
from doob_jax.kernels.switch import implementation

EPSILON = 1e-5


def fold_statistics(epilogue: Epilogue, mean: jax.Array, var: jax.Array) -> Epilogue:
    """Returns the epilogue that first normalises by `mean` and `var`."""
    assert epilogue.scale is not None and epilogue.bias is not None
    scale = epilogue.scale * jax.lax.rsqrt(var + EPSILON)
    return dataclasses.replace(epilogue, scale=scale, bias=epilogue.bias - mean * scale)


def batch_norm(
    x: jax.Array, epilogue: Epilogue, weights: jax.Array | None, axis_name: str | None
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """Normalises `x` by its own statistics as PyTorch does, then applies `epilogue`.

    `models.layers.batch_context` describes `weights` and `axis_name`. Returns the result, the
    mean, and the unbiased variance.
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

    return implementation(x.dtype).batch_norm(fit, x, epilogue, weights)


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    epilogue: Epilogue = Epilogue(),  # noqa: B008 (it is immutable)
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> jax.Array:
    """Correlates `x` with an odd, square `kernel` [K, K, C / groups, F].

    Output pixel i is centred on input pixel `stride * i`, and the border is padded with zeros.
    The result has the type of `x`.
    """
    dilation = dilation if len(kernel) > 1 else 1
    is_usual = x.size and (dilation == 1 or (len(kernel), stride) == (3, 1))
    method = implementation(x.dtype) if is_usual else xla
    return method.convolve(x, _block_diagonal(kernel, groups), epilogue, stride, dilation)


def upsample(
    x: jax.Array, factor: int, size: tuple[int, ...], *, centred: bool = False
) -> jax.Array:
    """Enlarges `x` bilinearly, repeating its border, and crops it to `size` (height, width).

    Input pixel i lands on output pixel `factor * i`, which undoes strided convolutions without a
    shift. With `centred` it lands in the middle of its block, which undoes 2×2 pooling.
    """
    offsets = [(i - (factor - 1) / 2 * centred) / factor for i in range(factor)]
    return implementation(x.dtype).upsample(x, offsets, size)


def max_pool(x: jax.Array) -> jax.Array:
    """ResNet's 3×3 maximum at stride 2, of values that are not negative."""
    return implementation(x.dtype).max_pool(x)


def _block_diagonal(kernel: jax.Array, groups: int) -> jax.Array:
    """Returns the ungrouped kernel that does the same as a grouped one."""
    if groups == 1:
        return kernel
    channels, features = kernel.shape[2:]
    mask = np.kron(np.eye(groups, dtype=bool), np.ones((channels, features // groups), bool))
    return jnp.tile(kernel, (1, 1, groups, 1)) * mask
