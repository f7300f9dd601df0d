"""The VGG16 encoder, without batch norm (Simonyan and Zisserman, 2015)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from doob_jax.models.layers import Conv, halve

STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # (channels, convolutions)


class VGG16(nn.Module):
    """Maps normalised images to the ends of the five stages, at strides 1, 2, 4, 8 and 16.

    A pixel of a map at stride s is centred on its s×s block. Odd sizes round up.
    """

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        maps: list[jax.Array] = []
        position = 0  # in timm's list of layers, which also counts ReLUs and pools
        for features, convolutions in STAGES:
            if maps:
                x = halve(x)
                position += 1
            for _ in range(convolutions):
                name = f"features_{position}"
                x = nn.relu(Conv(features, use_bias=True, dtype=self.dtype, name=name)(x))
                position += 2
            maps.append(x)
        return maps
