"""ResNet-18 and ResNet-50 encoders, laid out as timm's (He et al., 2016)."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from doob_jax.kernels import max_pool
from doob_jax.models.layers import ConvNorm

BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


class Block(nn.Module):
    """A residual block: two 3×3 convolutions, or with `inner` channels a 1-3-1 bottleneck."""

    features: int
    inner: int | None = None
    stride: int = 1
    dilation: int = 1
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        layer = functools.partial(ConvNorm, dilation=self.dilation, dtype=self.dtype)
        shortcut = x
        if self.stride > 1 or x.shape[-1] != self.features:
            shortcut = layer(self.features, 1, self.stride, relu=False, name="shortcut")(x, train)
        if self.inner is None:
            x = layer(self.features, 3, self.stride, name="conv1")(x, train)
            return layer(self.features, 3, name="conv2")(x, train, shortcut)
        x = layer(self.inner, 1, name="conv1")(x, train)
        x = layer(self.inner, 3, self.stride, name="conv2")(x, train)
        return layer(self.features, 1, name="conv3")(x, train, shortcut)


class ResNet(nn.Module):
    """Maps normalised images to [stem, stage 1, ...], at strides 2, 4, 8, 16 and 32.

    Pixel i of a map at stride s is centred on image pixel `s * i`.

    Attributes:
        depth: 18 or 50.
        stages: How many of the four stages to keep.
        dilate_last: Give the last stage kept dilation 2 in place of its stride.
    """

    depth: int = 50
    stages: int = 4
    dilate_last: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> list[jax.Array]:
        x = ConvNorm(64, 7, 2, dtype=self.dtype, name="stem")(x, train)
        maps = [x]
        x = max_pool(x)
        for stage, blocks in enumerate(BLOCKS[self.depth][: self.stages], 1):
            width = 32 << stage
            features, inner = (4 * width, width) if self.depth == 50 else (width, None)
            dilated = self.dilate_last and stage == self.stages
            for index in range(blocks):
                stride = 2 if index == 0 and stage > 1 and not dilated else 1
                name = f"layer{stage}_{index}"
                x = Block(features, inner, stride, 1 + dilated, self.dtype, name=name)(x, train)
            maps.append(x)
        return maps
