"""The frozen encoders beside those of transformers, at their sizes for a 320×480 image."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
import transformers

from benchmarks import measure
from benchmarks.measure import Row
from benchmarks.networks import (
    DTYPE,
    PEER_DEVICE,
    PEER_DTYPE,
    Compiler,
    side_by_side,
    wait_for_peer,
)
from doob_jax.models.dinov2 import load_dinov2
from doob_jax.models.hiera import load_hiera


def rows(name: str, ours: tuple[Any, Any], theirs: Any, size: tuple[int, int]) -> list[Row]:
    """Times one encoder. The peer's weights are random, which does not change its speed."""
    images = np.random.default_rng(0).standard_normal((1, *size, 3), np.float32)
    forward, on_device = jax.jit(ours[0].apply), jax.device_put(images)
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2).to(PEER_DEVICE, PEER_DTYPE)
    theirs = theirs.eval().to(PEER_DEVICE, PEER_DTYPE)

    def peer(compiler: Compiler | None) -> Callable[[], None]:
        model = compiler(theirs) if compiler else theirs

        @torch.inference_mode()
        def call() -> None:
            model(pixels)
            wait_for_peer()

        return call

    def call() -> None:
        jax.block_until_ready(forward(ours[1], on_device))

    return side_by_side(f"{name}, {size[0]}×{size[1]}", call, peer, 5, 1)


def run(data: Path) -> list[Row]:
    """Times both encoders."""
    dinov2 = transformers.Dinov2Model(transformers.Dinov2Config(image_size=518))
    hiera = transformers.Sam2HieraDetModel(transformers.Sam2HieraDetConfig())
    return [
        *rows("DINOv2 base", load_dinov2("facebook/dinov2-base", DTYPE), dinov2, (336, 504)),
        *rows("Hiera tiny", load_hiera("facebook/sam2.1-hiera-tiny", DTYPE), hiera, (512, 768)),
    ]


if __name__ == "__main__":
    measure.main(run)
