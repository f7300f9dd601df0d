"""Beyond the paper: a small network that places each boundary to the pixel.

Edgelets say which borders are occlusions, but often lie a pixel or two from the true outline. For
each pixel near a likely edgelet, a perceptron reads several edge maps there and around it.
"""

from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from doob_jax.compilation import compiled
from doob_jax.video.stages.analysis import Analysis
from doob_jax.video.stages.features import blur, texture
from doob_jax.video.stages.flow import magnitude
from doob_jax.video.stages.painting import paint, paint_normals
from doob_jax.video.stages.supervoxels import perceptual

_LIKELY = 0.12  # pixels with no edgelet this probable within reach are not boundaries
_REACH = np.ones((7, 7), np.uint8)
_OFFSETS = np.array([(0, 0), (0, 2), (0, -2), (2, 0), (-2, 0), (0, 5), (0, -5), (5, 0), (-5, 0)])
_WIDTHS = (64, 32, 1)
_BLOCK = 4096  # pixels decided at once; one size means one compilation
_BATCH = 512
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.1

Layers = list[tuple[Any, Any]]  # each one's kernel and bias


class Evidence(NamedTuple):
    """What the network reads in one frame."""

    pixels: np.ndarray  # [N], the flat indices of the pixels to decide
    edges: np.ndarray  # [H, W, A], read at the pixel and around it
    context: np.ndarray  # [H, W, B], read at the pixel

    def rows(self, pixels: np.ndarray) -> np.ndarray:
        """Returns the network's inputs for some of the pixels."""
        return _gather(self.edges, self.context, pixels)


class Refiner(NamedTuple):
    """Gives each pixel its probability of lying within a pixel of a boundary."""

    layers: Layers

    def __call__(self, evidence: Evidence) -> np.ndarray:
        boundary = np.zeros(evidence.edges.shape[:2], np.float32)
        for start in range(0, len(evidence.pixels), _BLOCK):
            pixels = np.resize(evidence.pixels[start : start + _BLOCK], _BLOCK)
            boundary.ravel()[pixels] = _probabilities(self.layers, evidence.rows(pixels))
        return boundary


def gather_evidence(
    rgb: np.ndarray, analysis: Analysis, confidences: np.ndarray | None, probabilities: np.ndarray
) -> Evidence:
    """Returns a frame's evidence, given its regions' classes and its edgelets' probabilities."""
    painted = paint(analysis.edgelets, probabilities)
    colour = perceptual(rgb)
    grain = texture(colour[..., 0]).sum(axis=2)
    colour[..., 0] = 16 * np.sqrt(colour[..., 0])  # shadows hold boundaries too
    fine, coarse = blur(colour, 0.7), blur(colour, 2)
    motion, strength = np.split(analysis.maps.astype(np.float32), [2], axis=2)
    motion = motion / (np.quantile(magnitude(motion[::4, ::4]), 0.99) + 0.2)
    edges = [
        blur(painted, 0.7),
        blur(painted, 2),
        np.sqrt(_steepness(fine)),
        np.sqrt(_steepness(coarse)),
        fine[..., 0] - coarse[..., 0],
        _steepness(blur(grain, 2)),
        np.sqrt(_steepness(motion)),
        strength[..., 0],
    ]
    context = [fine[..., 0], blur(grain, 4), blur(painted, 8), np.sqrt(magnitude(motion))]
    if confidences is not None:
        classes = blur(confidences[analysis.edgelets.regions], 1.5)
        wider = blur(classes, 4)
        edges += [np.sqrt(_steepness(classes)), _steepness(wider)]
        context += [classes, wider]
    pixels = np.flatnonzero(cv2.dilate(painted, _REACH) >= _LIKELY)
    return Evidence(pixels, cv2.merge(edges), np.dstack(context))


def refine(
    refiner: Refiner,
    rgb: np.ndarray,
    analysis: Analysis,
    confidences: np.ndarray | None,
    means: np.ndarray,
) -> np.ndarray:
    """Returns [H, W, 3], probability and a vector (x, y) towards the occluder, from the edgelets'
    mean probabilities and ownership votes [E, 2]."""
    probabilities, votes = means.T
    boundary = refiner(gather_evidence(rgb, analysis, confidences, probabilities))
    return np.dstack([boundary, paint_normals(analysis.edgelets, probabilities * votes)])


def fit(rows: np.ndarray, targets: np.ndarray, steps: int, seed: int) -> Refiner:
    """Trains on inputs [N, F] and whether each pixel is within a pixel of the truth [N]."""
    import optax

    generator = np.random.default_rng(seed)
    mean, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-4
    sizes = (rows.shape[1], *_WIDTHS)
    layers = [
        (
            np.float32(generator.normal(0, inputs**-0.5, (inputs, outputs))),
            np.zeros(outputs, np.float32),
        )
        for inputs, outputs in zip(sizes, _WIDTHS, strict=False)
    ]
    schedule = optax.cosine_decay_schedule(_LEARNING_RATE, steps)
    optimiser = optax.adamw(schedule, weight_decay=_WEIGHT_DECAY)

    @jax.jit
    def train(layers: Layers, rows: jax.Array, targets: jax.Array, batches: jax.Array) -> Layers:
        def loss(layers: Layers, batch: jax.Array) -> jax.Array:
            logits = _logits(layers, rows[batch])
            return optax.sigmoid_binary_cross_entropy(logits, targets[batch]).mean()

        def step(carried: tuple[Layers, Any], batch: jax.Array) -> tuple[tuple[Any, Any], None]:
            layers, state = carried
            updates, state = optimiser.update(jax.grad(loss)(layers, batch), state, layers)
            return (optax.apply_updates(layers, updates), state), None

        return jax.lax.scan(step, (layers, optimiser.init(layers)), batches)[0][0]

    batches = generator.integers(len(rows), size=(steps, _BATCH), dtype=np.int32)
    trained = train(layers, (rows - mean) / spread, np.float32(targets), batches)
    (kernel, bias), *rest = jax.device_get(trained)
    return Refiner([(kernel / spread[:, None], bias - (mean / spread) @ kernel), *rest])


@jax.jit
def _probabilities(layers: Layers, rows: jax.Array) -> jax.Array:
    return jax.nn.sigmoid(_logits(layers, rows))


def _logits(layers: Layers, rows: jax.Array) -> jax.Array:
    for kernel, bias in layers[:-1]:
        rows = jax.nn.relu(rows @ kernel + bias)
    kernel, bias = layers[-1]
    return (rows @ kernel + bias)[:, 0]


@compiled(fastmath=True)
def _gather(edges: np.ndarray, context: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    height, width, channels = edges.shape
    start = len(_OFFSETS) * channels
    rows = np.empty((len(pixels), start + context.shape[2] + 1), np.float32)
    for index in range(len(pixels)):
        y, x = divmod(pixels[index], width)
        for point in range(len(_OFFSETS)):
            row = min(max(y + _OFFSETS[point, 0], 0), height - 1)
            column = min(max(x + _OFFSETS[point, 1], 0), width - 1)
            for channel in range(channels):
                rows[index, point * channels + channel] = edges[row, column, channel]
        for channel in range(context.shape[2]):
            rows[index, start + channel] = context[y, x, channel]
        rows[index, -1] = y / height
    return rows


@compiled(fastmath=True)
def _steepness(maps: np.ndarray) -> np.ndarray:
    """Returns the size of the step from each pixel to its right and lower neighbours."""
    height, width = maps.shape[:2]
    maps = maps.reshape(height, width, -1)
    steps = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            right, below, total = min(x + 1, width - 1), min(y + 1, height - 1), np.float32(0)
            for channel in range(maps.shape[2]):
                total += (maps[y, right, channel] - maps[y, x, channel]) ** 2
                total += (maps[below, x, channel] - maps[y, x, channel]) ** 2
            steps[y, x] = np.sqrt(total)
    return steps
