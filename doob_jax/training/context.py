"""The frozen encoders' features of training crops, and their cache."""

import hashlib
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jax.typing import ArrayLike
from numba.core.codegen import get_host_cpu_features

from doob_jax.datasets.pipeline import Batch
from doob_jax.models.context import ContextEncoder
from doob_jax.outputs import write_bytes

_STEP = ":step"


@jax.jit
def encode(encoder: ContextEncoder, images: jax.Array | np.ndarray) -> dict[str, jax.Array]:
    """Maps [accumulate, B, S, S, 3] images to features, each [accumulate, B, h, w, C]."""
    return jax.tree.map(lambda *each: jnp.stack(each), *map(encoder, images))


@jax.jit
def _rounded(encoder: ContextEncoder, image: np.ndarray) -> dict[str, jax.Array]:
    """Returns one crop's features in int8, and each channel's step."""
    stored: dict[str, jax.Array] = {}
    for name, values in encoder(image[None]).items():
        step = abs(values[0]).max((0, 1)).astype(jnp.float32).clip(1e-6) / 127
        stored |= {name: jnp.rint(values[0] / step).astype(jnp.int8), name + _STEP: step}
    return stored


def hastened(encoder: ContextEncoder) -> ContextEncoder:
    """Returns it in bfloat16 where the CPU has that: much faster, and about as exact as 8 bits."""
    has_it = jax.default_backend() == "cpu" and "+avx512bf16" in get_host_cpu_features()
    return encoder.astype(jnp.bfloat16) if has_it else encoder


def with_cached_context(
    batches: Iterator[Batch], encoder: ContextEncoder, folder: Path, limit_bytes: float
) -> Generator[dict[str, Any]]:
    """Adds `context` to each batch, working it out once for each distinct crop.

    It is kept in `folder`, in 8 bits. Past `limit_bytes` it is worked out every time, with the
    same result.
    """
    encoder = hastened(encoder)
    folder = folder / digest((*encoder.strides, *jax.tree.leaves(encoder)))
    used = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    for batch in batches:
        images, features = batch["image"], {}
        for place in np.ndindex(images.shape[:2]):
            path = folder / f"{digest([images[place]])}.safetensors"
            if path.exists():
                stored = safetensors.numpy.load_file(path)
            else:
                stored = jax.device_get(_rounded(encoder, images[place]))
                if used < limit_bytes:
                    write_bytes(path, content := safetensors.numpy.save(stored))
                    used += len(content)
            for name in (name for name in stored if not name.endswith(_STEP)):
                if name not in features:
                    features[name] = np.empty(images.shape[:2] + stored[name].shape, np.float32)
                np.multiply(stored[name], stored[name + _STEP], out=features[name][place])
        yield {**batch, "context": features}


def digest(arrays: Iterable[ArrayLike]) -> str:
    """Returns a name that stands for the arrays' values."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.asarray(array).tobytes())
    return state.hexdigest()[:24]
