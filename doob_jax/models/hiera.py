"""The Hiera image encoder of SAM 2 (Ryali et al. 2023, Ravi et al. 2024), frozen."""

import functools
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util

from doob_jax.errors import UserError
from doob_jax.models.layers import halve
from doob_jax.models.pretrained import read_tensors
from doob_jax.models.transformer import as_kernel, attend, dense, resize_table

_PREFIX = "vision_encoder.backbone."


class Layout(NamedTuple):
    """What a checkpoint's tensors do not tell. Width and heads double at each stage."""

    depths: tuple[int, ...]  # blocks in each stage
    heads: int  # in the first stage
    unwindowed: tuple[int, ...]  # the blocks that attend over the whole image
    windows: tuple[int, ...] = (8, 4, 14, 7)  # each stage's, in cells


LAYOUTS = (
    Layout((1, 2, 7, 2), 1, (5, 7, 9)),  # tiny
    Layout((1, 2, 11, 2), 1, (7, 10, 13)),  # small
    Layout((2, 3, 16, 3), 2, (12, 16, 20)),  # base-plus
    Layout((2, 6, 36, 4), 2, (23, 33, 43), (8, 4, 16, 8)),  # large
)


class Block(nn.Module):
    """A pre-norm block on float32 [B, H, W, C]. One that widens also halves H and W."""

    width: int
    heads: int
    window: int  # in the input's cells; 0 for the whole map
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        linear = functools.partial(dense, dtype=self.dtype)
        y, halves = nn.LayerNorm(name="layer_norm1")(x), x.shape[-1] != self.width
        if halves:
            x = halve(linear("shortcut", self.width, y))
        y = self._attend(linear("qkv", 3 * self.width, y, bias=False), halves)
        x += linear("proj", self.width, y[:, : x.shape[1], : x.shape[2]])
        y = linear("proj_in", 4 * self.width, nn.LayerNorm(name="layer_norm2")(x))
        return x + linear("proj_out", self.width, nn.gelu(y, approximate=False))

    def _attend(self, qkv: jax.Array, halves: bool) -> jax.Array:
        """The reference attends to its padding too, whose keys and values are the bias alone."""
        batch, height, width, _ = qkv.shape
        tall, wide = (self.window,) * 2 if self.window else (height, width)
        qkv = jnp.pad(qkv, ((0, 0), (0, -height % tall), (0, -width % wide), (0, 0)))
        qkv += self.param("qkv_bias", nn.initializers.zeros, (3 * self.width,))
        rows, columns = qkv.shape[1] // tall, qkv.shape[2] // wide
        query, key, value = jnp.split(qkv.astype(self.dtype), 3, axis=-1)
        query = halve(query) if halves else query

        def windows(x: jax.Array) -> jax.Array:
            x = x.reshape(batch, rows, x.shape[1] // rows, columns, -1).swapaxes(2, 3)
            return x.reshape(batch * rows * columns, -1, self.heads, self.width // self.heads)

        mixed = attend(*map(windows, (query, key, value)))
        mixed = mixed.reshape(batch, rows, columns, query.shape[1] // rows, -1)
        return mixed.swapaxes(2, 3).reshape(query.shape)


class Hiera(nn.Module):
    """A transformer in four stages. `grid` is the side of its table of position embeddings."""

    layout: Layout = LAYOUTS[0]
    width: int = 96
    grid: int = 7
    dtype: Any = jnp.float32

    CELL: ClassVar = 4
    MULTIPLE: ClassVar = 32

    @nn.compact
    def __call__(self, images: jax.Array) -> list[jax.Array]:
        """Maps normalised [B, 32h, 32w, 3] images to standardised maps at strides 4 to 32."""
        x = nn.Conv(self.width, (7, 7), 4, 3, name="projection")(images)
        depths, heads, unwindowed, windows = self.layout
        rows, columns, side = x.shape[1], x.shape[2], windows[0]
        initial = nn.initializers.normal(0.02)
        table = self.param("pos_embed", initial, (self.grid, self.grid, self.width))
        tile = self.param("pos_embed_window", initial, (side, side, self.width))
        x += resize_table(table, rows, columns) + jnp.tile(tile, (rows // side, columns // side, 1))
        maps = []
        for stage, depth in enumerate(depths):
            for place in range(depth):
                index = sum(depths[:stage]) + place
                # A stage's first block still works on the map of the stage before.
                window = 0 if index in unwindowed else windows[max(stage - (place == 0), 0)]
                shape = self.width << stage, heads << stage, window
                x = Block(*shape, self.dtype, name=f"block{index}")(x)
            maps.append(nn.standardize(x, epsilon=1e-6).astype(self.dtype))
        return maps


def load_hiera(name_or_path: str, dtype: Any = jnp.float32) -> tuple[Hiera, dict]:
    """Returns the encoder of a SAM 2 checkpoint in Hugging Face's layout, and its variables."""
    params: dict[tuple[str, ...], jax.Array] = {}
    for name, tensor in read_tensors(name_or_path).items():
        if not name.startswith(_PREFIX):
            continue
        match name.removeprefix(_PREFIX).split("."):
            case [table]:
                params[table,] = jnp.asarray(tensor[0].transpose(1, 2, 0))
            case ["patch_embed", layer, "weight"]:
                params[layer, "kernel"] = jnp.asarray(tensor.transpose(2, 3, 1, 0))
            case ["patch_embed", layer, "bias"]:
                params[layer, "bias"] = jnp.asarray(tensor)
            case ["blocks", index, "attn", "qkv", "bias"]:
                params[f"block{index}", "qkv_bias"] = jnp.asarray(tensor)
            case ["blocks", index, *within, layer, kind]:
                path = f"block{index}", "shortcut" if layer == "proj" and not within else layer
                if tensor.ndim > 1:
                    params[*path, "kernel"] = as_kernel(tensor, dtype)
                else:
                    params[*path, "scale" if kind == "weight" else kind] = jnp.asarray(tensor)
    tree = traverse_util.unflatten_dict(params)
    depth = sum(name.startswith("block") for name in tree)
    for layout in LAYOUTS:
        if sum(layout.depths) == depth:
            grid, _, width = tree["pos_embed"].shape
            return Hiera(layout, width, grid, dtype), {"params": tree}
    raise UserError(f"{name_or_path}: not a SAM 2 checkpoint in the layout of transformers")
