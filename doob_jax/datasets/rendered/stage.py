"""Ground, walls and loose things, put where the camera will see them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from doob_jax.datasets.rendered import furnishings as made
from doob_jax.datasets.rendered import meshes, nature, openwork
from doob_jax.datasets.rendered.furnishings import Parts, Rng
from doob_jax.datasets.rendered.materials import Material, Palette
from doob_jax.datasets.rendered.world import Camera, Path, Thing

Maker = Callable[[Rng, Palette], Parts]
Range = tuple[float, float]

_POROUS: list[Maker] = [nature.flower, nature.tuft, nature.tree, made.grille]
_POROUS += [openwork.screen, openwork.basket, openwork.trellis]
_KINDS: dict[Maker, str] = dict.fromkeys(_POROUS, "porous")
_KINDS |= dict.fromkeys([nature.person, nature.animal, made.car], "movable")


class Stage:
    """A scene in the making. Its camera starts above the origin and faces +z."""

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
        yaw: float = 1.2,
    ) -> None:
        """Adds things whose longest sides are `sizes`, turned by about `yaw`.

        Those off the ground also tumble.
        """
        rng = self.rng
        for _ in range(rng.integers(count[0], count[1] + 1)):
            maker, size = (
                makers[int(rng.integers(len(makers)))],
                np.exp(rng.uniform(*np.log(sizes))),
            )
            z = max(rng.uniform(*distances), size * (0.4 + self.focal / max(self.size)))
            x = rng.uniform(-0.55, 0.55) * (z * self.size[1] / self.focal + size / 2)
            turn = rng.normal(0, (0.7 * any(heights), yaw, 0.7 * any(heights)))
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

    def windows(self, distance: float) -> None:
        """Adds a wall ahead with a row of windows or doorways."""
        rng, palette = self.rng, self.palette
        width, height, sill = rng.uniform((1, 1.3, -0.1), (3, 2.2, 1))
        frame = openwork.pierced(rng, width, height, rng.uniform(0.02, 0.08))
        pitch = width + rng.uniform(0.1, 1.5)
        middles = pitch * (np.arange(-6, 7) + rng.uniform(-0.5, 0.5))
        block = meshes.box().placed(scale=(1, 1, rng.uniform(0.08, 0.3)))
        masonry = [block.placed((x + pitch / 2, 0, 0), (pitch - width, 5, 1)) for x in middles]
        masonry += [
            block.placed((0, y, 0), (14 * pitch, 3, 0.99)) for y in (sill - 3, sill + height)
        ]
        frames = meshes.joined(frame.placed((x, sill, 0)) for x in middles)
        path = Path(np.array([0, 0, distance]), np.array([0, rng.uniform(-0.5, 0.5), 0]))
        parts = [(meshes.joined(masonry), palette.plain()), (frames, palette.plain())]
        self.scenery.append(Thing(parts, path, "solid"))

    def backdrop(self, distance: float) -> None:
        """Adds a picture that fills the view."""
        side = 1.5 * distance * max(self.size) / self.focal
        view = self.palette.picture()._replace(repeats=(2, 2))
        self.fix(meshes.panel().placed((0, -0.1 * side, distance), side), view)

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
        gloss = float(rng.choice([1, 1, 0.08]))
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


def _fitted(parts: Parts, size: float) -> Parts:
    """Scales a thing's longest side to `size`, and stands it on the origin."""
    points = np.concatenate([mesh.vertices for mesh, _ in parts])
    scale = size / np.ptp(points, axis=0).max()
    lift = (0, -points[:, 1].min() * scale, 0)
    return [(mesh.placed(lift, scale), material) for mesh, material in parts]
