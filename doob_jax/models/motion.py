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
_FAINT = 0.02  # a probability under which the image model's side is worth little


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
        prior, normals = maps[..., :1].clip(_SURE, 1 - _SURE), maps[..., 1:]
        seen = levels * jax.lax.rsqrt(64 * abs(levels) + 64)
        x = jnp.concatenate([seen, 2 * prior, 2 * normals * jax.lax.rsqrt(prior)], -1)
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
        x = gate * Conv(7, use_bias=True, name="output")(x)
        # The image model's side counts even where it finds little. A gain under -1 turns it round.
        gain, added = jnp.split(upsample(x[..., 4:], 2, size), [1], -1)
        arrows = jnp.stack(orientation.tangent_of(*jnp.moveaxis(normals, -1, 0)), -1)
        return Outputs(
            jnp.log(prior / (1 - prior))[..., 0] + unfold(x[..., :4], size),
            (1 + gain) * arrows / (prior + _FAINT) + added,
        )
