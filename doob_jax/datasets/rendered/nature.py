"""Living things and rocks. Each stands on the origin, at any size."""

from collections.abc import Iterable

import numpy as np

from doob_jax.datasets.rendered import meshes
from doob_jax.datasets.rendered.furnishings import Parts, Rng
from doob_jax.datasets.rendered.materials import Palette
from doob_jax.datasets.rendered.meshes import Mesh, joined, spline, tube

GREEN, BARK, STONE, SKIN = (0.3, 0.45, 0.2), (0.38, 0.3, 0.22), (0.5, 0.48, 0.44), (0.7, 0.52, 0.42)


def rock(rng: Rng, palette: Palette) -> Parts:
    """A boulder, or a clipped bush."""
    shape = meshes.lump(rng, rng.uniform(0.08, 0.25)).placed(scale=rng.uniform(0.5, 1, 3))
    return [(shape, palette.mottled(STONE if rng.random() < 0.6 else GREEN, 2))]


def tuft(rng: Rng, palette: Palette) -> Parts:
    """Long leaves from one root, as of grass or a palm, and sometimes their pot."""
    leaf = meshes.blade(rng.uniform(0.04, 0.3), rng.uniform(0.4, 1.8), rng.uniform(0.7, 1.6))
    turns = rng.uniform(0, (0.7, 7, 0.2), (rng.integers(5, 22), 3))
    leaves = joined(leaf.placed(0, rng.uniform(0.5, 1), turn) for turn in turns)
    parts = [(leaves, palette.mottled(GREEN))]
    if rng.random() < 0.3:
        parts.append((meshes.cylinder(0.65).placed((0, -0.3, 0), 0.3), palette.any()))
    return parts


def flower(rng: Rng, palette: Palette) -> Parts:
    """Whorls of overlapping petals on a stalk."""
    petal = meshes.blade(rng.uniform(0.2, 0.9), rng.uniform(0.2, 1), rng.uniform(1, 2))
    petals = [
        petal.placed(0, size * rng.uniform(0.9, 1.1), rng.normal((1.1 * size, angle, 0), 0.12))
        for size in np.linspace(1, 0.5, rng.integers(1, 4))
        for angle in np.linspace(0, 2 * np.pi, rng.integers(6, 15))[1:] + rng.random()
    ]
    top, nod = (0, rng.uniform(1.2, 3), 0), rng.normal((-0.7, 0, 0), 0.5)
    stalk = spline(np.array([(0, 0, 0), rng.normal(np.divide(top, 2), 0.15), top]))
    return [
        (joined(petals).placed(top, turn=nod), palette.mottled()),
        (meshes.ball().placed(top, 0.45), palette.mottled(repeats=2)),
        (joined([tube(stalk, 0.045), _leaves(rng, stalk[4:22:7], 0.9)]), palette.mottled(GREEN)),
    ]


def tree(rng: Rng, palette: Palette) -> Parts:
    """Forking branches: bare, in leaf, or under a dense crown."""
    branches: list[Mesh] = []
    tips: list[np.ndarray] = []

    def grow(
        start: np.ndarray, heading: np.ndarray, length: float, radius: float, forks: int
    ) -> None:
        end = start + length * heading
        path = spline([start, rng.normal((start + end) / 2, length / 14), end], 8)
        branches.append(tube(path, np.linspace(radius, 0.7 * radius, 8), 8))
        tips.extend(path[3::2] if forks < 2 else [])
        for _ in range(rng.integers(2, 4) if forks else 0):
            onward = meshes.unit(heading + rng.normal((0, 0.1, 0), 0.5))
            grow(path[rng.integers(5, 8)], onward, 0.75 * length, 0.65 * radius, forks - 1)

    grow(np.zeros(3), np.array([0, 1, 0]), 1, rng.uniform(0.04, 0.11), int(rng.integers(2, 4)))
    parts, season = [(joined(branches), palette.mottled(BARK, 2))], rng.random()
    if season < 0.45:
        parts.append((_leaves(rng, tips, rng.uniform(0.25, 0.5)), palette.mottled(GREEN)))
    elif season < 0.8:
        mass = meshes.lump(rng, 0.22)
        crown = (
            mass.placed(at, rng.uniform(0.6, 1), rng.random(3) * 7)
            for at in tips[:: len(tips) // 6]
        )
        parts.append((joined(crown), palette.mottled(GREEN, 3)))
    return parts


def person(rng: Rng, palette: Palette) -> Parts:
    """A person or doll, in any pose."""
    girth, sway = rng.uniform(0.8, 1.5), rng.uniform(0.05, 0.2)
    trunk = meshes.ball(0.35).placed((0, 1.17, 0), (0.36 * girth, 0.66, 0.23 * girth))
    arms = [_limb(rng, (0.19 * girth * x, 1.43, 0), 0.62, 0.055 * girth, 0.9) for x in (-1, 1)]
    legs = [_limb(rng, (0.09 * girth * x, 0.95, 0), 0.95, 0.09 * girth, 2 * sway) for x in (-1, 1)]
    head = meshes.ball().placed(scale=np.multiply((0.18, 0.24, 0.2), rng.choice([1, 1, 1.6])))
    hands = [meshes.ball(rings=9).placed(arm.vertices[-1], 0.09) for arm in arms]
    hair = head.placed((0, 1.66, 0.02), rng.uniform(0.9, 1.3, 3))
    return [
        (joined([trunk, *arms]), palette.any()),
        (joined(legs), palette.any()),
        (joined([head.placed((0, 1.61, -0.01)), *hands]), palette.plain(SKIN)),
        (hair, palette.mottled(BARK)),
    ]


def animal(rng: Rng, palette: Palette) -> Parts:
    """A beast on four legs, or a soft toy, which walks along x."""
    height, girth = rng.uniform(0.3, 0.9), rng.uniform(0.35, 0.65)
    head = np.array([0.7, height + rng.uniform(-0.1, 0.6), rng.normal(0, 0.15)])
    ear = meshes.blade(0.6, 0.3, 1)
    pieces = [
        meshes.lump(rng, 0.07).placed((0, height, 0), (1.15, girth, girth)),
        meshes.rod((0.35, height, 0), head, girth / 4),
        meshes.lump(rng, 0.1).placed(head, rng.uniform(0.25, 0.45, 3)),
        _limb(rng, (-0.55, height, 0), 0.5, 0.035, 1),
        *(ear.placed(head, 0.35, (side, 0, 0)) for side in (-0.6, 0.6)),
        *(
            _limb(rng, (x, height, z * girth), height, girth / 5, 0.25)
            for x in (-0.35, 0.35)
            for z in (-0.25, 0.25)
        ),
    ]
    return [(joined(pieces), palette.mottled(BARK) if rng.random() < 0.5 else palette.any())]


def _limb(rng: Rng, joint: tuple[float, ...], length: float, radius: float, swing: float) -> Mesh:
    bones = meshes.unit(rng.normal((0, -1, 0), swing, (2, 3))) * length / 2
    path = spline(np.cumsum([joint, *bones], axis=0), 12)
    return tube(path, radius * np.linspace(1, 0.6, 12), 12)


def _leaves(rng: Rng, places: Iterable[np.ndarray], size: float) -> Mesh:
    leaf = meshes.blade(rng.uniform(0.3, 0.8), rng.uniform(0.3, 1.2), rng.uniform(0.7, 1.2))
    return joined(
        leaf.placed(at, size * rng.uniform(0.6, 1), rng.uniform(0, (2, 7, 1))) for at in places
    )
