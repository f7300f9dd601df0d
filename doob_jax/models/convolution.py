"""Two-dimensional convolution with PyTorch's padding."""

import jax
from jax import lax


def convolve(
    x: jax.Array, kernel: jax.Array, *, stride: int = 1, dilation: int = 1, groups: int = 1
) -> jax.Array:
    """Correlates `x` [B, H, W, C] with an odd, square `kernel` [K, K, C / groups, F].

    Output pixel i is centred on input pixel `stride * i`, and the border is padded with zeros.
    """
    padding = dilation * (kernel.shape[0] // 2)
    return lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        (stride, stride),
        [(padding, padding)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )
