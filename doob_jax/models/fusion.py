"""The network of `best` and `fast`: a ResNet-18 pyramid, optional DINOv2 context, one decoder."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from doob_jax.kernels import upsample
from doob_jax.models.layers import Conv, ConvNorm, Outputs, normalise
from doob_jax.models.resnet import Block, ResNet

PRIOR_LOGIT = -2.0  # boundaries are rare, so training starts from a low probability


class FusionNet(nn.Module):
    """Maps RGB images [B, H, W, 3] in 0..255, of any size, to boundary logits and (cos θ, sin θ).

    Attributes:
        widths: The decoder's channels at strides 2, 4, 8, ...; their count sets how much of the
            ResNet is kept.
        context_width: Channels that the context is reduced to.
        dropout: Share of the context's channels dropped in training.
        dtype: The type to compute in.
    """

    widths: tuple[int, ...]
    context_width: int = 192
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool, context: jax.Array | None = None) -> Outputs:
        """`context` is [B, h, w, C]: features on any regular grid that covers the images."""
        images = normalise(images).astype(self.dtype)
        layer = functools.partial(ConvNorm, dtype=self.dtype)
        encoder = ResNet(18, len(self.widths) - 1, dtype=self.dtype, name="encoder")
        maps = encoder(images, train)

        x: Any = None  # the decoder's map, from the coarsest level down
        for level, width in reversed(list(enumerate(self.widths))):
            skip = maps[level]
            if x is not None:  # a 1×1 commutes with enlarging, and is cheaper before it
                x = layer(width, 1, relu=False, name=f"narrow{level}")(x, train)
                x = upsample(x, 2, skip.shape[1:3])
            elif context is not None:
                x = layer(width, 1, relu=False, name="context")(self._mix(context, train), train)
                x = _resample(x, images.shape[1:3], 2 << level)
            x = layer(width, 1, name=f"lateral{level}")(skip, train, x)
            if level == 0:
                x = layer(width, name="fuse0")(x, train)
            else:
                x = Block(width, dtype=self.dtype, name=f"fuse{level}")(x, train)

        # Each stride-2 pixel gives the logits of a 2×2 block, and one arrow.
        x = Conv(6, use_bias=True, dtype=self.dtype, name="output")(x).astype(jnp.float32)
        batch, rows, columns, _ = x.shape
        blocks = x[..., :4].reshape(batch, rows, columns, 2, 2).swapaxes(2, 3)
        height, width = images.shape[1:3]
        logits = blocks.reshape(batch, 2 * rows, 2 * columns)[:, :height, :width] + PRIOR_LOGIT
        return Outputs(logits, upsample(x[..., 4:], 2, (height, width)))

    def _mix(self, context: jax.Array, train: bool) -> jax.Array:
        x = nn.Dropout(self.dropout, broadcast_dims=(1, 2), deterministic=not train)(context)
        x = ConvNorm(self.context_width, 1, dtype=self.dtype, name="reduce")(x, train)
        for index in range(2):
            x = Block(self.context_width, dtype=self.dtype, name=f"mix{index}")(x, train)
        return x


def _resample(x: jax.Array, size: tuple[int, ...], stride: int) -> jax.Array:
    """Samples a grid that covers an image of `size` at the image's pixels 0, stride, 2·stride, …"""
    shape = (x.shape[0], *(-(-side // stride) for side in size), x.shape[-1])
    scale = jnp.array(size) / jnp.array(x.shape[1:3]) / stride
    shift = jnp.full(2, 0.5 - 0.5 / stride)
    return jax.image.scale_and_translate(
        x, shape, (1, 2), scale, shift, "linear", antialias=False, precision=None
    ).astype(x.dtype)
