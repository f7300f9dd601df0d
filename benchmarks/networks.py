"""What the training and prediction benchmarks share: the two sides' settings, weights and input."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.measure import GPU_MODE, IS_REHEARSAL, Row, time_once, time_warm

ON_GPU = jax.default_backend() == "gpu" or IS_REHEARSAL
DTYPE = jnp.bfloat16 if ON_GPU else jnp.float32
CALLS = 10 if jax.default_backend() == "gpu" else 1  # timed together, so that the host runs ahead
PEER_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"
PEER_DTYPE = torch.bfloat16 if ON_GPU else torch.float32
# What is done to the peer, by name. Its fastest on a GPU replays CUDA graphs.
Compiler = Callable[[Any], Any]
PEER_MODES: dict[str, Compiler | None] = {"PyTorch": None}
if ON_GPU and GPU_MODE != "quick":
    _OPTIONS: Any = {"backend": "eager"} if IS_REHEARSAL else {"mode": "reduce-overhead"}
    PEER_MODES["torch.compile, CUDA graphs"] = lambda f: torch.compile(f, dynamic=False, **_OPTIONS)

torch.backends.cudnn.benchmark = True


def random_images(*shape: int) -> np.ndarray:
    """Returns uint8 noise [*shape, 3]. A network's speed does not depend on what it sees."""
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


def random_variables(module: nn.Module) -> Any:
    """Returns variables of a plausible scale for `module`, with no compilation."""
    rng = np.random.default_rng(0)

    def draw(path: tuple[Any, ...], variable: jax.ShapeDtypeStruct) -> np.ndarray:
        if variable.ndim == 1:
            centre = path[-1].key in ("scale", "var")
            return centre + rng.uniform(-0.2, 0.2, variable.shape).astype(np.float32)
        fan_in = variable.size / variable.shape[-1]
        return rng.standard_normal(variable.shape, np.float32) * fan_in**-0.5

    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), random_images(1, 32, 32), False))
    return jax.device_put(jax.tree.map_with_path(draw, shapes))


def wait_for_peer() -> None:
    """Returns when PyTorch's queued work is done."""
    if PEER_DEVICE == "cuda":
        torch.cuda.synchronize()


def side_by_side(
    name: str,
    ours: Callable[[], None],
    peer: Callable[[Compiler | None], Callable[[], None]],
    repeats: int,
    units: int,
) -> list[Row]:
    """Times ours and the peer in each of its modes. Calls follow one another, as in real use.

    A call does `units` units of work. The warm rows give the median time of one unit.
    """
    first, warm = [], []
    for side in (ours, *map(peer, PEER_MODES.values())):
        first.append(time_once(side))
        warm.append(1e3 * time_warm(side, *((1, 0) if IS_REHEARSAL else (repeats,))) / units)
    return [
        Row(f"{name}, {np.dtype(DTYPE)}, {state}", figures[0], unit, label, theirs)
        for state, unit, figures in (("warm", "ms", warm), ("first call, compiling", "s", first))
        for label, theirs in zip_longest(PEER_MODES or [""], figures[1:])
    ]
