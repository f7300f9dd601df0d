"""Generated drawings of flat shapes that overlap, where outline alone tells what is in front."""

import cv2
import numpy as np

from doob_jax.data.labels.masks import from_masks
from doob_jax.datasets.examples import Example

_FINER = 3  # shapes are drawn this many times as large, for smooth edges


def cut_out(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Returns uint8 [H, W], 1 in an ellipse, ring, card, polygon, star or blob near the middle."""
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    kind, turn = rng.integers(7), rng.choice([0, 1]) * rng.uniform(0, np.pi)
    outline = np.exp(1j * angles)
    if kind in (2, 3):
        outline = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    elif kind == 4:
        outline = outline[:: rng.choice([30, 36, 60])]
    elif kind == 5:
        outline = outline[::18] * np.resize([1.3, rng.uniform(0.5, 0.8)], 10)
    elif kind == 6:
        outline *= np.exp(0.12 * rng.normal(size=4) @ np.sin(np.outer(range(2, 6), angles + turn)))
    squash = rng.choice([1, rng.uniform(0.5, 1.5), rng.uniform(0.1, 1)])
    outline = (outline.real + 1j * squash * outline.imag) * np.exp(1j * turn)
    outline *= min(shape) * rng.uniform(0.1, 0.36)
    centre = rng.normal(0.5, 0.15, 2) * shape[::-1] @ (1, 1j)
    loops = [outline, rng.uniform(0.35, 0.8) * outline][: 1 + (kind == 1 or rng.random() < 0.08)]
    corners = [(centre + loop).view(float).reshape(-1, 2).astype(np.int32) for loop in loops]
    return cv2.fillPoly(np.zeros(shape, np.uint8), corners, (1,))


def make_drawing(seed: int) -> Example:
    """Returns one to six shapes in plain colours, with hard or smooth edges."""
    rng = np.random.default_rng(seed)
    height, width = (320, 480) if rng.random() < 0.6 else (384, 384)
    fine = np.zeros((_FINER * height, _FINER * width), np.uint8)
    count = rng.choice([1, 2, 3, 3, 4, 6])
    for number in range(1, count + 1):
        fine[cut_out(rng, (len(fine), fine.shape[1])) > 0] = number
    ids = fine[1::_FINER, 1::_FINER]
    colours = rng.integers(0, 256, (count + 1, 3), np.uint8)
    if rng.random() < 0.6:
        colours[0] = rng.choice([0, 128, 200, 235, 255])
    image = cv2.resize(colours[fine], (width, height), interpolation=cv2.INTER_AREA)
    image = colours[ids] if rng.random() < 0.5 else image
    grain = rng.choice([0, 0, 1]) * rng.normal(0, rng.uniform(1, 12), image.shape)
    annotation = from_masks(ids, range(count, 0, -1))
    return Example(f"scene{seed}", (image + grain).clip(0, 255).astype(np.uint8), [annotation])
