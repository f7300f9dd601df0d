"""What frozen networks add to a batch: DINOv2's features, and a teacher's labels."""

import hashlib
import itertools
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from doob_jax import orientation
from doob_jax.data.files import atomic_path
from doob_jax.data.pipeline import Batch
from doob_jax.models.network import ContextEncoder, Network


@jax.jit
def annotate(
    encoder: ContextEncoder | None, teacher: Network | None, images: jax.Array
) -> dict[str, jax.Array]:
    """Returns the arrays that join or replace a batch's, for [accumulate, B, S, S, 3] images."""

    def micro_batch(images: jax.Array) -> dict[str, jax.Array]:
        arrays = {}
        if encoder:
            arrays["context"] = encoder(images)
        if teacher:
            arrays["boundary"], predicted = teacher(images)
            x, y = jnp.moveaxis(orientation.as_arrows(predicted), -1, 0)
            arrays |= {"theta": orientation.from_tangent(x, y), "length": jnp.hypot(x, y)}
        return arrays

    return jax.tree.map(lambda *parts: jnp.stack(parts), *map(micro_batch, images))


def with_cache(
    batches: Iterator[Batch],
    compute: Callable[[np.ndarray], dict[str, jax.Array]],
    folder: Path,
    limit_bytes: float,
) -> Generator[Batch]:
    """Adds `compute`'s arrays to each batch, working them out once for each distinct crop.

    They are kept in `folder` as float16. Past `limit_bytes` they are worked out every time, with
    the same result.
    """
    used = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    for batch in batches:
        images, rows = batch["image"], []
        for image in itertools.chain.from_iterable(images):
            path = folder / f"{hashlib.sha256(image).hexdigest()}.safetensors"
            if path.exists():
                rows.append(safetensors.numpy.load_file(path))
                continue
            computed = jax.device_get(compute(image[None, None]))
            rows.append({name: array[0, 0].astype(np.float16) for name, array in computed.items()})
            if used < limit_bytes:
                with atomic_path(path) as partial:
                    used += partial.write_bytes(safetensors.numpy.save(rows[-1]))
        yield batch | jax.tree.map(
            lambda *parts, lead=images.shape[:2]: np.reshape(parts, lead + parts[0].shape), *rows
        )
