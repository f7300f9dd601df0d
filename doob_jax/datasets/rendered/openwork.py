"""Things that are seen through, which a painted grid could be taken for."""

import numpy as np

from doob_jax.datasets.rendered.furnishings import Parts, Rng
from doob_jax.datasets.rendered.materials import Palette
from doob_jax.datasets.rendered.meshes import Mesh, box, joined, rod


def pierced(rng: Rng, width: float, height: float, thickness: float) -> Mesh:
    """Returns a slab that stands on the origin, across z, with openings that bars divide."""
    bar = min(width, height) * np.exp(rng.uniform(np.log(0.008), np.log(0.04)))
    across = _solid_spans(rng, width, int(rng.integers(1, 4)), bar)
    upward = _solid_spans(rng, height, int(rng.choice([1, 1, 1, 2])), bar)
    posts = (box().placed(((a + b - width) / 2, 0, 0), (b - a, height, 1)) for a, b in across)
    rails = (box().placed((0, a, 0), (width, b - a, 0.98)) for a, b in upward)
    return joined([*posts, *rails]).placed(scale=(1, 1, thickness))


def _solid_spans(rng: Rng, length: float, openings: int, bar: float) -> list[np.ndarray]:
    """Returns the (start, end) of the frame and of each bar along one side."""
    pitch = length / openings
    margin = pitch * rng.uniform(0.03, 0.2)
    gap = pitch - 2 * margin
    panes = rng.integers(1, np.clip(gap / bar // 4, 1, 7), endpoint=True)
    frames = [(at - margin, at + margin) for at in pitch * np.arange(openings + 1)]
    middles = np.add.outer(pitch * np.arange(openings), margin + gap * np.arange(1, panes) / panes)
    bars = [(at - bar / 2, at + bar / 2) for at in middles.ravel()]
    return [np.clip(span, 0, length) for span in frames + bars]


def screen(rng: Rng, palette: Palette) -> Parts:
    """A window frame, gate or pierced board."""
    shape = pierced(rng, rng.uniform(0.6, 2), 1, rng.uniform(0.005, 0.03))
    return [(shape, palette.plain() if rng.random() < 0.6 else palette.any())]


def basket(rng: Rng, palette: Palette) -> Parts:
    """A basket or cage with open sides."""
    width, deep = rng.uniform((0.8, 0.5), (2, 1))
    side, end = (pierced(rng, each, 1, 0.012) for each in (width, deep))
    walls = [side.placed((0, 0, z)) for z in (-deep / 2, deep / 2)[: rng.integers(1, 3)]]
    walls += [end.placed((x, 0, 0), turn=(0, np.pi / 2, 0)) for x in (-width / 2, width / 2)]
    return [(joined([*walls, box().placed(scale=(width, 0.02, deep))]), palette.plain())]


def trellis(rng: Rng, palette: Palette) -> Parts:
    """Laths or wires that cross aslant."""
    width, pitch = rng.uniform((0.8, 0.12), (2.5, 0.35))
    radius, slope = pitch * rng.uniform(0.04, 0.14), rng.uniform(0.6, 1.2)
    laths = []
    for foot in np.arange(pitch / 2 - slope, width - pitch / 4, pitch):
        y = np.clip([-foot / slope, (width - foot) / slope], 0, 1)
        x = foot + slope * y - width / 2
        for way in 1, -1:
            start, end = np.c_[way * x, y, np.full(2, way * radius / 2)]
            laths.append(rod(start, end, radius))
    return [(joined(laths), palette.mottled())]
