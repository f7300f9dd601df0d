"""The kinds of place that scenes show, and how each is filled at random."""

import dataclasses

import numpy as np

from doob_jax.datasets.rendered import furnishings as made
from doob_jax.datasets.rendered import meshes, nature, openwork
from doob_jax.datasets.rendered.furnishings import Rng
from doob_jax.datasets.rendered.materials import GAMMA, Palette, clouds
from doob_jax.datasets.rendered.stage import Maker, Stage
from doob_jax.datasets.rendered.world import Thing, World

_SMALL: list[Maker] = [made.crate, made.vessel, made.solid, made.card] * 2
_SMALL += [made.cloth, made.cable, made.sticks, made.grille, made.wheel, made.lamp]
_SMALL += [nature.person, nature.animal, nature.tuft, nature.flower]
_FURNITURE: list[Maker] = [made.table, made.chair, made.chair, made.sofa, made.crate, made.grille]
_TALL: list[Maker] = [made.shelves, made.lamp, made.cloth, nature.person, nature.tree, made.crate]
_PLANTS: list[Maker] = [nature.flower, nature.tuft, nature.tree]
_OPEN: list[Maker] = [openwork.screen, openwork.basket, openwork.screen, openwork.trellis]
_HEAPS: list[list[Maker]] = [[nature.rock], [made.crate, made.card]]
_HEAPS += [[nature.person, nature.animal, made.solid], _SMALL, _SMALL]


def room(stage: Stage) -> None:
    depth = stage.rng.uniform(3.5, 7)
    stage.look((0.8, 1.9), 0.7 * depth, 0.8)
    stage.corner(depth, 5)
    stage.scatter(_TALL, (1, 5), (1.3, 2.2), (0.55 * depth, depth))
    stage.scatter(_FURNITURE, (3, 8), (0.8, 1.8), (0.4 * depth, depth))
    stage.scatter(_SMALL, (3, 12), (0.25, 0.7), (0.35 * depth, depth))
    stage.scatter(_SMALL, (0, 4), (0.2, 0.6), (0.3 * depth, depth), (0.6, 2))


def veranda(stage: Stage) -> None:
    """A room whose far wall has windows."""
    rng = stage.rng
    depth = rng.uniform(2.5, 6)
    stage.look((0.8, 1.9), 0.8 * depth, 1.3)
    stage.land(nature.GREEN if rng.random() < 0.5 else nature.STONE)
    stage.windows(depth)
    if rng.random() < 0.6:
        stage.backdrop(depth + rng.uniform(1, 5))
    stage.scatter([nature.tree, nature.tree, made.building], (1, 5), (4, 12), (15, 40))
    stage.scatter(_TALL + _FURNITURE, (1, 6), (0.8, 1.8), (0.5 * depth, 0.9 * depth))
    stage.scatter(_SMALL, (0, 6), (0.25, 0.7), (0.45 * depth, 0.9 * depth), (0, 1.2))


def stall(stage: Stage) -> None:
    """Baskets and screens, with things before and behind them."""
    width = stage.zoom_in()
    stage.look((0.1, 0.6), 1.6, 0.3 * width)
    stage.corner(back := stage.rng.uniform(2.1, 2.8), 3)
    if stage.rng.random() < 0.4:
        stage.backdrop(back - 0.2)
    stage.scatter(_OPEN, (1, 3), (0.45 * width, width), (1.5, 1.8), yaw=0.4)
    stage.scatter([made.crate, made.card, *_SMALL], (4, 14), (0.12 * width, 0.5 * width), (1.3, 2))


def still_life(stage: Stage) -> None:
    depth = stage.rng.uniform(1.2, 2.2)
    stage.look((0.15, 0.7), 0.7 * depth, 0.22)
    stage.corner(depth, 2)
    stage.scatter(_SMALL + _FURNITURE, (4, 10), (0.35, 0.8), (0.65 * depth, depth))
    stage.scatter(_SMALL, (6, 22), (0.12, 0.4), (0.4 * depth, 0.9 * depth))


def jumble(stage: Stage) -> None:
    stage.look((1.5, 2.5), 4, 2)
    stage.corner(stage.rng.uniform(4, 8), 7)
    stage.scatter(_SMALL + _FURNITURE + _TALL, (6, 24), (0.4, 2), (2, 5.5), (0.5, 3))


def heap(stage: Stage) -> None:
    """Things that lie on one another, so that few outlines are large jumps."""
    rng = stage.rng
    width = stage.zoom_in()
    stage.look((0.3, 1.6), 1.6, 0.08)
    stage.corner(rng.uniform(2, 2.6), 3)
    span = np.array([-0.55, 0.55]) * width
    if rng.random() < 0.5:
        stage.drape((0, 0.02, 1.6 + span[0]), np.pi / 2, 1.6 * width)
    alike = _HEAPS[rng.integers(len(_HEAPS))]
    stage.scatter(alike, (8, 30), (0.2 * width, 0.55 * width), 1.6 + span, (-0.05, 0.12 * width))
    stage.scatter(_SMALL, (0, 6), (0.12 * width, 0.3 * width), 1.5 + span)


def display(stage: Stage) -> None:
    """Things that stand close to each other, and to a wall or a curtain."""
    rng = stage.rng
    width = stage.zoom_in()
    stage.look((0.1, 0.55), 1.6, 0.28 * width)
    stage.corner(back := rng.uniform(1.75, 2.1), 3)
    for _ in range(rng.integers(4)):
        at = rng.uniform((-0.5 * width, -0.2, back - 0.25), (0.5 * width, 0, back - 0.05))
        stage.drape(at, rng.uniform(-0.1, 0.5), width * rng.uniform(0.6, 1.6))
    large = [made.crate, made.card, made.vessel, made.solid, made.grille, made.shelves, *_SMALL]
    stage.scatter(large, (1, 6), (0.35 * width, 0.75 * width), (1.55, back - 0.1))
    stage.scatter(_SMALL, (0, 14), (0.12 * width, 0.4 * width), (1.35, 1.7))


def street(stage: Stage) -> None:
    rng = stage.rng
    stage.look((1.2, 3.5), 12, 2)
    stage.land((0.42, 0.42, 0.43))
    stage.scatter([made.building], (2, 8), (8, 22), (22, 70))
    stage.scatter([nature.tree, made.lamp], (1, 6), (4, 9), (8, 30))
    stage.scatter([made.car, made.car, made.grille], (1, 5), (3.5, 5), (7, 28))
    stage.scatter([nature.person], (0, 6), (1.5, 1.9), (3, 16))
    stage.scatter(_SMALL + _FURNITURE, (0, 6), (0.7, 1.6), (5, 14))
    for _ in range(rng.choice([0, 0, 2, 5])):
        ends = rng.uniform([(-15, 3, 8), (15, 3, 8)], [(-15, 7, 18), (15, 7, 18)])
        path = meshes.spline([ends[0], ends.mean(0) - (0, rng.uniform(0, 1.5), 0), ends[1]], 60)
        radius = rng.uniform(0.9, 2.5) * 14 / stage.focal
        stage.fix(meshes.tube(path, radius), stage.palette.plain((0.2, 0.2, 0.2)))


def country(stage: Stage) -> None:
    stage.look((0.6, 2.5), 8, 1.2)
    stage.land(
        stage.rng.permutation([nature.GREEN, nature.GREEN, nature.STONE, (0.75, 0.68, 0.55)])[0]
    )
    stage.scatter([nature.tree] * 5 + [made.building], (1, 9), (4, 12), (7, 45))
    stage.scatter([nature.rock, nature.rock, nature.tuft, made.grille], (2, 12), (0.6, 3), (4, 20))
    stage.scatter([nature.animal, nature.person], (0, 4), (1.3, 2.4), (2.5, 10))


def garden(stage: Stage) -> None:
    stage.look((0.2, 0.7), 0.8, 0.33)
    stage.land(nature.GREEN if stage.rng.random() < 0.6 else nature.BARK)
    stage.scatter([*_PLANTS, nature.flower], (4, 14), (0.3, 0.6), (0.4, 1.3))
    stage.scatter([*_PLANTS, nature.rock], (6, 14), (0.4, 1.5), (1.3, 4))


PLACES = (
    *(room, still_life, street, veranda, heap, country, jumble, garden),
    *(room, stall, street, display, heap, country, display, garden),
)


def compose(rng: Rng, palette: Palette, place: int, size: tuple[int, int]) -> World:
    """Returns a scene of `PLACES[place]` in which the camera, things, or both are moving."""
    stage = Stage(rng, palette, size)
    PLACES[place](stage)
    light = meshes.unit(rng.normal((0, 1, -0.5), (0.9, 0.2, 0.6)))
    indoors = PLACES[place] not in (street, country, garden)
    light = stage.distance * (light * 0.7 + (0, 0.1, 0.6)) if indoors else 1000 * light
    camera = stage.camera
    pixel = max(size) / 480 / camera.focal  # in radians
    travels, pans, acts = rng.random(3) < (0.6, 0.5, 0.75)
    path = dataclasses.replace(
        camera.path,
        velocity=travels * rng.normal(0, (2, 0.4, 3)) * pixel * stage.distance,
        spin=pans * rng.normal(0, (0.7, 2, 0.3)) * pixel,
    )
    loose = [_enlivened(rng, each, pixel) if acts else each for each in stage.loose]
    return World(stage.scenery + loose, camera._replace(path=path), light, _sky(rng, palette))


def _enlivened(rng: Rng, thing: Thing, pixel: float) -> Thing:
    """Sets people, animals and cars going, and a few other things."""
    if rng.random() > (0.8 if thing.kind == "movable" else 0.12):
        return thing
    heading = meshes.rotation(thing.path.turn)[:, 0]
    velocity = heading * rng.normal(0, 2.5) * pixel * thing.path.at[2]
    spin = np.array([0, rng.normal(0, 0.015), 0])
    return Thing(
        thing.parts, dataclasses.replace(thing.path, velocity=velocity, spin=spin), "movable"
    )


def _sky(rng: Rng, palette: Palette) -> np.ndarray:
    height = np.linspace(1, 0, 512)[:, None, None] ** 0.4
    clear = (
        palette.colour((0.85, 0.88, 0.92)) * (1 - height)
        + palette.colour((0.35, 0.52, 0.85)) * height
    )
    cover = (clouds(rng, 512, 0.7)[..., None] * rng.uniform(0.3, 2) + rng.normal(0, 0.8)).clip(0, 1)
    return ((clear + cover * (rng.uniform(0.6, 1) - clear)) ** GAMMA).astype(np.float32)
