"""What surfaces look like: plain paint, drawn patterns, and crops of photos."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from doob_jax.data.images import read_image

GAMMA = 2.2
_SIDE = 256  # of a pattern


class Material(NamedTuple):
    """A surface's look."""

    albedo: np.ndarray  # linear float32 [H, W, 3]; one pixel for plain paint
    roughness: float = 1.0  # below 1 it has highlights
    repeats: tuple[float, float] = (1.0, 1.0)


def clouds(rng: np.random.Generator, side: int = _SIDE, falloff: float = 1.0) -> np.ndarray:
    """Returns fractal noise [side, side] of unit spread. A higher `falloff` is smoother."""
    total = np.zeros((side, side), np.float32)
    for cells in 2 ** np.arange(2, int(np.log2(side)) + 1):
        noise = rng.standard_normal((cells, cells), np.float32) / float(cells) ** falloff
        total += cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
    return (total - total.mean()) / total.std()


def drawing(rng: np.random.Generator, side: int = _SIDE) -> np.ndarray:
    """Returns bool [side, side]: letters, a star or polygon, or a plate with holes."""
    page = np.zeros((side, side), np.uint8)
    kind = rng.integers(3)
    if kind == 0:
        count = int(rng.choice([1, 1, 2, 4, 9]))
        for row in range(1, count + 1):
            text = "".join(rng.choice([*string.ascii_letters, *string.digits], count))
            at, size = (side // 12, int(side * 0.8 * row / count)), side / 32 / count
            cv2.putText(page, text, at, int(rng.integers(5)), size, 255, int(3 * size) + 1)
        return page > 127
    angles = np.linspace(0, 2 * np.pi, 2 * rng.integers(2, 12), endpoint=False) + rng.random()
    radii = np.resize([0.48, rng.uniform(0.15, 0.48)], len(angles)) * rng.uniform(
        0.8, 1, len(angles)
    )
    corners = side * (0.5 + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)])
    cv2.fillPoly(page, [corners.astype(np.int32)], 255)
    for _ in range(rng.integers(1, 12) * (kind == 2)):
        x, y, radius = (side * rng.uniform((0.2, 0.2, 0.03), (0.8, 0.8, 0.12))).astype(int).tolist()
        cv2.circle(page, (x, y), radius, 0, -1)
    return page > 127


class Palette:
    """Draws one scene's materials. Its colours recur, so that neighbours are sometimes alike."""

    def __init__(self, rng: np.random.Generator, photos: Sequence[Path]) -> None:
        self._rng, self._photos = rng, photos
        self._vividness = rng.uniform(0.4, 1)
        self._used: list[Material] = []

    def colour(self, near: Sequence[float] | None = None) -> np.ndarray:
        """Returns any colour, or one `near` another, as it is displayed: RGB from 0 to 1."""
        rng = self._rng
        if near is not None:
            return (near * np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.1, 3))).clip(0.03, 0.95)
        tint = rng.random(3) ** 1.5
        if rng.random() < 0.5:  # most real surfaces are warm
            tint = np.sort(tint)[::-1]
        tint = 1 + (tint / tint.max() - 1) * self._vividness * rng.random() ** 1.2
        return tint * (0.12 + 0.83 * rng.random() ** 0.6)

    def any(self) -> Material:
        """Returns a material for something man-made."""
        rng = self._rng
        if self._used and rng.random() < 0.15:
            return self._used[rng.integers(len(self._used))]
        makers = self.plain, self.mottled, self.pattern, self.picture
        material = makers[rng.choice(4, p=[0.3, 0.32, 0.18, 0.2])]()
        if rng.random() < 0.35:
            material = material._replace(roughness=rng.uniform(0.05, 0.35))
        self._used.append(material)
        return material

    def plain(self, near: Sequence[float] | None = None) -> Material:
        """Returns even paint."""
        return _material(self.colour(near)[None, None])

    def mottled(self, near: Sequence[float] | None = None, repeats: float = 2) -> Material:
        """Returns one colour with a grain, as of wood, stone, cloth or grass."""
        rng = self._rng
        if self._photos and rng.random() < 0.6:
            crop = self._crop(0.12, 0.4)
            grain = np.log(crop + 0.05) - np.log(cv2.GaussianBlur(crop, (0, 0), 4) + 0.05)
            grain = grain * rng.uniform(0.3, 1.3)
        else:
            grain = clouds(rng, falloff=rng.uniform(0, 0.9))[..., None] * rng.uniform(0.03, 0.22)
        stretch = rng.choice([1, 1, 1, 1, 0.25, 4])
        return _material(self.colour(near) * np.exp(grain), (repeats, repeats * stretch))

    def pattern(self, repeats: float = 1) -> Material:
        """Returns painted edges: stripes, checks, tiles, bricks, spots, patches or print."""
        rng = self._rng
        v, u = np.mgrid[:_SIDE, :_SIDE] / _SIDE * rng.integers(1, 9, (2, 1, 1))
        width = rng.uniform(0.04, 0.5)
        kind = rng.integers(7)
        if kind == 2:
            u = u + np.floor(v) * rng.choice([0, 0.5])
        inked = [
            lambda: np.floor(u) * 2 + (u % 1 < width),
            lambda: (np.floor(2 * u) + np.floor(2 * v)) % 2,
            lambda: (u % 1 < width / 4) | (v % 1 < width / 4),
            lambda: np.hypot(u % 1 - 0.5, v % 1 - 0.5) < width,
            lambda: np.digitize(clouds(rng, falloff=rng.uniform(1.2, 2.5)), [-0.6, 0.5]),
            lambda: drawing(rng),
            lambda: (u % 1 < width) + 2 * (v % 1 < width),
        ][kind]()
        inks = np.array([self.colour() for _ in range(rng.integers(2, 5))], np.float32)
        inks += (inks[0] - inks) * rng.choice([0, 0, 0.6])
        wear = np.exp(clouds(rng, falloff=0.5)[..., None] * rng.uniform(0, 0.08))
        return _material(inks[inked.astype(int) % len(inks)] * wear, (repeats, repeats))

    def picture(self) -> Material:
        """Returns a print of a photo, or a pattern if there are no photos."""
        return _material(self._crop(0.4, 1)) if self._photos else self.pattern()

    def _crop(self, least: float, most: float) -> np.ndarray:
        rng = self._rng
        photo = read_image(self._photos[int(rng.integers(len(self._photos)))])
        size = np.ceil(np.multiply(photo.shape[:2], rng.uniform(least, most))).astype(int)
        top, left = rng.integers(photo.shape[:2] - size + 1)
        crop = photo[top : top + size[0], left : left + size[1]]
        shape = np.minimum(size[::-1], 2 * _SIDE).tolist()
        return cv2.resize(crop, shape, interpolation=cv2.INTER_AREA) / np.float32(255)


def _material(shown: np.ndarray, repeats: tuple[float, float] = (1, 1)) -> Material:
    return Material(shown.astype(np.float32).clip(0.05, 0.96) ** GAMMA, repeats=repeats)
