"""DOOBNet (Wang et al., 2018): an encoder, a decoder, and a narrow subnet for each task."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from doob_jax.errors import UserError
from doob_jax.kernels import upsample
from doob_jax.models.layers import Conv, ConvNorm, Norm, Outputs, normalise
from doob_jax.models.resnet import Block, ResNet
from doob_jax.models.vgg import VGG16

RESNET_DEPTHS = {"resnet50": 50, "resnet18": 18}
TASKS = 2  # boundary, then orientation
LOW_LEVEL_WIDTHS = (8, 4, 16)
HEAD_WIDTHS = (8, 8, 8, 8, 4)


class DOOBNet(nn.Module):
    """Maps RGB images [B, H, W, 3] in 0..255, of any size, to boundary logits and raw angles.

    The two tasks' subnets share no weights. They are stored and run as the two groups of
    grouped convolutions, boundary first.

    Attributes:
        encoder: "resnet50", "vgg16" or "resnet18".
        multi_level: Whether mid-level and low-level features join the decoder.
        dtype: The type to compute in.
    """

    encoder: str = "resnet50"
    multi_level: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> Outputs:
        images = normalise(images).astype(self.dtype)
        layer = functools.partial(ConvNorm, dtype=self.dtype)
        enlarge = functools.partial(upsample, factor=4, centred=self.encoder == "vgg16")

        middle, x = _encode(self.encoder, images, train)
        x = layer(256, name="neck1")(x, train)
        x = layer(256, name="neck2")(x, train)
        x = Norm(name="up1")(enlarge(x, size=middle.shape[1:3]), train)
        if self.multi_level:
            x = jnp.concatenate([x, middle], -1)
        x = Block(512, 128, dtype=self.dtype, name="refine1")(x, train)
        x = Block(16, 8, dtype=self.dtype, name="refine2")(x, train)
        x = Norm(name="up2")(enlarge(x, size=images.shape[1:3]), train)

        if self.multi_level:
            low = images
            for index, width in enumerate(LOW_LEVEL_WIDTHS, 1):
                groups = TASKS if index > 1 else 1
                low = layer(TASKS * width, groups=groups, name=f"low{index}")(low, train)
            x = layer(TASKS * HEAD_WIDTHS[0], groups=TASKS, name="head1")(low, train, shared=x)
        else:
            x = layer(TASKS * HEAD_WIDTHS[0], name="head1")(x, train)
        for index, width in enumerate(HEAD_WIDTHS[1:], 2):
            x = layer(TASKS * width, groups=TASKS, name=f"head{index}")(x, train)
        x = Conv(TASKS, 1, use_bias=True, groups=TASKS, name="output")(x)
        return Outputs(logits=x[..., 0], orientation=x[..., 1:])


def _encode(encoder: str, images: jax.Array, train: bool) -> tuple[jax.Array, jax.Array]:
    """Adds the named encoder to the calling module; returns its maps at strides 4 and 16."""
    if encoder == "vgg16":
        maps = VGG16(images.dtype, name="encoder")(images)
        return maps[2], maps[4]
    if encoder not in RESNET_DEPTHS:
        raise UserError(f"Unknown encoder {encoder!r}: choose resnet50, vgg16 or resnet18.")
    resnet = ResNet(RESNET_DEPTHS[encoder], dilate_last=True, dtype=images.dtype, name="encoder")
    maps = resnet(images, train)
    return maps[1], maps[4]
