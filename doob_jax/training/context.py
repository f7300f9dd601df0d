"""The frozen encoder's features of training crops, and their cache."""

import hashlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from doob_jax.datasets.pipeline import Batch
from doob_jax.models.network import ContextEncoder
from doob_jax.outputs import atomic_path


@jax.jit
def encode(encoder: ContextEncoder, images: jax.Array | np.ndarray) -> jax.Array:
    """Maps [accumulate, B, S, S, 3] images to [accumulate, B, h, w, C] features."""
    return jnp.stack([encoder(micro_batch) for micro_batch in images])


def with_cached_context(
    batches: Iterator[Batch], encoder: ContextEncoder, folder: Path, limit_bytes: float
) -> Generator[Batch]:
    """Adds `context` to each batch, working it out once for each distinct crop.

    It is kept in `folder` as float16. Past `limit_bytes` it is worked out every time, with the
    same result.
    """
    folder = folder / digest((encoder.stride, *jax.tree.leaves(encoder)))
    used = sum(path.stat().st_size for path in folder.glob("*.npy"))
    for batch in batches:
        images, rows = batch["image"], []
        for image in itertools.chain.from_iterable(images):
            path = folder / f"{digest([image])}.npy"
            if path.exists():
                rows.append(np.load(path, mmap_mode="r"))
                continue
            rows.append(np.asarray(encode(encoder, image[None, None]), np.float16)[0, 0])
            if used < limit_bytes:
                used += rows[-1].nbytes
                with atomic_path(path) as partial:
                    np.save(partial, rows[-1])
        yield batch | {"context": np.stack(rows).reshape(images.shape[:2] + rows[0].shape)}


def digest(arrays: Iterable[ArrayLike]) -> str:
    """Returns a name that stands for the arrays' values."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.asarray(array).tobytes())
    return state.hexdigest()[:24]
