"""What follows a convolution, gathered so that one kernel can do it all."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Epilogue:
    """relu(y × scale + bias + shortcut), where each part is optional. Scale and bias are [F]."""

    scale: jax.Array | None = None
    bias: jax.Array | None = None
    shortcut: jax.Array | None = None
    relu: bool = dataclasses.field(default=False, metadata={"static": True})

    def __call__(self, y: jax.Array) -> jax.Array:
        """Applies it, in the type of `y`."""
        if self.scale is not None:
            y *= self.scale.astype(y.dtype)
        for term in (self.bias, self.shortcut):
            if term is not None:
                y += term.astype(y.dtype)
        return jax.nn.relu(y) if self.relu else y


# Batch norm's own part. It maps the weighted [Σx, Σx²], the epilogue and the images' weights to
# the epilogue that also normalises, and the statistics.
Fit = Callable[[Any, Epilogue, jax.Array], tuple[Epilogue, Any]]
