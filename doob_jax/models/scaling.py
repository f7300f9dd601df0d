"""Changes of resolution that have no weights. Arrays are [B, H, W, C]."""

import jax
import jax.numpy as jnp
import numpy as np

from doob_jax.models import cpu


def upsample(
    x: jax.Array, factor: int, size: tuple[int, ...], *, centred: bool = False
) -> jax.Array:
    """Enlarges `x` bilinearly, repeating its border, and crops it to `size` (height, width).

    Input pixel i lands on output pixel `factor * i`, which undoes strided convolutions without a
    shift. With `centred` it lands in the middle of its block, which undoes 2×2 pooling.
    """
    offsets = [(i - (factor - 1) / 2 * centred) / factor for i in range(factor)]
    if cpu.takes(x.dtype):
        from doob_jax.models.cpu.resample import resample

        return resample(x, *(offsets[0] + np.arange(length) / factor for length in size))
    for axis, length in zip((1, 2), size, strict=True):
        count = x.shape[axis]
        padded = jnp.pad(x, [(int(i == axis),) * 2 for i in range(4)], mode="edge")
        before, after = (jax.lax.slice_in_dim(padded, i, i + count, axis=axis) for i in (0, 2))
        phases = [x + abs(t) * ((after if t > 0 else before) - x) if t else x for t in offsets]
        x = jax.lax.collapse(jnp.stack(phases, axis + 1), axis, axis + 2)
        x = jax.lax.slice_in_dim(x, 0, length, axis=axis)
    return x


def max_pool(x: jax.Array) -> jax.Array:
    """ResNet's 3×3 maximum at stride 2, of values that are not negative.

    It is written as comparisons because XLA is slow to differentiate a window's maximum.
    """
    if cpu.takes(x.dtype):
        from doob_jax.models.cpu import pool

        return pool.max_pool(x)
    for axis in (1, 2):
        stop = x.shape[axis]
        x = jnp.pad(x, [(int(i == axis),) * 2 for i in range(4)])
        x, *others = (jax.lax.slice_in_dim(x, start, start + stop, 2, axis) for start in range(3))
        for other in others:
            x = jnp.where(x >= other, x, other)
    return x
