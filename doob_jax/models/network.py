"""An architecture's description, and the modules and variables that it stands for."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from doob_jax import orientation
from doob_jax.errors import UserError
from doob_jax.kernels import repeat_edges, uses_cpu_kernels
from doob_jax.models.context import ContextEncoder, Frozen
from doob_jax.models.dinov2 import load_dinov2
from doob_jax.models.doobnet import DOOBNet
from doob_jax.models.forks import check_process
from doob_jax.models.fusion import FusionNet
from doob_jax.models.hiera import load_hiera
from doob_jax.models.layers import Outputs

Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that rebuilds a network and runs it. It is stored in every weights file."""

    name: str = "doobnet"  # or "fusion"
    area: int = 0  # pixels that images are scaled to; 0 keeps their size
    budget: int = 0  # a larger image keeps up to this many pixels, and is seen in tiles of `area`
    mirror: bool = False  # average with the mirror image's result when predicting
    smoothing: float = 0.0  # σ in pixels of a Gaussian over the predicted probabilities

    encoder: str = "resnet50"  # see DOOBNet
    multi_level: bool = True

    widths: tuple[int, ...] = (16, 32, 64, 96, 128)  # see FusionNet
    context: str = ""  # a DINOv2 checkpoint's name or path, or "" for none
    context_stride: float = 11.2  # image pixels to a DINOv2 patch
    context_width: int = 192
    pyramid: str = ""  # a SAM 2 checkpoint's name or path, or "" for none
    pyramid_stride: float = 2.5  # image pixels to a cell of its first stage
    dropout: float = 0.0
    heads: int = 1  # or 2 boundary outputs, which data sets of different kinds can each train
    blend: float = 0.0  # the second one's share of the logits

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Architecture":
        """Returns the one whose fields were stored as JSON."""
        return cls(**{**fields, "widths": tuple(fields["widths"])})

    def build(self, dtype: DTypeLike = jnp.float32) -> nn.Module:
        """Returns the trainable module, which computes in `dtype`."""
        if self.heads not in ((1, 2) if self.name == "fusion" else (1,)):
            raise UserError(f"model.heads is {self.heads}: it is 1, or for fusion 1 or 2")
        if self.name == "doobnet":
            return DOOBNet(self.encoder, self.multi_level, dtype)
        if self.name == "fusion":
            return FusionNet(
                self.widths, self.context_width, self.dropout, self.heads, self.blend, dtype
            )
        raise UserError(f"model.name is {self.name!r}: choose doobnet or fusion")


class Model(NamedTuple):
    """A trained network."""

    architecture: Architecture
    variables: Variables
    threshold: float = 0.5  # of best F on validation data; pictures show what reaches it


class Maps(NamedTuple):
    """What a network finds in a batch: float32 [B, H, W], on the device."""

    boundary: jax.Array  # probability
    orientation: jax.Array  # θ


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """A model that is ready to predict. It is a pytree, so a jitted function can take it."""

    variables: Variables = dataclasses.field(repr=False)
    encoder: ContextEncoder | None = dataclasses.field(repr=False)
    architecture: Architecture = dataclasses.field(metadata={"static": True})
    dtype: DTypeLike = dataclasses.field(metadata={"static": True})

    @classmethod
    def create(cls, model: Model, dtype: DTypeLike = jnp.float32) -> "Network":
        """Puts a model and its frozen encoder on the device, to compute in `dtype`."""
        check_process()
        encoder = load_context(model.architecture, dtype, is_trained=True)
        uses_cpu_kernels(dtype)  # loads them, in case a serialised program is run and none traced
        return cls(jax.device_put(model.variables), encoder, model.architecture, dtype)

    def __call__(self, images: ArrayLike) -> Maps:
        """Returns the maps of RGB images [B, H, W, 3], at the size that they have.

        Integers span 0 to 255. Floats span 0 to 1, or 0 to 255 in an image that goes past 1.5.
        Standardised images, which go below 0, are refused; under `jit` they give NaN.
        """
        check_process()
        batch = images if isinstance(images, jax.Array) else np.asarray(images)
        if batch.ndim != 4 or batch.shape[-1] != 3:
            raise UserError(f"a batch of images is [B, H, W, 3], not {list(batch.shape)}")
        is_known = not isinstance(batch, jax.core.Tracer)
        if is_known and batch.dtype != np.uint8 and not _is_in_range(batch).all():
            raise UserError(
                f"images span 0 to 1 or 0 to 255, but these span {float(batch.min()):g} to "
                f"{float(batch.max()):g}; the network standardises them itself"
            )
        return self._maps(batch)

    @jax.jit
    def _maps(self, images: jax.Array) -> Maps:
        if images.dtype != jnp.uint8:
            is_unit = jnp.issubdtype(images.dtype, jnp.floating) & (images.max((1, 2, 3)) <= 1.5)
            scale = jnp.where(_is_in_range(images), jnp.where(is_unit, 255.0, 1.0), jnp.nan)
            images = images.astype(jnp.float32) * scale[:, None, None, None]
        boundary, predicted = self.forward(images)
        return Maps(boundary, orientation.as_angles(predicted))

    @jax.jit
    def compiled(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """As `forward`, jitted."""
        return self.forward(images)

    def forward(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Maps RGB [B, H, W, 3] in 0..255 to probabilities [B, H, W] and `Outputs.orientation`."""
        boundary, predicted = self._one_way(images)
        if not self.architecture.mirror:
            return boundary, predicted
        mirrored, mirrored_predicted = self._one_way(jnp.flip(images, 2))
        restored = orientation.flip_arrows(jnp.flip(orientation.as_arrows(mirrored_predicted), 2))
        arrows = orientation.as_arrows(predicted)
        return (boundary + jnp.flip(mirrored, 2)) / 2, (arrows + restored) / 2

    def _one_way(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        context = [self.encoder(images)] if self.encoder else []
        module = self.architecture.build(self.dtype)
        logits, predicted = cast(Outputs, module.apply(self.variables, images, False, *context))
        return _smooth(nn.sigmoid(logits), self.architecture.smoothing), predicted


def _is_in_range(images: Any) -> Any:
    """Returns [B]: whether each image has a scale that is known. Resizing may overshoot it."""
    low, high = images.min((1, 2, 3)), images.max((1, 2, 3))
    return (low >= -0.25 * high - 1e-3) & (high < 320)


def _smooth(maps: jax.Array, sigma: float) -> jax.Array:
    """Blurs [B, H, W] maps, so that a boundary whose exact place is in doubt is not marked down."""
    if not sigma:
        return maps
    reach = math.ceil(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2, dtype=np.float32)
    for axis in (1, 2):
        padded = repeat_edges(maps, axis, reach)
        maps = functools.reduce(
            jnp.add,
            (
                tap * jax.lax.slice_in_dim(padded, start, start + maps.shape[axis], axis=axis)
                for start, tap in enumerate(taps / taps.sum())
            ),
        )
    return maps


def load_context(
    architecture: Architecture, dtype: DTypeLike, *, is_trained: bool = False
) -> ContextEncoder | None:
    """Returns the frozen encoders that an architecture needs, downloading them once.

    A model that `is_trained` gets the features that it was trained on, whatever they lack.
    """
    parts = {}
    if architecture.context:
        module, variables = load_dinov2(architecture.context, dtype)
        if "register_tokens" in variables["params"] and not is_trained:
            raise UserError(f"{architecture.context}: has registers; choose a DINOv2 without them")
        parts["context"] = Frozen(variables, module, architecture.context_stride)
    if architecture.pyramid:
        hiera, variables = load_hiera(architecture.pyramid, dtype)
        parts["pyramid"] = Frozen(variables, hiera, architecture.pyramid_stride)
    return ContextEncoder(**parts) if parts else None


def initialise(module: nn.Module, encoder: ContextEncoder | None, seed: int) -> Variables:
    """Returns `fresh_variables` for an image network, which `encoder` gives its context."""
    images = jax.ShapeDtypeStruct((1, 32, 32, 3), jnp.uint8)
    context = [jax.eval_shape(ContextEncoder.__call__, encoder, images)] if encoder else []
    return fresh_variables(module, seed, images, *context)


def fresh_variables(module: nn.Module, seed: int, images: Any, *context: Any) -> Variables:
    """Returns NumPy arrays for inputs of these shapes: He-normal kernels, and identity norms.

    `module.init` would compile a random generator for every layer, which takes far longer.
    """

    def init(images: jax.Array, *context: Any) -> Any:
        return module.init(jax.random.key(0), images, False, *context)

    def fill(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.Array) -> np.ndarray:
        if path[-1].key != "kernel":
            return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)
        fan_in = math.prod(leaf.shape[:-1])
        return rng.standard_normal(leaf.shape, np.float32) * math.sqrt(2 / fan_in)

    rng = np.random.default_rng(seed)
    return jax.tree.map_with_path(fill, jax.eval_shape(init, images, *context))
