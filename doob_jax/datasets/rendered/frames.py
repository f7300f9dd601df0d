"""A seeded scene's frames, each with its exact truth."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.labels import regions
from doob_jax.data.labels.depth import from_depth
from doob_jax.datasets.rendered import places
from doob_jax.datasets.rendered.camera import Developer, Settings
from doob_jax.datasets.rendered.materials import Palette
from doob_jax.datasets.rendered.meshes import unit
from doob_jax.datasets.rendered.tracing import Tracer
from doob_jax.datasets.rendered.world import World
from doob_jax.datasets.video_sets import CLASSES

SKY_DEPTH = 1e4
MIN_JUMP = 0.02
_ZOOMS, _ZOOM_SHARES = (1, 1.5, 2.25), (0.65, 0.28, 0.07)  # of 320×480 pixels' area
_ASPECTS = (3 / 2, 3 / 2, 4 / 3, 4 / 3, 16 / 9, 1, 2 / 3)
_SPECK = 10  # pixels


class Frame(NamedTuple):
    """One picture and its truth, in maps [H, W]."""

    jpeg: bytes
    depth: np.ndarray  # float32, along the camera's axis
    objects: np.ndarray  # uint16; 0 is the sky
    classes: np.ndarray  # uint8, indices of `CLASSES`
    flow: np.ndarray | None  # float32 [H, W, 2], as (x, y), to the next frame; None in a still
    annotation: Annotation


def render(
    seed: int,
    index: int,
    photos: Sequence[Path] = (),
    frames: int = 1,
    size: tuple[int, int] | None = None,
) -> Iterator[Frame]:
    """Yields the frames of scene `index`, which depend on the arguments alone."""
    rng = np.random.default_rng([seed, index])
    side, aspect = np.sqrt(320 * 480) * rng.choice(_ZOOMS, p=_ZOOM_SHARES), rng.choice(_ASPECTS)
    size = size or (16 * round(side / aspect**0.5 / 16), 16 * round(side * aspect**0.5 / 16))
    world = places.compose(rng, Palette(rng, photos), index % len(places.PLACES), size)
    trace, develop = Tracer(world), Developer(Settings.random(rng, size), rng)
    kinds = np.array([CLASSES.index(kind) for kind in ("sky", *(t.kind for t in world.things))])
    for time in range(frames):
        traced, pose = trace(time), world.camera.path.pose(time)
        rays = world.camera.rays() @ pose[:3, :3].T
        far = pose[:3, 3] + SKY_DEPTH * rays
        points = np.where(traced.objects[..., None] > 0, traced.position, far)
        depth = ((points - pose[:3, 3]) @ pose[:3, 2]).astype(np.float32)
        flow = _flow(world, time, points, traced.objects) if frames > 1 else None
        jpeg = develop(traced, _sky_seen(world.sky, unit(rays)), depth, flow)
        classes = kinds[traced.objects].astype(np.uint8)
        yield Frame(jpeg, depth, traced.objects, classes, flow, _annotate(depth))


def _annotate(depth: np.ndarray) -> Annotation:
    """Ignores what is finer than the pixels: specks, broken lines and thickets."""
    annotation = from_depth(depth, min_jump=MIN_JUMP, min_length=1)
    lines = annotation.boundary.view(np.uint8)
    pieces = cv2.connectedComponents(lines)[1].astype(np.intp)
    specks = annotation.boundary & (np.bincount(pieces.ravel())[pieces] < _SPECK)
    thickets = cv2.blur(lines.astype(np.float32), (9, 9)) > 0.42
    return annotation.ignoring(regions.grown(specks, 1.5) | regions.grown(thickets, 2))


def _flow(world: World, time: int, points: np.ndarray, objects: np.ndarray) -> np.ndarray:
    moved = np.dstack([points, np.ones(objects.shape)])
    for number, (_, path, _) in enumerate(world.things, 1):
        if path.moves:
            moved[objects == number] @= (path.pose(time + 1) @ np.linalg.inv(path.pose(time))).T
    seen = moved @ np.linalg.inv(world.camera.path.pose(time + 1)).T
    shift = world.camera.rays()[..., :2] - seen[..., :2] / seen[..., 2:3].clip(1e-3)
    return (shift * world.camera.focal).astype(np.float32)


def _sky_seen(sky: np.ndarray, directions: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(directions.astype(np.float32), -1, 0)
    columns, rows = len(sky) * (np.arctan2(x, z) / 2 + 0.5), len(sky) * (1 - np.sqrt(y.clip(0)))
    return cv2.remap(sky, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
