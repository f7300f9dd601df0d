"""The layers that every network is built from. Arrays are [B, H, W, C].

Parameters are always float32; a layer's `dtype` is the type it computes in.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from doob_jax.models.convolution import convolve

IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)
NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.9

_batch: contextvars.ContextVar[tuple[jax.Array | None, str | None]] = contextvars.ContextVar(
    "batch", default=(None, None)
)


class Outputs(NamedTuple):
    """What a network predicts, in float32 and at its input's size."""

    logits: jax.Array  # [B, H, W]
    orientation: jax.Array  # [B, H, W, 1] holding θ, or [B, H, W, 2] holding (cos θ, sin θ)


@contextlib.contextmanager
def batch_context(weights: jax.Array | None = None, axis_name: str | None = None) -> Iterator[None]:
    """Tells every batch norm traced inside which examples its statistics span.

    Args:
        weights: [B], 1 for an example and 0 for padding. By default every example counts.
        axis_name: The `pmap` axis that holds the rest of the batch. Sharding needs none.
    """
    token = _batch.set((weights, axis_name))
    try:
        yield
    finally:
        _batch.reset(token)


def normalise(images: ArrayLike) -> jax.Array:
    """Takes RGB in 0..255 to the float32 scale that ImageNet weights expect."""
    return (jnp.asarray(images, jnp.float32) - IMAGENET_MEAN) * (1 / IMAGENET_STD)


def upsample(
    x: jax.Array, factor: int, size: tuple[int, int], *, centred: bool = False
) -> jax.Array:
    """Enlarges `x` bilinearly, repeating its border, and crops it to `size` (height, width).

    Input pixel i lands on output pixel `factor * i`, which undoes strided convolutions without a
    shift. With `centred` it lands in the middle of its block, which undoes 2×2 pooling.
    """
    offsets = (np.arange(factor) - (factor - 1) / 2 * centred) / factor
    for axis, length in zip((1, 2), size, strict=True):
        count = x.shape[axis]
        padded = jnp.pad(x, [(int(i == axis),) * 2 for i in range(4)], mode="edge")
        terms = []
        for neighbour in (-1, 0, 1) if centred else (0, 1):
            weights = np.maximum(0, 1 - abs(offsets - neighbour)).reshape(-1, *[1] * (3 - axis))
            shifted = jax.lax.slice_in_dim(padded, 1 + neighbour, 1 + neighbour + count, axis=axis)
            terms.append(jnp.expand_dims(shifted, axis + 1) * weights.astype(x.dtype))
        x = jax.lax.collapse(sum(terms[1:], terms[0]), axis, axis + 2)
        x = jax.lax.slice_in_dim(x, 0, length, axis=axis)
    return x


class Conv(nn.Module):
    """A convolution with He initialisation, padded as in PyTorch."""

    features: int
    kernel: int = 3
    stride: int = 1
    dilation: int = 1
    use_bias: bool = False
    dtype: DTypeLike = jnp.float32
    groups: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = _convolve(self, x)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


class Norm(nn.Module):
    """Batch norm, then ReLU."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        return nn.relu(_batch_norm(self, x, train))


class ConvNorm(nn.Module):
    """A convolution and batch norm, then an optional shortcut, then ReLU."""

    features: int
    kernel: int = 3
    stride: int = 1
    dilation: int = 1
    relu: bool = True
    dtype: DTypeLike = jnp.float32
    groups: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, shortcut: jax.Array | None = None) -> jax.Array:
        y = _batch_norm(self, _convolve(self, x), train)
        if shortcut is not None:
            y += shortcut
        return nn.relu(y) if self.relu else y


def _convolve(layer: Conv | ConvNorm, x: jax.Array) -> jax.Array:
    """Declares the layer's kernel and applies it."""
    shape = (layer.kernel, layer.kernel, x.shape[-1] // layer.groups, layer.features)
    kernel = layer.param("kernel", nn.initializers.he_normal(), shape)
    return convolve(
        x.astype(layer.dtype),
        kernel,
        stride=layer.stride,
        dilation=layer.dilation,
        groups=layer.groups,
    )


def _batch_norm(layer: nn.Module, x: jax.Array, train: bool) -> jax.Array:
    """Declares the layer's batch-norm variables and applies them, with PyTorch's arithmetic."""
    shape = x.shape[-1:]
    scale = layer.param("scale", nn.initializers.ones, shape)
    bias = layer.param("bias", nn.initializers.zeros, shape)
    running_mean = layer.variable("batch_stats", "mean", jnp.zeros, shape)
    running_var = layer.variable("batch_stats", "var", jnp.ones, shape)
    wide = x.astype(jnp.float32)
    mean, var = running_mean.value, running_var.value
    if train and not layer.is_initializing():
        weights, axis_name = _batch.get()
        weights = jnp.ones(len(x)) if weights is None else weights.astype(jnp.float32)
        counted = wide * weights[:, None, None, None]
        sums = [power.sum((0, 1, 2)) for power in (counted, counted * wide)]
        count = weights.sum() * x.shape[1] * x.shape[2]
        if axis_name is not None:
            sums, count = jax.lax.psum((sums, count), axis_name)
        mean = sums[0] / count
        var = jnp.maximum(sums[1] / count - mean * mean, 0)
        unbiased = var * count / jnp.maximum(count - 1, 1)
        running_mean.value += (1 - NORM_MOMENTUM) * (mean - running_mean.value)
        running_var.value += (1 - NORM_MOMENTUM) * (unbiased - running_var.value)
    return ((wide - mean) * (scale * jax.lax.rsqrt(var + NORM_EPSILON)) + bias).astype(x.dtype)
