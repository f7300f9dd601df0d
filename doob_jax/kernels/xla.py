"""The operations in XLA's own terms, for any hardware. `operations` describes each."""

import dataclasses
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from doob_jax.kernels.epilogue import Epilogue, Fit

TILE_CHANNELS = 64  # an accelerator's matrix units are partly idle on fewer output channels
CHANNEL_MULTIPLE = 8  # and its fast kernels load input channels in runs of this many


def convolve(
    x: jax.Array, kernel: jax.Array, epilogue: Epilogue, stride: int, dilation: int
) -> jax.Array:
    """Convolves with an ungrouped kernel."""
    if epilogue.scale is not None:  # what is left is the pattern that cuDNN fuses
        kernel, epilogue = kernel * epilogue.scale, dataclasses.replace(epilogue, scale=None)
    kernel = kernel.astype(x.dtype)
    size, _, channels, features = kernel.shape
    fold = _fold_for(channels, features, stride) if os.environ.get("DOOB_FOLD") == "1" else 1
    if fold > 1:
        return _convolve_folded(x, kernel, epilogue, stride, dilation, fold)
    reach = dilation * (size // 2)
    return epilogue(_conv(x, kernel, (stride, stride), (reach, reach), (dilation, dilation)))


def batch_norm(
    fit: Fit, x: jax.Array, epilogue: Epilogue, weights: jax.Array
) -> tuple[jax.Array, Any]:
    """Applies to `x` the epilogue that `fit` makes for it. Returns that and the statistics."""
    wide = x.astype(jnp.float32)
    counted = wide * weights[:, None, None, None]
    sums = [power.sum((0, 1, 2)) for power in (counted, counted * wide)]
    epilogue, statistics = fit(sums, epilogue, weights)
    return epilogue(wide).astype(x.dtype), statistics


def upsample(x: jax.Array, offsets: list[float], size: tuple[int, ...]) -> jax.Array:
    """Samples each pixel at all of `offsets` along both axes, and crops the result to `size`."""
    for axis, length in zip((1, 2), size, strict=True):
        count = x.shape[axis]
        padded = repeat_edges(x, axis, 1)
        before, after = (lax.slice_in_dim(padded, i, i + count, axis=axis) for i in (0, 2))
        phases = [x + abs(t) * ((after if t > 0 else before) - x) if t else x for t in offsets]
        x = lax.collapse(jnp.stack(phases, axis + 1), axis, axis + 2)
        x = lax.slice_in_dim(x, 0, length, axis=axis)
    return x


def repeat_edges(x: jax.Array, axis: int, count: int) -> jax.Array:
    """Pads one axis as `jnp.pad(..., "edge")` does, which converts to ONNX wrongly."""
    first, last = (lax.slice_in_dim(x, i, i + 1, axis=axis) for i in (0, x.shape[axis] - 1))
    return lax.concatenate([first] * count + [x] + [last] * count, axis)


def max_pool(x: jax.Array) -> jax.Array:
    """Pools by comparisons, because XLA is slow to differentiate a window's maximum."""
    for axis in (1, 2):
        stop = x.shape[axis]
        x = jnp.pad(x, [(int(i == axis),) * 2 for i in range(4)])
        x, *others = (lax.slice_in_dim(x, start, start + stop, 2, axis) for start in range(3))
        for other in others:
            x = jnp.where(x >= other, x, other)
    return x


def _convolve_folded(
    x: jax.Array, kernel: jax.Array, epilogue: Epilogue, stride: int, dilation: int, fold: int
) -> jax.Array:
    """Convolves with each run of `fold` output pixels in a row taken as one pixel's channels.

    The reshapes move no data. The wider kernel is mostly zeros, but a narrow layer is bound by
    memory, and may run faster for it.
    """
    size, _, channels, features = kernel.shape
    span, reach = fold * stride, dilation * (size // 2)
    blocks = -(-reach // span)  # on each side of the centre
    tap, block, source, target = np.ogrid[:size, -blocks : blocks + 1, :span, :fold]
    reads = block * span + source == target * stride + tap * dilation - reach
    wide = (kernel[:, :, None, None, :, None, :] * reads[..., None, :, None]).sum(1)
    wide = wide.reshape(size, 2 * blocks + 1, span * channels, fold * features)
    y = _conv(_fold(x, span), wide, (stride, 1), (reach, blocks), (dilation, 1))
    epilogue = jax.tree.map(
        lambda array: jnp.tile(array, fold) if array.ndim == 1 else _fold(array, fold), epilogue
    )
    return epilogue(y).reshape(*y.shape[:2], -1, features)[:, :, : -(-x.shape[2] // stride)]


def _fold(x: jax.Array, pixels: int) -> jax.Array:
    x = jnp.pad(x, ((0, 0), (0, 0), (0, -x.shape[2] % pixels), (0, 0)))
    return x.reshape(*x.shape[:2], -1, pixels * x.shape[3])


def _fold_for(channels: int, features: int, stride: int) -> int:
    """Returns how many pixels to fold into one, for a layer that is narrow on both sides."""
    fold = 1
    while fold < 8 and channels <= TILE_CHANNELS:
        if fold * features >= TILE_CHANNELS and fold * stride * channels % CHANNEL_MULTIPLE == 0:
            break
        fold *= 2
    return fold


def _conv(
    x: jax.Array,
    kernel: jax.Array,
    strides: tuple[int, int],
    padding: tuple[int, int],
    dilations: tuple[int, int],
) -> jax.Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        strides,
        [(side, side) for side in padding],
        rhs_dilation=dilations,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
