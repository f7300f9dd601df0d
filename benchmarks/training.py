"""DOOBNet's train step beside PyTorch's, and a whole small run through the command."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import torch

from benchmarks import measure, torch_doobnet
from benchmarks.measure import IS_REHEARSAL, Row
from benchmarks.networks import (
    CALLS,
    DTYPE,
    ON_GPU,
    PEER_DEVICE,
    PEER_DTYPE,
    Compiler,
    random_images,
    random_variables,
    side_by_side,
    wait_for_peer,
)
from doob_jax.models.doobnet import DOOBNet
from doob_jax.training.objective import Objective
from doob_jax.training.optimiser import Recipe
from doob_jax.training.step import TrainState, make_train_step

CROP = 16 if IS_REHEARSAL else 320


def random_batch(accumulate: int, size: int) -> dict[str, np.ndarray]:
    """Returns `accumulate` micro-batches of `size` crops."""
    rng, shape = np.random.default_rng(0), (accumulate, size, CROP, CROP)
    return {
        "image": random_images(*shape),
        "boundary": rng.random(shape) < 0.02,
        "theta": rng.uniform(-3, 3, shape).astype(np.float32),
        "valid": np.ones(shape, bool),
    }


def our_updates(batch: dict[str, np.ndarray], at_once: bool = ON_GPU) -> Callable[[], None]:
    """Returns a function that makes `CALLS` updates and waits for them."""
    module, optimiser = DOOBNet(dtype=DTYPE), Recipe().build(steps=5000)
    step = make_train_step(module, optimiser, Objective(), at_once=at_once)
    update = jax.jit(step, donate_argnums=0)
    state = jax.jit(lambda start: TrainState.create(start, optimiser))(random_variables(module))
    arrays = jax.device_put(batch)

    def updates() -> None:
        nonlocal state
        for _ in range(CALLS):
            state, metrics = update(state, arrays)
        jax.block_until_ready(metrics)

    return updates


def peer_updates(batch: dict[str, np.ndarray], mode: Compiler | None) -> Callable[[], None]:
    """The same in PyTorch: channels-last, a fused optimiser, and autocast on a GPU."""
    model, recipe = torch_doobnet.DOOBNet().to(PEER_DEVICE), Recipe()
    optimiser = torch.optim.SGD(
        model.parameters(),
        recipe.learning_rate,
        recipe.momentum,
        weight_decay=recipe.weight_decay,
        fused=True,
    )
    arrays = [
        torch.tensor(batch[key], device=PEER_DEVICE) for key in ("image", "boundary", "theta")
    ]

    def eager(images: torch.Tensor, boundary: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        with torch.autocast(PEER_DEVICE, PEER_DTYPE, enabled=ON_GPU):
            logits, angles = model(images)
        return torch_doobnet.loss(logits, angles, boundary, theta) / len(batch["image"])

    loss = mode(eager) if mode else eager
    for parameter in model.parameters():  # a replayed graph would overwrite gradients that it made
        parameter.grad = torch.zeros_like(parameter)

    def updates() -> None:
        for _ in range(CALLS):
            optimiser.zero_grad(set_to_none=not mode)
            for micro_batch in zip(*arrays, strict=True):
                torch.compiler.cudagraph_mark_step_begin()
                loss(*micro_batch).backward()
            optimiser.step()
        wait_for_peer()

    return updates


def update_rows() -> list[Row]:
    """Times an update on a batch that is already on the device."""
    rows = []
    for accumulate, size in [(3, 5)] if ON_GPU else [(1, 2), (3, 5)]:
        batch = random_batch(accumulate, size)
        name = f"DOOBNet update, {accumulate}×{size} crops of {CROP}×{CROP}"
        peer, repeats = functools.partial(peer_updates, batch), 5 if ON_GPU or size == 2 else 2
        rows += side_by_side(name, our_updates(batch), peer, repeats, CALLS)
    return rows


def command_rows() -> list[Row]:
    """Times the smoke run, with nothing compiled and then again."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for state in ("cold", "warm"):
            arguments = "--config", "smoke", "--workdir", folder / state
            usage = measure.time_doob("train", *arguments, env=measure.empty_caches(folder))
            rows.append(Row(f"`doob train --config smoke`, {state}", usage.seconds))
    return rows


def run(data: Path) -> list[Row]:
    """Times training. It needs no data."""
    return command_rows() + update_rows()


if __name__ == "__main__":
    measure.main(run)
