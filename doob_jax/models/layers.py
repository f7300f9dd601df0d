"""The layers that every network is built from. Arrays are [B, H, W, C].

Parameters are always float32; a layer's `dtype` is the type it computes in.
"""

import contextlib
import contextvars
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from doob_jax.kernels import Epilogue, batch_norm, convolve, fold_statistics

IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)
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


def halve(x: jax.Array) -> jax.Array:
    """Takes the maximum of each 2×2 block, in a form that converts to ONNX.

    An odd side is padded with zeros, which suits a ReLU's output.
    """
    for axis in (1, 2):
        stop = x.shape[axis]
        x = jnp.pad(x, [(0, int(i == axis)) for i in range(4)])
        x = jnp.maximum(*(jax.lax.slice_in_dim(x, i, i + stop, 2, axis) for i in (0, 1)))
    return x


def unfold(blocks: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Lays out [B, h, w, 4] as 2×2 blocks, in a map [B, H, W] that is cropped to `size`."""
    batch, rows, columns, _ = blocks.shape
    blocks = blocks.reshape(batch, rows, columns, 2, 2).swapaxes(2, 3)
    return blocks.reshape(batch, 2 * rows, 2 * columns)[:, : size[0], : size[1]]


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
        convolution = _convolution(self, x)
        bias = self.param("bias", nn.initializers.zeros, self.features) if self.use_bias else None
        return convolution(Epilogue(bias=bias))


class Norm(nn.Module):
    """Batch norm, then ReLU."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        return _batch_norm(self, lambda epilogue: epilogue(x), x.shape[-1], train, None, True)


class ConvNorm(nn.Module):
    """A convolution and batch norm, then an optional shortcut, then ReLU.

    With `shared`, the input is as if that array were put before each group's channels of `x`.
    """

    features: int
    kernel: int = 3
    stride: int = 1
    dilation: int = 1
    relu: bool = True
    dtype: DTypeLike = jnp.float32
    groups: int = 1

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        train: bool,
        shortcut: jax.Array | None = None,
        shared: jax.Array | None = None,
    ) -> jax.Array:
        return _batch_norm(
            self, _convolution(self, x, shared), self.features, train, shortcut, self.relu
        )


def _convolution(
    layer: Conv | ConvNorm, x: jax.Array, shared: jax.Array | None = None
) -> Callable[[Epilogue], jax.Array]:
    """Declares the layer's kernel. Returns its convolution, still to be given an epilogue."""
    split = 0 if shared is None else shared.shape[-1]
    shape = (layer.kernel, layer.kernel, split + x.shape[-1] // layer.groups, layer.features)
    kernel = layer.param("kernel", nn.initializers.he_normal(), shape)
    apply = functools.partial(convolve, stride=layer.stride, dilation=layer.dilation)

    def convolution(epilogue: Epilogue) -> jax.Array:
        if shared is not None:
            start = Epilogue(epilogue.scale, shortcut=epilogue.shortcut)
            part = apply(shared.astype(layer.dtype), kernel[:, :, :split], start)
            epilogue = dataclasses.replace(epilogue, shortcut=part)
        return apply(x.astype(layer.dtype), kernel[:, :, split:], epilogue, groups=layer.groups)

    return convolution


def _batch_norm(
    layer: nn.Module,
    source: Callable[[Epilogue], jax.Array],
    features: int,
    train: bool,
    shortcut: jax.Array | None,
    relu: bool,
) -> jax.Array:
    """Declares the layer's batch-norm variables, and applies them to what `source` computes."""
    scale = layer.param("scale", nn.initializers.ones, features)
    bias = layer.param("bias", nn.initializers.zeros, features)
    running_mean = layer.variable("batch_stats", "mean", jnp.zeros, features)
    running_var = layer.variable("batch_stats", "var", jnp.ones, features)
    epilogue = Epilogue(scale, bias, shortcut, relu)
    if not train or layer.is_initializing():
        return source(fold_statistics(epilogue, running_mean.value, running_var.value))
    y, (mean, var) = batch_norm(source(Epilogue()), epilogue, *_batch.get())
    running_mean.value += (1 - NORM_MOMENTUM) * (mean - running_mean.value)
    running_var.value += (1 - NORM_MOMENTUM) * (var - running_var.value)
    return y
