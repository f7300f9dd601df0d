"""Two-dimensional convolution with PyTorch's padding, arranged to suit matrix hardware."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

TILE_CHANNELS = 64  # an accelerator's matrix units are partly idle on fewer output channels
CHANNEL_MULTIPLE = 8  # and its fast kernels load input channels in runs of this many


def convolve(
    x: jax.Array, kernel: jax.Array, *, stride: int = 1, dilation: int = 1, groups: int = 1
) -> jax.Array:
    """Correlates `x` [B, H, W, C] with an odd, square `kernel` [K, K, C / groups, F].

    Output pixel i is centred on input pixel `stride * i`, and the border is padded with zeros.
    """
    kernel = _block_diagonal(kernel, groups).astype(x.dtype)
    fold = _fold_for(*kernel.shape[2:], stride) if jax.default_backend() != "cpu" else 1
    if fold > 1:
        return convolve_folded(x, kernel, stride, dilation, fold)
    reach = dilation * (len(kernel) // 2)
    return _conv(x, kernel, (stride, stride), (reach, reach), (dilation, dilation))


def convolve_folded(
    x: jax.Array, kernel: jax.Array, stride: int, dilation: int, fold: int
) -> jax.Array:
    """Convolves with each run of `fold` output pixels in a row taken as one pixel's channels.

    The reshapes move no data. The wider kernel is mostly zeros, but a narrow layer is bound by
    memory, and runs faster for it.
    """
    batch, height, width, channels = x.shape
    size, span = len(kernel), fold * stride
    reach = dilation * (size // 2)
    blocks = -(-reach // span)  # on each side of the centre
    tap, block, source, target = np.ogrid[:size, -blocks : blocks + 1, :span, :fold]
    reads = block * span + source == target * stride + tap * dilation - reach
    wide = (kernel[:, :, None, None, :, None, :] * reads[..., None, :, None]).sum(1)
    wide = wide.reshape(size, 2 * blocks + 1, span * channels, -1)
    x = jnp.pad(x, ((0, 0), (0, 0), (0, -width % span), (0, 0)))
    x = x.reshape(batch, height, -1, span * channels)
    y = _conv(x, wide, (stride, 1), (reach, blocks), (dilation, 1))
    return y.reshape(*y.shape[:2], -1, kernel.shape[-1])[:, :, : -(-width // stride)]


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
