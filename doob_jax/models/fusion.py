"""The network of `best` and `fast`: a ResNet-18, optional frozen features, and one decoder."""

import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from doob_jax.kernels import upsample
from doob_jax.models.context import rescale
from doob_jax.models.layers import Conv, ConvNorm, Outputs, normalise, unfold
from doob_jax.models.resnet import Block, ResNet

_DEEP = ("dinov2", "stage2", "stage3")  # the other stages join the decoder at their own level
PRIOR_LOGIT = -2.0  # boundaries are rare, so training starts from a low probability


class FusionNet(nn.Module):
    """Maps RGB images [B, H, W, 3] in 0..255, of any size, to boundary logits and (cos θ, sin θ).

    Attributes:
        widths: The decoder's channels at strides 2, 4, 8, ...; their count sets how much of the
            ResNet is kept.
        context_width: Channels that the context is reduced to.
        dropout: Share of the context's channels dropped in training.
        heads: How many boundary outputs there are, 1 or 2. They share the arrows.
        blend: The second one's share of the logits.
        dtype: The type to compute in.
    """

    widths: tuple[int, ...]
    context_width: int = 192
    dropout: float = 0.0
    heads: int = 1
    blend: float = 0.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        images: jax.Array,
        train: bool,
        context: Mapping[str, jax.Array] | None = None,
        blend: jax.Array | None = None,
    ) -> Outputs:
        """`context` is a `ContextEncoder`'s. `blend` [B] gives each image a blend of its own."""
        frozen, size = dict(context or {}), images.shape[1:3]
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
            elif deep := [frozen[key] for key in _DEEP if key in frozen]:
                x = layer(width, 1, relu=False, name="context")(self._mix(deep, train), train)
                x = _resample(x, size, 2 << level)
            if (stage := f"stage{level}") in frozen and stage not in _DEEP:
                fine = frozen[stage].astype(self.dtype)
                x += _resample(
                    layer(width, 1, relu=False, name=stage)(fine, train), size, 2 << level
                )
            x = layer(width, 1, name=f"lateral{level}")(skip, train, x)
            if level == 0:
                x = layer(width, name="fuse0")(x, train)
            else:
                x = Block(width, dtype=self.dtype, name=f"fuse{level}")(x, train)

        # Each stride-2 pixel gives the logits of a 2×2 block, and one arrow.
        x = Conv(2 + 4 * self.heads, use_bias=True, dtype=self.dtype, name="output")(x)
        x = x.astype(jnp.float32)
        blocks = x[..., :4]
        if self.heads == 2:
            share = self.blend if blend is None else blend[:, None, None, None]
            blocks += share * (x[..., 6:] - blocks)
        return Outputs(unfold(blocks, size) + PRIOR_LOGIT, upsample(x[..., 4:6], 2, size))

    def _mix(self, deep: list[jax.Array], train: bool) -> jax.Array:
        """Sums the deep features on the first one's grid, and lets them work on each other."""
        layer = functools.partial(ConvNorm, self.context_width, 1, dtype=self.dtype)
        drop = nn.Dropout(self.dropout, broadcast_dims=(1, 2), deterministic=not train)
        others = None
        for index, each in enumerate(deep[1:], 1):
            part = layer(relu=False, name=f"reduce{index}")(drop(each), train)
            part = rescale(part, deep[0].shape[1:3], "linear")
            others = part if others is None else others + part
        x = layer(name="reduce")(drop(deep[0]), train, others)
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
