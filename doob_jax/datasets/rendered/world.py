"""A scene as data: things, light, and a camera, any of which may move."""

import dataclasses
from typing import NamedTuple

import numpy as np

from doob_jax.datasets.rendered.furnishings import Parts
from doob_jax.datasets.rendered.meshes import rotation


@dataclasses.dataclass(frozen=True)
class Path:
    """A steady motion. Time counts frames, and turns are as in `meshes.rotation`."""

    at: np.ndarray
    turn: np.ndarray
    velocity: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))
    spin: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))

    @property
    def moves(self) -> bool:
        return bool(self.velocity.any() or self.spin.any())

    def pose(self, time: float) -> np.ndarray:
        """Returns the 4×4 matrix from its own coordinates to the world's."""
        pose = np.eye(4)
        pose[:3, :3] = rotation(self.turn + time * self.spin)
        pose[:3, 3] = self.at + time * self.velocity
        return pose


class Thing(NamedTuple):
    """One object."""

    parts: Parts
    path: Path
    kind: str  # one of `video_sets.CLASSES`


class Camera(NamedTuple):
    """A pinhole that looks along its +z, with +x to the left of the picture."""

    path: Path
    size: tuple[int, int]  # (H, W)
    focal: float  # in pixels

    def rays(self) -> np.ndarray:
        """Returns [H, W, 3]: in its own coordinates, the point at depth 1 that each pixel sees."""
        y, x = ((side / 2 - 0.5 - np.arange(side)) / self.focal for side in self.size)
        return np.stack(np.broadcast_arrays(x, y[:, None], 1), -1).astype(np.float32)


class World(NamedTuple):
    """All that a picture is rendered from."""

    things: list[Thing]
    camera: Camera
    light: np.ndarray  # where the one lamp is; the sun is a distant one
    sky: np.ndarray  # linear [H, W, 3], from the zenith to the horizon and all the way round
