"""Generated scenes of overlapping ellipses, for trying things with no download."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.data.annotations import Annotation
from doob_jax.datasets.examples import Example


def make_scene(seed: int, side: int = 96) -> Example:
    """Returns a square scene. Its surfaces have stripes, which are edges but hide nothing."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side].astype(np.float32) / side

    def surface() -> np.ndarray:
        across, down = rng.uniform(-50, 50, 2)
        return rng.uniform(20, 235, 3) + 10 * np.sign(np.sin(across * x + down * y))[..., None]

    image = surface()
    theta = np.full((side, side), np.nan, np.float32)
    for _ in range(rng.integers(2, 5)):  # back to front
        (centre_x, centre_y), (long, short) = rng.uniform(0.15, 0.85, 2), rng.uniform(0.1, 0.3, 2)
        cos, sin = orientation.tangent(rng.uniform(0, math.pi))
        u, v = (
            cos * (x - centre_x) + sin * (y - centre_y),
            cos * (y - centre_y) - sin * (x - centre_x),
        )
        level = (u / long) ** 2 + (v / short) ** 2
        inside = level < 1
        core = cv2.erode(inside.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        inward_y, inward_x = np.gradient(-level)
        image[inside] = surface()[inside]
        theta[inside] = np.where(core, np.nan, orientation.from_normal(inward_x, inward_y))[inside]
    image = cv2.GaussianBlur(image, (3, 3), 0.6) + rng.normal(0, 4, image.shape)
    annotation = Annotation(np.isfinite(theta), np.nan_to_num(theta))
    return Example(f"scene{seed}", image.clip(0, 255).astype(np.uint8), [annotation])


@dataclasses.dataclass(frozen=True)
class Scenes(Sequence[Example]):
    """A split of generated scenes, with the members of one that is read from disk."""

    seeds: range
    make: Callable[[int], Example] = make_scene

    @property
    def ids(self) -> list[str]:
        return [f"scene{seed}" for seed in self.seeds]

    @property
    def annotation_counts(self) -> list[int]:
        return [1] * len(self)

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, index: int) -> Example:  # type: ignore[override]
        return self.make(self.seeds[index])
