"""The frozen encoders of a model, as one source of features."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from doob_jax.models.layers import normalise


def rescale(x: jax.Array, size: tuple[int, ...], method: str) -> jax.Array:
    """Resizes [B, h, w, C] as `jax.image.resize` does, in the form that also converts to ONNX."""
    scale = jnp.asarray(np.divide(size, x.shape[1:3], dtype=np.float32))
    shape = (x.shape[0], *size, x.shape[3])
    return jax.image.scale_and_translate(x, shape, (1, 2), scale, jnp.zeros(2), method).astype(
        x.dtype
    )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Frozen:
    """An encoder that sees images resized, so that its finest cells span `stride` of their pixels.

    Its module states a cell's side in `CELL`, and what the input's sides divide by in `MULTIPLE`.
    """

    variables: dict[str, Any]
    module: Any = dataclasses.field(metadata={"static": True})
    stride: float = dataclasses.field(metadata={"static": True})

    def __call__(self, images: jax.Array) -> Any:
        unit = self.module.MULTIPLE
        span = self.stride * (unit // self.module.CELL)
        size = tuple(unit * max(1, round(side / span)) for side in images.shape[1:3])
        return self.module.apply(self.variables, rescale(images, size, "cubic"))

    def astype(self, dtype: DTypeLike) -> "Frozen":
        """Returns a copy whose linear layers multiply in `dtype`."""

        def cast(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.Array) -> jax.Array:
            return leaf.astype(dtype) if path[-1].key == "kernel" and leaf.ndim == 2 else leaf

        variables = jax.tree.map_with_path(cast, self.variables)
        return Frozen(variables, self.module.clone(dtype=dtype), self.stride)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class ContextEncoder:
    """DINOv2, Hiera, or both. It is a pytree, so pass it to jitted functions as an argument."""

    context: Frozen | None = None
    pyramid: Frozen | None = None

    @property
    def strides(self) -> list[float]:
        return [each.stride for each in (self.context, self.pyramid) if each]

    def astype(self, dtype: DTypeLike) -> "ContextEncoder":
        """As `Frozen.astype`."""
        return ContextEncoder(
            *(each and each.astype(dtype) for each in (self.context, self.pyramid))
        )

    def __call__(self, images: ArrayLike) -> dict[str, jax.Array]:
        """Maps RGB [B, H, W, 3] in 0..255 to "dinov2" and "stage0" to "stage3".

        Each is [B, h, w, C], on a regular grid that covers the images.
        """
        standard = normalise(images)
        stages = self.pyramid(standard) if self.pyramid else []
        features = {f"stage{index}": each for index, each in enumerate(stages)}
        return features | ({"dinov2": self.context(standard)} if self.context else {})
