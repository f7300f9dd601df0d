"""Triangle meshes, and the few kinds of surface that all things are made of."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation


class Mesh(NamedTuple):
    """Faces that share a vertex are shaded smoothly."""

    vertices: np.ndarray  # [N, 3]
    faces: np.ndarray  # [M, 3]
    uv: np.ndarray  # [N, 2]

    def placed(
        self, at: ArrayLike = 0, scale: ArrayLike = 1, turn: ArrayLike = (0, 0, 0)
    ) -> "Mesh":
        """Returns it scaled, turned by `rotation(turn)`, and then moved."""
        return self._replace(vertices=(self.vertices * scale) @ rotation(turn).T + at)

    def normals(self) -> np.ndarray:
        """Returns each vertex's unit normal, [N, 3]."""
        a, b, c = self.vertices[self.faces.T]
        areas = np.cross(b - a, c - a).repeat(3, axis=0)
        sums = [np.bincount(self.faces.ravel(), axis, len(self.vertices)) for axis in areas.T]
        return unit(np.stack(sums, 1) + (0, 1e-20, 0))


def rotation(turn: ArrayLike) -> np.ndarray:
    """Returns the matrix that turns by (x, y, z) radians: about z, then x, then the vertical."""
    return Rotation.from_euler("zxy", np.asarray(turn, float)[[2, 0, 1]]).as_matrix()


def unit(vectors: np.ndarray) -> np.ndarray:
    """Returns vectors [..., 3] at length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def joined(meshes: Iterable[Mesh]) -> Mesh:
    """Returns several meshes as one."""
    vertices, faces, uv = zip(*meshes, strict=True)
    starts = np.cumsum([0, *map(len, vertices[:-1])])
    faces = tuple(each + start for each, start in zip(faces, starts, strict=True))
    return Mesh(*map(np.concatenate, (vertices, faces, uv)))


def surface(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Mesh:
    """Returns the surface through a grid of points, whose coordinates broadcast to [V, U]."""
    points = np.stack(np.broadcast_arrays(x, y, z), -1).astype(float)
    rows, columns = points.shape[:2]
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    faces = corner + [[0, 1, columns + 1], [0, columns + 1, columns]]
    uv = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(1, 0, rows)), -1)
    return Mesh(points.reshape(-1, 3), faces.reshape(-1, 3), uv.reshape(-1, 2))


def spline(knots: ArrayLike, count: int = 32) -> np.ndarray:
    """Returns `count` points of a smooth curve through `knots` [K, ...]."""
    points = np.asarray(knots, float)
    return CubicSpline(np.linspace(0, 1, len(points)), points)(np.linspace(0, 1, count))


def waves(rng: np.random.Generator, points: np.ndarray, frequency: float) -> np.ndarray:
    """Returns smooth noise of about unit size at points [..., D]."""
    pitches = frequency * 2 ** rng.uniform(0, 2.5, 10)
    directions = unit(rng.normal(size=(10, points.shape[-1]))) * pitches[:, None]
    return np.sin(points @ directions.T + rng.uniform(0, 7, 10)) @ (frequency / pitches) * 0.8


def panel() -> Mesh:
    """Returns a unit square that stands on the origin, across z."""
    return surface([[0.5, -0.5]], [[0], [1]], 0)


def box() -> Mesh:
    """Returns a unit cube that stands on the origin."""
    side = panel().placed((0, -0.5, 0.5))
    turns: list[tuple[float, ...]] = [(0, angle, 0) for angle in np.arange(4) * np.pi / 2]
    turns += [(np.pi / 2, 0, 0), (-np.pi / 2, 0, 0)]
    return joined(side.placed((0, 0.5, 0), turn=turn) for turn in turns)


def lathe(radii: ArrayLike, heights: ArrayLike, sides: int = 40) -> Mesh:
    """Returns a profile spun about the vertical. A point that is given twice makes a crease."""
    angles, radius = np.linspace(0, 2 * np.pi, sides + 1), np.asarray(radii)[:, None]
    return surface(radius * np.sin(angles), np.asarray(heights)[:, None], radius * np.cos(angles))


def cylinder(top: float = 0.5) -> Mesh:
    """Returns a closed one of unit size, or a cone, that stands on the origin."""
    return lathe([0, 0.5, 0.5, top, top, 0], [0, 0, 0, 1, 1, 1])


def ball(squareness: float = 0, rings: int = 21) -> Mesh:
    """Returns a sphere of unit size about the origin; a cushion as `squareness` nears 1."""
    angles = np.linspace(0, np.pi, rings)
    sphere = lathe(np.sin(angles), -np.cos(angles), 2 * rings - 2)
    bent = np.sign(sphere.vertices) * abs(sphere.vertices.round(9)) ** (1 - squareness)
    return sphere._replace(vertices=bent / 2)


def lump(rng: np.random.Generator, roughness: float) -> Mesh:
    """Returns a dented ball."""
    sphere = ball(rings=37)
    swell = np.exp(roughness * waves(rng, sphere.vertices, rng.uniform(2, 5)))
    return sphere._replace(vertices=sphere.vertices * swell[:, None])


def tube(path: np.ndarray, radii: ArrayLike, sides: int = 10) -> Mesh:
    """Returns a closed tube along points [K, 3], with one radius or one for each."""
    along = unit(np.gradient(path, axis=0) + 1e-12)
    across = unit(np.cross(along, np.linalg.svd(along, full_matrices=len(path) < 3)[2][-1]))
    angles = np.linspace(0, 2 * np.pi, sides + 1)[:, None, None]
    ring = np.cos(angles) * across + np.sin(angles) * np.cross(along, across)
    points = (path + ring * np.reshape(radii, (-1, 1))).swapaxes(0, 1)
    first, last = (np.broadcast_to(path[end], points[:1].shape) for end in (0, -1))
    return surface(*np.moveaxis(np.concatenate([first, points, last]), -1, 0))


def rod(start: ArrayLike, end: ArrayLike, radius: float) -> Mesh:
    """Returns a straight tube."""
    return tube(np.linspace(np.asarray(start), np.asarray(end), 4), radius)


def hoop(thickness: float) -> Mesh:
    """Returns a ring of unit size about the origin, across z."""
    angles = np.linspace(0, 2 * np.pi + 0.15, 50)
    return tube(np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1) / 2, thickness / 2)


def blade(width: float, droop: float, bluntness: float) -> Mesh:
    """Returns a leaf or petal of unit length, which grows upward and bends toward +z."""
    t, across = np.linspace(0, 1, 14)[:, None], np.linspace(-1, 1, 5)
    half = width / 2 * np.sin(np.pi * t**bluntness).clip(0) ** 0.7
    angle = droop * t + 1e-6
    fold = 0.3 * half * across**2
    return surface(half * across, np.sin(angle) / droop, (1 - np.cos(angle)) / droop - fold)


def cutout(mask: np.ndarray, thickness: float) -> Mesh:
    """Returns a square bool picture's shapes, cut from a slab of unit size that stands upright."""
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    loops = [each[::3, 0].astype(float) for each in outlines if len(each) > 12]
    loops = [(2 * each + np.roll(each, 1, 0) + np.roll(each, -1, 0)) / 4 for each in loops]
    if not loops:
        return panel()
    points = np.concatenate(loops)
    faces = Delaunay(points).simplices
    faces = faces[mask[tuple(points[faces].mean(1).round().astype(int).T[::-1])]]
    uv = points / len(mask)
    face = Mesh(np.c_[uv[:, 0] - 0.5, 1 - uv[:, 1], np.zeros(len(uv))], faces, uv)
    closed = (np.r_[each, each[:1]].T / len(mask) for each in loops)
    rims = (surface(u - 0.5, 1 - v, [[0.0], [thickness]]) for u, v in closed)
    return joined([face, face.placed((0, 0, thickness)), *rims])
