"""Man-made things. Each stands on the origin, at about its real proportions and any size."""

import numpy as np

from doob_jax.datasets.rendered import meshes
from doob_jax.datasets.rendered.materials import Material, Palette, drawing
from doob_jax.datasets.rendered.meshes import Mesh, box, joined, rod, spline, tube

Parts = list[tuple[Mesh, Material]]
Rng = np.random.Generator

_CORNERS = np.array([(-1, 0, -1), (-1, 0, 1), (1, 0, 1), (1, 0, -1)])


def crate(rng: Rng, palette: Palette) -> Parts:
    """A box, a cushion, or a pile of them."""
    parts, height = [], 0.0
    for _ in range(rng.choice([1, 1, 1, 2, 3, 5])):
        size = rng.uniform((0.4, 0.08, 0.2), 1)
        soft = meshes.ball(rng.uniform(0.4, 0.9)).placed((0, 0.5, 0))
        shape, turn = soft if rng.random() < 0.3 else box(), (0, rng.normal(0, 0.4), 0)
        parts.append((shape.placed((0, height, 0), size, turn), palette.any()))
        height += size[1]
    return parts


def vessel(rng: Rng, palette: Palette) -> Parts:
    """An open vase, bottle, bowl or mug."""
    radii = spline(rng.uniform(0.1, 0.5, rng.integers(2, 6)), 24).clip(0.05) * rng.uniform(0.5, 2)
    heights = np.linspace(0, 1, 24)
    shape = meshes.lathe(
        np.r_[0, radii, radii[::-1] - 0.025, 0], np.r_[0, heights, heights[::-1], 0]
    )
    handle = meshes.hoop(0.16).placed((radii[12] + 0.1, 0.5, 0), 0.55)
    return [(joined([shape, handle]) if rng.random() < 0.3 else shape, palette.any())]


def solid(rng: Rng, palette: Palette) -> Parts:
    """A can, cone, ball, ring or lump."""
    shape = [
        lambda: meshes.cylinder(float(rng.choice([0.5, 0.5, 0.3, 0]))).placed(
            scale=(1, rng.uniform(0.3, 3), 1)
        ),
        lambda: meshes.ball(),
        lambda: meshes.hoop(rng.uniform(0.05, 0.4)).placed(turn=rng.normal(0, 0.6, 3)),
        lambda: meshes.lump(rng, rng.uniform(0.05, 0.3)),
    ][rng.choice(4, p=[0.4, 0.15, 0.15, 0.3])]()
    return [(shape, palette.any())]


def card(rng: Rng, palette: Palette) -> Parts:
    """A leaning board, or a shape cut from one."""
    thickness = rng.uniform(0.005, 0.08)
    board = box().placed(scale=(rng.uniform(0.5, 1.4), 1, thickness))
    shape = meshes.cutout(drawing(rng, 384), thickness) if rng.random() < 0.6 else board
    return [(shape.placed(turn=(rng.normal(0, 0.3), 0, 0)), palette.any())]


def cloth(rng: Rng, palette: Palette) -> Parts:
    """A curtain, or a crumpled sheet."""
    v, u = np.mgrid[0:1:56j, -0.5:0.5:72j]
    hangs = rng.random() < 0.5
    grid = np.stack([u, v * (0.12 if hangs else 1)], -1)
    x, y, z = (meshes.waves(rng, grid, 14 if hangs else 4.5) for _ in range(3))
    if hangs:
        return [(meshes.surface(u + 0.02 * x, v + 0.01 * y, 0.04 * z), palette.any())]
    heap = 0.09 * y + rng.uniform(0.1, 0.6) * np.exp(-8 * (u**2 + (v - 0.5) ** 2))
    return [(meshes.surface(u + 0.07 * x, heap, v - 0.5 + 0.07 * z), palette.any())]


def cable(rng: Rng, palette: Palette) -> Parts:
    """A tangled rope or hose."""
    path = spline(rng.uniform(-0.5, 0.5, (rng.integers(3, 9), 3)), 120)
    return [(tube(path, rng.uniform(0.008, 0.035)), palette.any())]


def sticks(rng: Rng, palette: Palette) -> Parts:
    """Pens or brushes in a pot."""
    tips = rng.normal((0, 1, 0), (0.2, 0.12, 0.2), (rng.integers(2, 9), 3))
    pens = [
        (rod(-0.2 * tip * (1, 0, 1), tip, rng.uniform(0.012, 0.03)), palette.plain())
        for tip in tips
    ]
    return [(meshes.lathe([0, 0.18, 0.18, 0.22], [0, 0, 0, 0.45]), palette.any()), *pens]


def grille(rng: Rng, palette: Palette) -> Parts:
    """A fence, railing, ladder or lattice."""
    width, count = rng.uniform(0.4, 3), rng.integers(2, 14)
    bar = width / count * rng.uniform(0.1, 0.6)
    posts = [
        box().placed((x, 0, 0), (bar, 1, 0.03))
        if bar > 0.06
        else rod((x, 0, 0), (x, 1, 0), max(bar / 2, 0.012))
        for x in np.linspace(-width / 2, width / 2, count)
    ]
    heights = np.linspace(0.15, 0.9, rng.choice([2, 2, 3, 7]))
    rails = [box().placed((0, y, 0.03), (width, 0.045, 0.03)) for y in heights]
    return [(joined(posts + rails), palette.any())]


def wheel(rng: Rng, palette: Palette) -> Parts:
    """A rim with spokes."""
    angles = np.linspace(0, 2 * np.pi, rng.integers(4, 12))[1:]
    spokes = (rod((0, 0, 0), (np.cos(a) / 2, np.sin(a) / 2, 0), 0.012) for a in angles)
    return [(meshes.hoop(rng.uniform(0.05, 0.2)), palette.any()), (joined(spokes), palette.plain())]


def table(rng: Rng, palette: Palette) -> Parts:
    """A table, stool or bench."""
    size = rng.uniform((0.5, 0.025, 0.5), (2, 0.1, 1.1))
    top = (meshes.cylinder() if rng.random() < 0.25 else box()).placed((0, 0.75, 0), size)
    leg, side = box() if rng.random() < 0.5 else meshes.cylinder(), rng.uniform(0.03, 0.09)
    legs = joined(leg.placed(at, (side, 0.75, side)) for at in 0.36 * _CORNERS * size)
    return [
        (top, surface := palette.any()),
        (legs, palette.any() if rng.random() < 0.5 else surface),
    ]


def chair(rng: Rng, palette: Palette) -> Parts:
    """A chair with a slatted or a padded back."""
    radius, pad = rng.uniform(0.012, 0.028), meshes.ball(rng.uniform(0.6, 0.9))
    frame = [rod(0.23 * at, 0.2 * at + (0, 0.45, 0), radius) for at in _CORNERS]
    slats = np.linspace(-0.2, 0.2, rng.integers(2, 7))
    frame += [rod((x, 0.45, 0.2), (x, 0.9, 0.27), radius) for x in slats]
    back = pad.placed((0, 0.88, 0.26), (0.46, rng.uniform(0.06, 0.4), 0.06))
    seat = pad.placed((0, 0.46, 0), (0.48, 0.07, 0.48))
    return [(joined(frame), palette.any()), (joined([back, seat]), palette.any())]


def sofa(rng: Rng, palette: Palette) -> Parts:
    """A sofa, armchair or bed, with pillows."""
    width, deep, pad = rng.uniform(0.8, 2.2), float(rng.choice([0.9, 0.9, 1.9])), meshes.ball(0.75)
    body = [pad.placed((0, 0.25, 0), (width, 0.45, deep))]
    body += [pad.placed((0, 0.5, deep / 2), (width, 0.9, 0.25))]
    body += [
        pad.placed((x, 0.33, 0), (0.22, 0.65, deep)) for x in (-width / 2, width / 2) if deep < 1
    ]
    places = rng.uniform(-0.35, 0.35, rng.integers(4)) * width
    pillow = meshes.ball(0.5).placed(scale=(0.45, 0.42, 0.15))
    pillows = (pillow.placed((x, 0.65, deep / 2 - 0.3), turn=rng.normal(0, 0.3, 3)) for x in places)
    return [(joined(body), palette.any()), *((each, palette.any()) for each in pillows)]


def shelves(rng: Rng, palette: Palette) -> Parts:
    """A bookcase with books."""
    width, levels = rng.uniform(0.6, 1.4), np.arange(rng.integers(3, 7)) * 0.36
    frame = [box().placed((0, y, 0), (width, 0.03, 0.35)) for y in levels]
    frame += [box().placed((x, 0, 0), (0.03, levels[-1], 0.35)) for x in (-width / 2, width / 2)]
    covers: list[list[Mesh]] = [[] for _ in range(4)]
    for y in levels[:-1]:
        for x in np.arange(0.08 - width / 2, width * rng.uniform(-0.3, 0.45), 0.08):
            size = rng.uniform((0.04, 0.15, 0.15), (0.08, 0.3, 0.3))
            covers[rng.integers(4)].append(box().placed((x, y + 0.03, 0), size))
    return [(joined(each), palette.any()) for each in (frame, *covers) if each]


def lamp(rng: Rng, palette: Palette) -> Parts:
    """A lamp, street light or sign on a stem."""
    path = spline([(0, 0, 0), (0, 0.4, 0), (0, 0.8, 0), (float(rng.choice([0, 0.3])), 1, 0)])
    head = (
        meshes.lathe([0.5, rng.uniform(0.1, 0.5)], [0, 0.8])
        if rng.random() < 0.6
        else meshes.panel()
    )
    stem = joined(
        [tube(path, rng.uniform(0.008, 0.02)), meshes.cylinder().placed(0, (0.15, 0.02, 0.15))]
    )
    head = head.placed(path[-1] - (0, 0.1, 0.02), rng.uniform(0.12, 0.3))
    return [(stem, palette.plain()), (head, palette.any())]


def car(rng: Rng, palette: Palette) -> Parts:
    """A car or van, which drives along x."""
    length, shell = rng.uniform(3.5, 5), meshes.ball(rng.uniform(0.55, 0.85))
    cabin = np.array([length * rng.uniform(0.5, 0.9), rng.uniform(1.1, 2), 1.6])
    body = [shell.placed((0, 0.62, 0), (length, 0.8, 1.8)), shell.placed((-0.2, 1, 0), cabin)]
    glass = shell.placed((-0.2, 1 + cabin[1] / 5, 0), cabin * (0.85, 0.3, 1.01))
    tyre = meshes.ball(0.3).placed(scale=(0.7, 0.7, 0.3))
    tyres = (tyre.placed(at + (0, 0.35, 0)) for at in _CORNERS * (0.3 * length, 0, 0.82))
    paint = palette.plain()._replace(roughness=0.1)
    return [(joined(body), paint), (joined([glass, *tyres]), palette.plain((0.13, 0.14, 0.15)))]


def building(rng: Rng, palette: Palette) -> Parts:
    """A house or block, with a roof or balconies."""
    size = rng.uniform((0.5, 0.5, 0.5), (1.6, 1.4, 1))
    walls = (
        palette.pattern(int(rng.integers(1, 4)))
        if rng.random() < 0.7
        else palette.mottled(repeats=3)
    )
    roof = meshes.lathe([0, 0.78, 0.78, 0], [0, 0, 0, rng.uniform(0.05, 0.5)], 4)
    roof = roof.placed(turn=(0, np.pi / 4, 0)).placed((0, size[1], 0), size)
    floors = np.arange(1, rng.integers(1, 6)) * size[1] / 5
    ledges = [box().placed((0, y, 0), size * (0.7, 0.04, 1.25)) for y in floors]
    return [(box().placed(scale=size), walls), (joined([roof, *ledges]), palette.mottled())]
