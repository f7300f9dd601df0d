"""The kinds of place that scenes show, and how each is filled at random."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from doob_jax.datasets.rendered import furnishings as made
from doob_jax.datasets.rendered import meshes, nature
from doob_jax.datasets.rendered.furnishings import Parts, Rng
from doob_jax.datasets.rendered.materials import GAMMA, Material, Palette, clouds
from doob_jax.datasets.rendered.world import Camera, Path, Thing, World

Maker = Callable[[Rng, Palette], Parts]
Range = tuple[float, float]

_SMALL: list[Maker] = [made.crate, made.vessel, made.solid, made.card] * 2
_SMALL += [made.cloth, made.cable, made.sticks, made.grille, made.wheel, made.lamp]
_SMALL += [nature.person, nature.animal, nature.tuft, nature.flower]
_FURNITURE: list[Maker] = [made.table, made.chair, made.chair, made.sofa, made.crate, made.grille]
_TALL: list[Maker] = [made.shelves, made.lamp, made.cloth, nature.person, nature.tree, made.crate]
_PLANTS: list[Maker] = [nature.flower, nature.tuft, nature.tree]
_HEAPS: list[list[Maker]] = [[nature.rock], [made.crate, made.card]]
_HEAPS += [[nature.person, nature.animal, made.solid], _SMALL, _SMALL]
_KINDS: dict[Maker, str] = dict.fromkeys([*_PLANTS, made.grille], "porous")
_KINDS |= dict.fromkeys([nature.person, nature.animal, made.car], "movable")


class _Stage:
    """Puts things where the camera, which starts above the origin and faces +z, will see them."""

    def __init__(self, rng: Rng, palette: Palette, size: tuple[int, int]) -> None:
        self.rng, self.palette, self.size = rng, palette, size
        self.scenery: list[Thing] = []
        self.loose: list[Thing] = []
        self.focal = max(size) * np.exp(rng.uniform(np.log(0.65), np.log(1.9)))

    def look(self, height: Range, distance: float, at_height: float) -> None:
        """Places the camera, and aims it near a point ahead."""
        eye = np.array([0, self.rng.uniform(*height), 0])
        turn = self.rng.normal((np.arctan2(eye[1] - at_height, distance), 0, 0), 0.04)
        self.camera, self.distance = Camera(Path(eye, turn), self.size, self.focal), distance

    def zoom_in(self) -> float:
        """Takes a long lens, and returns the width of the view at 1.6 metres."""
        self.focal = max(self.size) * self.rng.uniform(1.5, 3)
        return 1.6 * max(self.size) / self.focal

    def fix(self, mesh: meshes.Mesh, material: Material, kind: str = "solid") -> None:
        """Adds scenery, where it is."""
        self.scenery.append(Thing([(mesh, material)], Path(np.zeros(3), np.zeros(3)), kind))

    def scatter(
        self,
        makers: Sequence[Maker],
        count: tuple[int, int],
        sizes: Range,
        distances: Range,
        heights: Range = (0, 0),
    ) -> None:
        """Adds things whose longest sides are `sizes`. Those off the ground also tumble."""
        rng = self.rng
        for _ in range(rng.integers(count[0], count[1] + 1)):
            maker, size = (
                makers[int(rng.integers(len(makers)))],
                np.exp(rng.uniform(*np.log(sizes))),
            )
            z = max(rng.uniform(*distances), size * (0.4 + self.focal / max(self.size)))
            x = rng.uniform(-0.55, 0.55) * (z * self.size[1] / self.focal + size / 2)
            turn = rng.normal(0, (0.7 * any(heights), 1.2, 0.7 * any(heights)))
            y = rng.uniform(*heights) - 0.25 * size * (maker is nature.rock)
            path = Path(np.array([x, y, z]), turn)
            parts = _fitted(maker(rng, self.palette), size)
            self.loose.append(Thing(parts, path, _KINDS.get(maker, "solid")))

    def ground(self, material: Material, side: float) -> None:
        """Adds a level square, with flat patches such as rugs, papers or road paint."""
        rng, flat = self.rng, meshes.panel().placed((0, -0.5, 0)).placed(turn=(np.pi / 2, 0, 0))
        self.fix(flat.placed(0, side, (0, rng.uniform(0, 7), 0)), material, "ground")
        for level in range(1, rng.integers(1, 5)):
            at = self.distance * rng.uniform((-0.4, 2e-5 * level, 0.6), (0.4, 2e-5 * level, 1.5))
            patch = flat.placed(
                at, self.distance * rng.uniform(0.05, 0.5, 3), (0, rng.uniform(0, 7), 0)
            )
            self.fix(patch, self.palette.any(), "ground")

    def wall(self, at: ArrayLike, yaw: float, length: float, height: float) -> None:
        """Adds a wall with flat pictures, some in frames, at a little above the camera's aim."""
        rng, palette = self.rng, self.palette
        paint = palette.plain()
        if (finish := rng.random()) < 0.6:
            paint = (palette.pattern if finish < 0.2 else palette.mottled)(
                repeats=rng.uniform(5, 14)
            )
        self.fix(meshes.panel().placed(at, (length, height, 1), (0, yaw, 0)), paint)
        for level in range(1, rng.integers(1, 7)):
            size = self.distance * rng.uniform(0.1, 0.45) * rng.uniform(0.7, 1.3, 3)
            size[2] = self.distance * 3e-4 * level
            spot = self.distance * rng.uniform((-0.8, 0, 0), (0.8, 0.45, 0))
            layers = [
                (
                    meshes.box().placed(spot, size),
                    palette.picture() if rng.random() < 0.75 else palette.any(),
                )
            ]
            if rng.random() < 0.4:
                rim = meshes.box().placed(spot - (0, 0.05 * size[1], 0), size * (1.1, 1.1, 0.9))
                layers.append((rim, palette.plain()))
            self.scenery.append(Thing(layers, Path(np.asarray(at), np.array([0, yaw, 0])), "solid"))

    def drape(self, at: ArrayLike, lean: float, side: float) -> None:
        """Adds a folded sheet, which stands on `at` and leans away."""
        rng, palette = self.rng, self.palette
        v, u = np.mgrid[0:1:90j, -0.5:0.5:110j]
        grid = np.stack([u + rng.normal(0, 0.3) * v, v * rng.uniform(0.15, 1)], -1)
        x, y, z = (meshes.waves(rng, grid, rng.uniform(4, 9)) for _ in range(3))
        folds = rng.uniform(0.015, 0.06)
        sheet = meshes.surface(u + folds * x, v + 0.5 * folds * y, folds * (z - 1))
        printed = palette.picture if rng.random() < 0.5 else palette.pattern
        cloth = printed()._replace(repeats=(rng.uniform(1, 9),) * 2)
        turn = (lean, *rng.normal(0, 0.15, 2))
        self.fix(sheet.placed(at, side, turn), cloth if rng.random() < 0.7 else palette.mottled())

    def corner(self, distance: float, height: float) -> None:
        """Adds a floor, the wall ahead, and the two beside it."""
        rng, yaw = self.rng, self.rng.uniform(-0.7, 0.7)
        floor = self.palette.pattern if rng.random() < 0.35 else self.palette.mottled
        gloss = rng.choice([1, 1, 0.08])
        self.ground(floor(repeats=rng.uniform(10, 40))._replace(roughness=gloss), 8 * distance)
        turned, reach = meshes.rotation((0, yaw, 0)), distance * rng.uniform(0.7, 1.5, 2)
        self.wall(turned @ (0, 0, distance), yaw, 4 * distance, height)
        for x in reach * (-1, 1):
            self.wall(turned @ (x, 0, 0.6 * distance), yaw + np.pi / 2, 1.6 * distance, height)

    def land(self, colour: Sequence[float]) -> None:
        """Adds ground out to the horizon, and ranges of hills."""
        rng = self.rng
        self.ground(self.palette.mottled(colour, 3000 / self.distance * rng.uniform(2, 8)), 3000)
        for distance in 150 * 1.6 ** np.arange(rng.integers(4)):
            v, u = np.mgrid[0:1:14j, -1.5:1.5:300j]
            relief = 1.5 + meshes.waves(rng, np.stack([u, v / 4], -1), rng.uniform(3, 12))
            heights = rng.uniform(0.02, 0.08) * relief * np.sin(np.pi * v)
            hills = meshes.surface(u, heights, 1 + v / 3).placed(scale=distance)
            self.fix(
                hills, self.palette.mottled(rng.uniform(nature.GREEN, (0.5, 0.5, 0.6)).tolist(), 8)
            )


def room(stage: _Stage) -> None:
    depth = stage.rng.uniform(3.5, 7)
    stage.look((0.8, 1.9), 0.7 * depth, 0.8)
    stage.corner(depth, 5)
    stage.scatter(_TALL, (1, 5), (1.3, 2.2), (0.55 * depth, depth))
    stage.scatter(_FURNITURE, (3, 8), (0.8, 1.8), (0.4 * depth, depth))
    stage.scatter(_SMALL, (3, 12), (0.25, 0.7), (0.35 * depth, depth))
    stage.scatter(_SMALL, (0, 4), (0.2, 0.6), (0.3 * depth, depth), (0.6, 2))


def still_life(stage: _Stage) -> None:
    depth = stage.rng.uniform(1.2, 2.2)
    stage.look((0.15, 0.7), 0.7 * depth, 0.22)
    stage.corner(depth, 2)
    stage.scatter(_SMALL + _FURNITURE, (4, 10), (0.35, 0.8), (0.65 * depth, depth))
    stage.scatter(_SMALL, (6, 22), (0.12, 0.4), (0.4 * depth, 0.9 * depth))


def jumble(stage: _Stage) -> None:
    stage.look((1.5, 2.5), 4, 2)
    stage.corner(stage.rng.uniform(4, 8), 7)
    stage.scatter(_SMALL + _FURNITURE + _TALL, (6, 24), (0.4, 2), (2, 5.5), (0.5, 3))


def heap(stage: _Stage) -> None:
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


def display(stage: _Stage) -> None:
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


def street(stage: _Stage) -> None:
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


def country(stage: _Stage) -> None:
    stage.look((0.6, 2.5), 8, 1.2)
    stage.land(
        stage.rng.permutation([nature.GREEN, nature.GREEN, nature.STONE, (0.75, 0.68, 0.55)])[0]
    )
    stage.scatter([nature.tree] * 5 + [made.building], (1, 9), (4, 12), (7, 45))
    stage.scatter([nature.rock, nature.rock, nature.tuft, made.grille], (2, 12), (0.6, 3), (4, 20))
    stage.scatter([nature.animal, nature.person], (0, 4), (1.3, 2.4), (2.5, 10))


def garden(stage: _Stage) -> None:
    stage.look((0.2, 0.7), 0.8, 0.33)
    stage.land(nature.GREEN if stage.rng.random() < 0.6 else nature.BARK)
    stage.scatter([*_PLANTS, nature.flower], (4, 14), (0.3, 0.6), (0.4, 1.3))
    stage.scatter([*_PLANTS, nature.rock], (6, 14), (0.4, 1.5), (1.3, 4))


PLACES = (
    *(room, still_life, street, room, heap, country, jumble, garden),
    *(room, still_life, street, display, heap, country, display, garden),
)


def compose(rng: Rng, palette: Palette, place: int, size: tuple[int, int]) -> World:
    """Returns a scene of `PLACES[place]` in which the camera, things, or both are moving."""
    stage = _Stage(rng, palette, size)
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


def _fitted(parts: Parts, size: float) -> Parts:
    """Scales a thing's longest side to `size`, and stands it on the origin."""
    points = np.concatenate([mesh.vertices for mesh, _ in parts])
    scale = size / np.ptp(points, axis=0).max()
    lift = (0, -points[:, 1].min() * scale, 0)
    return [(mesh.placed(lift, scale), material) for mesh, material in parts]


def _sky(rng: Rng, palette: Palette) -> np.ndarray:
    height = np.linspace(1, 0, 512)[:, None, None] ** 0.4
    clear = (
        palette.colour((0.85, 0.88, 0.92)) * (1 - height)
        + palette.colour((0.35, 0.52, 0.85)) * height
    )
    cover = (clouds(rng, 512, 0.7)[..., None] * rng.uniform(0.3, 2) + rng.normal(0, 0.8)).clip(0, 1)
    return ((clear + cover * (rng.uniform(0.6, 1) - clear)) ** GAMMA).astype(np.float32)
