"""Generated clips of shapes that are cut from photos, and move over photos.

Many are cut from the very photo that they cross, and some are windows, so only motion can show
their outline and its side. Some cross a photo that ripples like water, whose flow is as broken as
at a boundary. The labels say nothing of the photos' own boundaries.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.images import read_image
from doob_jax.data.labels import regions
from doob_jax.data.labels.masks import from_masks
from doob_jax.datasets.drawings import cut_out

_SHAPE = (288, 384)
_CENTRE = np.array(_SHAPE[::-1]) / 2
_EXPOSURES = np.array([-0.33, 0, 0.33])  # times at which a blurred frame is sampled


class _Ripples(NamedTuple):
    waves: np.ndarray  # complex64 [H, W, 3]: shifts in x and y, and the change in brightness
    rate: float  # radians a frame

    def on(self, colours: np.ndarray, time: float) -> np.ndarray:
        """Returns `colours` [H, W, 3] as they are seen through the ripples."""
        x, y, light = cv2.split((self.waves * np.complex64(np.exp(1j * self.rate * time))).real)
        rows, columns = np.indices(_SHAPE, np.float32)
        moved = cv2.remap(
            colours, columns + x, rows + y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        return moved * (1 + light[..., None])


class _Layer(NamedTuple):
    photo: np.ndarray
    mask: np.ndarray  # float32, of the frame's shape
    placed: np.ndarray  # 3×3, from the first frame's (x, y) to the photo's
    motion: np.ndarray  # in a frame: x, y, turn and the logarithm of zoom
    ripples: _Ripples | None = None

    def at(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the layer's colours [H, W, 3] and opacity [H, W]."""
        *shift, turn, zoom = time * self.motion
        back = cv2.getRotationMatrix2D(_CENTRE.tolist(), np.degrees(turn), np.exp(zoom))
        back = np.r_[back, [[0, 0, 1]]] @ np.c_[np.eye(3, 2), [-shift[0], -shift[1], 1]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        colours = cv2.warpAffine(
            self.photo, (self.placed @ back)[:2], _SHAPE[::-1], None, flags, cv2.BORDER_REFLECT
        )
        return (
            self.ripples.on(colours, time) if self.ripples else colours,
            cv2.warpAffine(self.mask, back[:2], _SHAPE[::-1], None, flags, cv2.BORDER_REPLICATE),
        )


def make_clip(
    seed: int, photos: Sequence[Path], length: int
) -> Iterator[tuple[np.ndarray, Annotation]]:
    """Yields RGB frames with their labels. One clip in five is a plain pan."""
    rng = np.random.default_rng(seed)
    camera = rng.choice([0, 1, 3]) * rng.normal(size=4) * (1, 0.5, 0.001, 0.002)
    ground = read_image(photos[rng.choice(len(photos))])
    layers = [_layer(rng, ground, np.ones(_SHAPE), camera)]
    if rng.random() < 0.35:
        layers[0] = layers[0]._replace(ripples=_ripples(rng))
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        heading = rng.uniform(0, 2 * np.pi)
        own = np.exp(rng.uniform(-0.6, 2)) * np.array([np.cos(heading), np.sin(heading)])
        mask = cv2.GaussianBlur(
            cut_out(rng, _SHAPE).astype(np.float32), (0, 0), rng.uniform(0.4, 1)
        )
        is_window = len(layers) == 1 and rng.random() < 0.2
        photo = ground if rng.random() < 0.5 else read_image(photos[rng.choice(len(photos))])
        motion = camera + np.r_[own, rng.normal(size=2) * (0.008, 0.004)]
        layers.append(_layer(rng, photo, 1 - mask if is_window else mask, motion))
    shutter, noise = rng.choice([0, 1]) * rng.random(), rng.uniform(0, 3)
    for time in np.arange(length) - length / 2:
        moments = [_compose(layers, each) for each in np.unique(time + shutter * _EXPOSURES)]
        image = np.mean([each for each, _ in moments], 0)
        image += noise * rng.standard_normal((*_SHAPE, 1), np.float32)
        lines = from_masks(moments[len(moments) // 2][1], range(len(layers), 0, -1))
        yield image.clip(0, 255).round().astype(np.uint8), regions.near_lines(lines)


def _layer(
    rng: np.random.Generator, photo: np.ndarray, mask: np.ndarray, motion: np.ndarray
) -> _Layer:
    size = np.array(photo.shape[1::-1])
    scale = min(size / _SHAPE[::-1]) * rng.uniform(0.6, 1)
    corner = rng.random(2) * (size - scale * 2 * _CENTRE)
    placed = np.c_[scale * np.eye(3, 2), [*corner, 1]]
    return _Layer(photo, mask.astype(np.float32), placed, motion)


def _ripples(rng: np.random.Generator) -> _Ripples:
    """Makes waves that are wider than they are high, below a random row."""
    height = np.exp(rng.uniform(1.2, 3))
    cells = np.ceil(np.divide(_SHAPE, (height, height * rng.uniform(1, 4)))).astype(int)
    noise = rng.standard_normal((*cells, 6), np.float32)
    waves = cv2.resize(noise, _SHAPE[::-1], interpolation=cv2.INTER_CUBIC).view(np.complex64)
    sizes = height * rng.uniform(0.1, 0.5, 2), [rng.uniform(0, 0.2)]
    below = ((np.arange(_SHAPE[0]) - rng.uniform(-0.5, 0.6) * _SHAPE[0]) / 30).clip(0, 1)
    strength = (below[:, None, None] * np.concatenate(sizes)).astype(np.float32)
    return _Ripples(waves * strength, rng.uniform(0.2, 1.2))


def _compose(layers: list[_Layer], time: float) -> tuple[np.ndarray, np.ndarray]:
    image, ids = np.zeros((*_SHAPE, 3), np.float32), np.zeros(_SHAPE, np.uint8)
    for number, layer in enumerate(layers):
        colours, opacity = layer.at(time)
        image += opacity[..., None] * (colours - image)
        ids[opacity > 0.5] = number
    return image, ids
