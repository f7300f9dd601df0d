"""Two-dimensional convolution with PyTorch's padding, arranged to suit the hardware."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from doob_jax.models import cpu
from doob_jax.models.epilogue import Epilogue

TILE_CHANNELS = 64  # an accelerator's matrix units are partly idle on fewer output channels
CHANNEL_MULTIPLE = 8  # and its fast kernels load input channels in runs of this many


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    epilogue: Epilogue = Epilogue(),  # noqa: B008 (it is immutable)
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> jax.Array:
    """Correlates `x` [B, H, W, C] with an odd, square `kernel` [K, K, C / groups, F].

    Output pixel i is centred on input pixel `stride * i`, and the border is padded with zeros.
    The result has the type of `x`.
    """
    kernel = _block_diagonal(kernel, groups)
    size, _, channels, features = kernel.shape
    dilation = dilation if size > 1 else 1
    if cpu.takes(x.dtype) and x.size and (dilation == 1 or (size, stride) == (3, 1)):
        from doob_jax.models.cpu import conv

        return conv.convolve(x, kernel, epilogue, stride, dilation)

    if epilogue.scale is not None:  # what is left is the pattern that cuDNN fuses
        kernel, epilogue = kernel * epilogue.scale, dataclasses.replace(epilogue, scale=None)
    kernel = kernel.astype(x.dtype)
    fold = _fold_for(channels, features, stride) if jax.default_backend() != "cpu" else 1
    if fold > 1:
        return _convolve_folded(x, kernel, epilogue, stride, dilation, fold)
    reach = dilation * (size // 2)
    return epilogue(_conv(x, kernel, (stride, stride), (reach, reach), (dilation, dilation)))


def _convolve_folded(
    x: jax.Array, kernel: jax.Array, epilogue: Epilogue, stride: int, dilation: int, fold: int
) -> jax.Array:
    """Convolves with each run of `fold` output pixels in a row taken as one pixel's channels.

    The reshapes move no data. The wider kernel is mostly zeros, but a narrow layer is bound by
    memory, and runs faster for it.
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


def _block_diagonal(kernel: jax.Array, groups: int) -> jax.Array:
    """Returns the ungrouped kernel that does the same as a grouped one."""
    if groups == 1:
        return kernel
    channels, features = kernel.shape[2:]
    mask = np.kron(np.eye(groups, dtype=bool), np.ones((channels, features // groups), bool))
    return jnp.tile(kernel, (1, 1, groups, 1)) * mask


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
