"""An architecture's description, and the modules and variables that it stands for."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from doob_jax import orientation
from doob_jax.errors import UserError
from doob_jax.kernels import uses_cpu_kernels
from doob_jax.models.dinov2 import PATCH, load_dinov2
from doob_jax.models.doobnet import DOOBNet
from doob_jax.models.fusion import FusionNet
from doob_jax.models.layers import Outputs, normalise

Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that rebuilds a network and runs it. It is stored in every weights file."""

    name: str = "doobnet"  # or "fusion"
    area: int = 0  # pixels that images are scaled to; 0 keeps their size
    mirror: bool = False  # average with the mirror image's result when predicting
    smoothing: float = 0.0  # σ in pixels of a Gaussian over the predicted probabilities

    encoder: str = "resnet50"  # see DOOBNet
    multi_level: bool = True

    widths: tuple[int, ...] = (16, 32, 64, 96, 128)  # see FusionNet
    context: str = ""  # a DINOv2 checkpoint's name or path, or "" for none
    context_stride: float = 11.2  # image pixels to a DINOv2 patch
    context_width: int = 192
    dropout: float = 0.0

    def build(self, dtype: DTypeLike = jnp.float32) -> nn.Module:
        """Returns the trainable module, which computes in `dtype`."""
        if self.name == "doobnet":
            return DOOBNet(self.encoder, self.multi_level, dtype)
        if self.name == "fusion":
            return FusionNet(self.widths, self.context_width, self.dropout, dtype)
        raise UserError(f"model.name is {self.name!r}: choose doobnet or fusion")


class Model(NamedTuple):
    """A trained network."""

    architecture: Architecture
    variables: Variables
    threshold: float = 0.5  # of best F on validation data; pictures show what reaches it


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ContextEncoder:
    """A frozen DINOv2. It is a pytree, so pass it to jitted functions as an argument."""

    variables: Variables
    module: nn.Module = dataclasses.field(metadata={"static": True})
    stride: float = dataclasses.field(metadata={"static": True})

    def __call__(self, images: jax.Array) -> jax.Array:
        """Maps RGB [B, H, W, 3] in 0..255 to features [B, H / stride, W / stride, C]."""
        size = [PATCH * max(1, round(side / self.stride)) for side in images.shape[1:3]]
        resized = jax.image.resize(normalise(images), (len(images), *size, 3), "cubic")
        return self.module.apply(self.variables, resized)  # type: ignore[return-value]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Network:
    """A model that is ready to predict. It is a pytree too."""

    variables: Variables
    encoder: ContextEncoder | None
    architecture: Architecture = dataclasses.field(metadata={"static": True})
    dtype: DTypeLike = dataclasses.field(metadata={"static": True})

    @classmethod
    def create(cls, model: Model, dtype: DTypeLike = jnp.float32) -> "Network":
        """Puts a model and its frozen encoder on the device, to compute in `dtype`."""
        encoder = load_context(model.architecture, dtype)
        uses_cpu_kernels(dtype)  # loads them, in case a serialised program is run and none traced
        return cls(jax.device_put(model.variables), encoder, model.architecture, dtype)

    @jax.jit
    def __call__(self, images: ArrayLike) -> tuple[jax.Array, jax.Array]:
        """Maps RGB [B, H, W, 3] in 0..255 to probabilities [B, H, W] and `Outputs.orientation`."""
        images = jnp.asarray(images)
        if self.architecture.mirror:
            images = jnp.concatenate([images, images[:, :, ::-1]])
        context = [self.encoder(images)] if self.encoder else []
        module = self.architecture.build(self.dtype)
        logits, predicted = cast(Outputs, module.apply(self.variables, images, False, *context))
        boundary = _smooth(nn.sigmoid(logits), self.architecture.smoothing)
        if not self.architecture.mirror:
            return boundary, predicted
        plain, mirrored = jnp.split(boundary, 2)
        arrows, mirrored_arrows = jnp.split(orientation.as_arrows(predicted), 2)
        restored = orientation.flip_arrows(mirrored_arrows[:, :, ::-1])
        return (plain + mirrored[:, :, ::-1]) / 2, (arrows + restored) / 2


def _smooth(maps: jax.Array, sigma: float) -> jax.Array:
    """Blurs [B, H, W] maps, so that a boundary whose exact place is in doubt is not marked down."""
    if not sigma:
        return maps
    reach = math.ceil(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2, dtype=np.float32)
    for axis in (1, 2):
        padded = jnp.pad(maps, [(reach * (i == axis),) * 2 for i in range(3)], mode="edge")
        maps = functools.reduce(
            jnp.add,
            (
                tap * jax.lax.slice_in_dim(padded, start, start + maps.shape[axis], axis=axis)
                for start, tap in enumerate(taps / taps.sum())
            ),
        )
    return maps


def load_context(architecture: Architecture, dtype: DTypeLike) -> ContextEncoder | None:
    """Returns the frozen encoder that an architecture needs, downloading it once."""
    if not architecture.context:
        return None
    module, variables = load_dinov2(architecture.context, dtype)
    return ContextEncoder(variables, module, architecture.context_stride)


def initialise(module: nn.Module, encoder: ContextEncoder | None, seed: int) -> Variables:
    """Returns fresh variables for `module`, as NumPy arrays: He-normal kernels, identity norms.

    `module.init` would compile a random generator for every layer, which takes far longer.
    """

    def init(encoder: ContextEncoder | None) -> Any:
        images = jnp.zeros((1, 32, 32, 3), jnp.uint8)
        context = [encoder(images)] if encoder else []
        return module.init(jax.random.key(0), images, False, *context)

    def fill(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.Array) -> np.ndarray:
        if path[-1].key != "kernel":
            return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)
        fan_in = math.prod(leaf.shape[:-1])
        return rng.standard_normal(leaf.shape, np.float32) * math.sqrt(2 / fan_in)

    rng = np.random.default_rng(seed)
    return jax.tree.map_with_path(fill, jax.eval_shape(init, encoder))
