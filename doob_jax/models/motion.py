"""The network that corrects an image model's maps by what motion shows."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from doob_jax import orientation
from doob_jax.kernels import max_pool, upsample
from doob_jax.models.layers import Conv, ConvNorm, Outputs, unfold
from doob_jax.models.resnet import Block

# The channels of its evidence, in order.
COLOURS, ERRORS, SHEARS, DRIFTS = 3, 12, 4, 2
CHANNELS = COLOURS + ERRORS + SHEARS + DRIFTS
_OPEN = 6.0  # levels of shear at which the gate is three quarters open
_SURE = 1e-4


class MotionNet(nn.Module):
    """A small U-Net. Where all that is near moves as one, it leaves the maps as they are.

    Attributes:
        widths: Its channels at strides 2, 4, 8, ...
    """

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, evidence: jax.Array, train: bool, maps: jax.Array) -> Outputs:
        """Takes uint8 [B, H, W, CHANNELS], and [B, H, W, 3]: probability p, and p × the normal."""
        size, maps = evidence.shape[1:3], maps.astype(jnp.float32)
        is_signed = jnp.arange(CHANNELS) >= COLOURS + ERRORS
        levels = evidence.astype(jnp.float32) - 128 * is_signed
        x = jnp.concatenate([levels * jax.lax.rsqrt(64 * abs(levels) + 64), 2 * maps], -1)
        skips = []
        for level, width in enumerate(self.widths):
            x = ConvNorm(width, 3, 2, name=f"down{level}")(x, train)
            skips.append(x := Block(width, name=f"block{level}")(x, train) if level else x)
        for level, skip in reversed(list(enumerate(skips[:-1]))):
            layer = functools.partial(ConvNorm, skip.shape[-1])
            x = upsample(layer(1, relu=False, name=f"narrow{level}")(x, train), 2, skip.shape[1:3])
            x = layer(name=f"fuse{level}")(layer(1, name=f"lateral{level}")(skip, train, x), train)

        shear = abs(levels[:, ::4, ::4, -SHEARS - DRIFTS : -DRIFTS]).sum(-1, keepdims=True)
        gate = upsample(jnp.tanh(max_pool(max_pool(shear)) / _OPEN), 8, x.shape[1:3])
        x = gate * Conv(6, use_bias=True, name="output")(x)
        prior = maps[..., 0].clip(_SURE, 1 - _SURE)
        arrows = jnp.stack(orientation.tangent_of(maps[..., 1], maps[..., 2]), -1)
        return Outputs(
            jnp.log(prior / (1 - prior)) + unfold(x[..., :4], size),
            arrows + upsample(x[..., 4:], 2, size),
        )
