"""DINOv2 (Oquab et al. 2023), used as a frozen source of features."""

import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util

from doob_jax.errors import UserError
from doob_jax.models.pretrained import read_tensors
from doob_jax.models.transformer import as_kernel, attend, dense, resize_table

PATCH = 14
HEAD_WIDTH = 64
TAPS = 4  # blocks whose outputs are returned, evenly spaced up to the last


class Block(nn.Module):
    """A pre-norm transformer block with layer scale, on float32 [B, tokens, C]."""

    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        linear = functools.partial(dense, dtype=self.dtype)
        y = nn.LayerNorm(name="norm1")(x)
        heads = (
            linear(name, width, y).astype(self.dtype).reshape(*x.shape[:2], -1, HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        y = linear("dense", width, attend(*heads).reshape(x.shape))
        x += self.param("layer_scale1", nn.initializers.ones, (width,)) * y
        y = linear("fc1", 4 * width, nn.LayerNorm(name="norm2")(x))
        y = linear("fc2", width, nn.gelu(y, approximate=False))
        return x + self.param("layer_scale2", nn.initializers.ones, (width,)) * y


class DINOv2(nn.Module):
    """The vision transformer. `grid` is the side of its table of position embeddings."""

    width: int = 384
    depth: int = 12
    grid: int = 37
    dtype: Any = jnp.float32

    CELL: ClassVar = PATCH
    MULTIPLE: ClassVar = PATCH

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """Maps normalised [B, 14h, 14w, 3] images to layer-normed [B, h, w, TAPS × width]."""
        batch, rows, columns = images.shape[0], images.shape[1] // PATCH, images.shape[2] // PATCH
        patches = images.reshape(batch, rows, PATCH, columns, PATCH * 3).swapaxes(2, 3)
        x = nn.Dense(self.width, dtype=self.dtype, name="projection")(
            patches.reshape(batch, rows * columns, -1)
        )
        initial = nn.initializers.normal(0.02)
        positions = self.param("position_embeddings", initial, (1 + self.grid**2, self.width))
        table = positions[1:].reshape(self.grid, self.grid, -1)
        x += resize_table(table, rows, columns).reshape(rows * columns, -1)
        summary = self.param("cls_token", initial, (self.width,)) + positions[0]
        x = jnp.concatenate([jnp.broadcast_to(summary, (batch, 1, self.width)), x], axis=1)
        norm = nn.LayerNorm(dtype=self.dtype, name="layernorm")
        taps = []
        for index in range(self.depth):
            x = Block(self.dtype, name=f"block{index}")(x)
            if (index + 1) % (self.depth // TAPS) == 0:
                taps.append(norm(x[:, 1:]))
        return jnp.concatenate(taps, axis=-1).reshape(batch, rows, columns, -1)


def load_dinov2(name_or_path: str, dtype: Any = jnp.float32) -> tuple[DINOv2, dict]:
    """Returns the module and variables of a checkpoint in Hugging Face's layout."""
    tensors = read_tensors(name_or_path)
    if "embeddings.mask_token" not in tensors or "encoder.layer.0.mlp.fc1.weight" not in tensors:
        raise UserError(f"{name_or_path}: not a DINOv2 small, base or large checkpoint")
    params = {}
    for name, tensor in tensors.items():
        parts = name.split(".")
        block = (f"block{parts[2]}",) if parts[0] == "encoder" else ()
        layer, kind = parts[-2:]
        if kind == "weight" and tensor.ndim > 1:
            params[*block, layer, "kernel"] = as_kernel(tensor, dtype)
        elif kind != "mask_token":
            path = {"weight": (layer, "scale"), "bias": (layer, "bias"), "lambda1": (layer,)}
            params[*block, *path.get(kind, (kind,))] = jnp.asarray(tensor.squeeze(), jnp.float32)
    tree = traverse_util.unflatten_dict(params)
    positions, width = tree["position_embeddings"].shape
    depth = sum(name.startswith("block") for name in tree)
    return DINOv2(width, depth, round((positions - 1) ** 0.5), dtype), {"params": tree}
