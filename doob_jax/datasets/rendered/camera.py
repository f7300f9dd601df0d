"""From traced light to a photo: soft light, sky, haze, a lens, a sensor and JPEG."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from doob_jax.compilation import compiled
from doob_jax.datasets.rendered.materials import GAMMA
from doob_jax.datasets.rendered.meshes import unit
from doob_jax.datasets.rendered.tracing import Traced


class Settings(NamedTuple):
    """What stays the same through a clip."""

    lamp: np.ndarray  # RGB strength of the direct light
    ambient: np.ndarray  # and of the soft light
    window: np.ndarray  # the direction that the soft light favours
    haze: float  # a metre
    brightness: float  # the mean level that exposure aims for
    contrast: float
    focus: float  # the share of the first frame's outlines that is in front of the plane in focus
    defocus: float  # σ in pixels of the blur at infinity
    shutter: float  # the share of a frame's time for which it is open
    softness: float  # σ in pixels
    sharpening: float
    noise: float  # σ in levels
    quality: int

    @classmethod
    def random(cls, rng: np.random.Generator, size: tuple[int, int]) -> Self:
        """Returns anything from a sunny, crisp picture to a dull, soft and noisy one."""
        lamp, warmth = rng.choice([0.1, 1, 1, 1]) * rng.uniform(0.3, 0.9), rng.normal(0.05, 0.1)
        return cls(
            lamp=lamp * np.exp(warmth * np.array([1, 0, -1])),
            ambient=(1 - lamp) * np.exp(rng.normal(0, 0.06, 3)),
            window=unit(rng.normal((0, 1, -0.6), 0.6)) * rng.uniform(0.35, 0.75),
            haze=rng.uniform(0, 0.07) ** 2,
            brightness=rng.uniform(0.32, 0.58),
            contrast=rng.uniform(0, 0.6),
            focus=rng.uniform(0.15, 0.6),
            defocus=rng.choice([0, 0, 0, 1]) * rng.uniform(1, 5) * max(size) / 480,
            shutter=float(rng.choice([0, 0.3, 0.7])),
            softness=rng.uniform(0.25, 0.6) * (max(size) / 480) ** rng.random(),
            sharpening=rng.choice([0, 1]) * rng.random(),
            noise=rng.uniform(0.5, 2.2) ** 2,
            quality=int(rng.integers(65, 98)),
        )


class Developer:
    """Turns one clip's frames into JPEG files. The first sets the exposure and the focus."""

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self._settings, self._rng = settings, rng
        self._metered: tuple[float, float, float] | None = None

    def __call__(
        self, traced: Traced, sky: np.ndarray, depth: np.ndarray, flow: np.ndarray | None
    ) -> bytes:
        """`sky` is linear RGB [H, W, 3], and `flow` is None for a still."""
        settings, is_solid = self._settings, traced.objects > 0
        arrived = _soften(traced.ambient.clip(0, 2), traced.position, traced.normal, depth)
        usual = self._metered[0] if self._metered else float(np.median(arrived)) + 0.05
        arrived = np.where(is_solid[..., None], 0.08 + (arrived / usual) ** 1.3, 1)
        soft = arrived * (1 + traced.normal @ settings.window)[..., None] * settings.ambient
        light = traced.albedo * cv2.GaussianBlur(soft, (0, 0), 0.5) + traced.direct * settings.lamp
        hazy = (1 - np.exp(-settings.haze * depth * is_solid))[..., None]
        light += hazy * (sky.mean((0, 1)) - light) + (1 - traced.coverage[..., None]) * sky
        light = light.astype(np.float32).clip(0)
        if not self._metered:
            gain = (settings.brightness / (light ** (1 / GAMMA)).mean().clip(0.05)) ** GAMMA
            subjects = depth[_outlines(depth)]
            focus = np.quantile(subjects if subjects.size else depth, settings.focus)
            self._metered = usual, float(gain), float(focus)
        _, gain, focus = self._metered
        if settings.defocus:
            light = _defocus(light, settings.defocus * (1 - focus / depth).clip(0, 1))
        if flow is not None and settings.shutter:
            light = _smear(light, flow * float(settings.shutter))
        return self._record(cv2.GaussianBlur(light * np.float32(gain), (0, 0), settings.softness))

    def _record(self, light: np.ndarray) -> bytes:
        settings = self._settings
        shown = np.tanh(light) ** (1 / GAMMA)
        shown += settings.contrast * (shown**2 * (3 - 2 * shown) - shown)
        shown += settings.sharpening * (shown - cv2.GaussianBlur(shown, (0, 0), 1.2))
        levels = 255 * shown + settings.noise * self._rng.standard_normal(shown.shape, np.float32)
        image = levels.round().clip(0, 255).astype(np.uint8)[..., ::-1]
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, settings.quality])[
            1
        ].tobytes()


@compiled
def _soften(
    light: np.ndarray, position: np.ndarray, normal: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """Averages noisy light [H, W, 3] over each surface, with taps that spread at each pass."""
    height, width = depth.shape
    for step in (1, 2, 4, 8, 3, 1):
        mixed = np.zeros_like(light)
        for y, x in np.ndindex(height, width):
            total = 0.0
            for v in range(y - step, y + step + 1, step):
                for u in range(x - step, x + step + 1, step):
                    if not (0 <= v < height and 0 <= u < width):
                        continue
                    facing = off = 0.0
                    for axis in range(3):
                        facing += normal[y, x, axis] * normal[v, u, axis]
                        off += normal[y, x, axis] * (position[v, u, axis] - position[y, x, axis])
                    weight = max(facing, 0) ** 2 / (1 + (150 * off / depth[y, x]) ** 4) + 1e-4
                    total += weight
                    for axis in range(3):
                        mixed[y, x, axis] += weight * light[v, u, axis]
            for axis in range(3):
                mixed[y, x, axis] /= total
        light = mixed
    return light


def _outlines(depth: np.ndarray) -> np.ndarray:
    return cv2.dilate(depth, np.ones((3, 3))) > 1.1 * depth


def _defocus(light: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Blurs each pixel by its σ, leaving out what is sharper, since that lies in front."""
    for sigma in (0.7, 1.4, 2.8, 5.6):
        weight = (2 * sigmas / sigma - 1).clip(0, 1).astype(np.float32)
        spread = cv2.GaussianBlur(
            np.dstack([light * weight[..., None], weight]), (0, 0), 0.87 * sigma
        )
        light = light + weight[..., None] * (spread[..., :3] / (spread[..., 3:] + 1e-6) - light)
    return light


def _smear(light: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Blurs along `motion` [H, W, 2], as (x, y), which is centred on the frame's own time."""
    motion = cv2.GaussianBlur(motion, (0, 0), 1.5)
    grid = np.indices(light.shape[:2], np.float32)[::-1]
    taps = (
        grid + share * motion.transpose(2, 0, 1)
        for share in np.linspace(-0.5, 0.5, 7, dtype=np.float32)
    )
    return np.mean(
        [cv2.remap(light, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for x, y in taps], 0
    )
