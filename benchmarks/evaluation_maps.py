"""Generated maps and truth for the evaluation benchmark."""

import cv2
import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.predictions import Maps


def noisy(shape: tuple[int, ...], seed: int) -> Maps:
    """Returns what a barely trained model gives: fine noise around one half, everywhere."""
    rng = np.random.default_rng(seed)
    logits = 3 * cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), 1)
    return Maps(1 / (1 + np.exp(-logits)), rng.uniform(-np.pi, np.pi, shape).astype(np.float32))


def mosaic(
    tiles: list[tuple[Maps, list[Annotation]]], shape: tuple[int, int]
) -> tuple[Maps, list[Annotation]]:
    """Returns one image of `shape`, tiled from the landscape ones, with their first annotation."""
    wide = [tile for tile in tiles if tile[0].boundary.shape[0] < tile[0].boundary.shape[1]]
    layers = np.array([(*maps, *truth[0]) for maps, truth in wide], np.float32)
    rows, columns = -(-np.array(shape) // layers.shape[2:])
    grid = np.arange(rows * columns).reshape(rows, columns) % len(wide)
    whole = np.block([[layers[index] for index in row] for row in grid])
    boundary, orientation, marks, theta = whole[:, : shape[0], : shape[1]]
    return Maps(boundary, orientation), [Annotation(marks > 0, theta)]
