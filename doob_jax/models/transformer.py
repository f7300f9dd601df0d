"""What the frozen vision transformers share."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

# A CPU multiplies bfloat16 twice as fast as float32, but only if the result is float32.
_einsum = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
_dot = functools.partial(jax.lax.dot_general, preferred_element_type=jnp.float32)


def cubic_weights(source: int, target: int) -> np.ndarray:
    """Returns the [target, source] matrix of PyTorch's bicubic resize.

    Its kernel has a = −0.75 and repeats the border; `jax.image.resize` does neither.
    """
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    values = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    weights = np.zeros((target, source), np.float32)
    np.add.at(weights, (np.arange(target)[:, None], taps.clip(0, source - 1).astype(int)), values)
    return weights


def resize_table(table: jax.Array, rows: int, columns: int) -> jax.Array:
    """Returns position embeddings [h, w, C] resized as they were in pre-training."""
    down, across = cubic_weights(table.shape[0], rows), cubic_weights(table.shape[1], columns)
    return jnp.einsum("hy,wx,yxc->hwc", down, across, table)


def dense(name: str, features: int, x: jax.Array, dtype: Any, bias: bool = True) -> jax.Array:
    """Applies a new linear layer that multiplies in `dtype`, and gives float32."""
    return nn.Dense(features, bias, dtype=dtype, dot_general=_dot, name=name)(x)


def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """Softmax attention over [B, tokens, heads, C]."""
    if query.dtype == jnp.bfloat16 and jax.default_backend() == "gpu":
        return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")

    def one_head(head: tuple[jax.Array, ...]) -> jax.Array:  # its scores stay in the CPU's cache
        q, k, v = head
        scores = _einsum("bqc,bkc->bqk", q * q.shape[-1] ** -0.5, k)
        scores = jnp.exp(scores - scores.max(-1, keepdims=True))
        return _einsum("bqk,bkc->bqc", scores.astype(v.dtype), v) / scores.sum(-1, keepdims=True)

    heads = tuple(jnp.moveaxis(x, 2, 0) for x in (query, key, value))
    return jnp.moveaxis(jax.lax.map(one_head, heads), 0, 2)


def as_kernel(weight: np.ndarray, dtype: Any) -> jax.Array:
    """Takes PyTorch's [out, in, ...] to a linear layer's [... × in, out]."""
    return jnp.asarray(np.moveaxis(weight, 1, -1).reshape(len(weight), -1).T, dtype)
