"""Seeded training crops, with boundaries kept thin and θ kept true."""

import dataclasses
import math
from typing import NamedTuple

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.data.annotations import Annotation


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """What may vary between crops of one image. The defaults change nothing but the place."""

    crop: int = 320  # side of the square, in pixels
    flip: bool = False  # mirror half the crops
    quarter_turns: bool = False  # turn by 0°, 90°, 180° or 270°
    zoom: tuple[float, float] = (1.0, 1.0)  # range of the scale, log-uniform
    stretch: float = 1.0  # largest change of the aspect ratio
    tilt: float = 0.0  # largest rotation, in degrees
    colour: float = 0.0  # strength of the changes to gain, gamma and saturation


class SoftLabels(NamedTuple):
    """A teacher's prediction for a whole image."""

    boundary: np.ndarray  # [H, W] probabilities
    arrows: np.ndarray  # [H, W, 2] tangents, shorter where the teacher is less sure of the side


Labels = Annotation | list[Annotation] | SoftLabels  # a list stands for its annotators' mean


class Crop(NamedTuple):
    """One training example, [S, S] but for the image."""

    image: np.ndarray  # uint8 [S, S, 3]
    valid: np.ndarray  # bool; false where the crop reaches past the image
    boundary: np.ndarray  # bool, or float32 from a teacher or several annotators
    theta: np.ndarray  # float32; NaN where there is none or it is unknown
    ignore: np.ndarray  # bool; true where the labels say nothing
    length: np.ndarray | None = None  # of such labels' arrows
    blend: np.ndarray | None = None  # a scalar; see `FusionNet`


def _warp_lines(
    annotation: Annotation, affine: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [side, side] boundary and θ under a 2×3 map of (x, y).

    Resampling would break or thicken the lines, so each link between neighbouring boundary pixels
    is drawn afresh.
    """
    padded = np.pad(annotation.boundary, 1)
    y, x = np.divmod(np.flatnonzero(annotation.boundary), annotation.boundary.shape[1])
    steps = np.array([(0, 0), (1, 0), (0, 1), (1, 1), (-1, 1)])
    pixel, link = np.nonzero(padded[y[:, None] + 1 + steps[:, 1], x[:, None] + 1 + steps[:, 0]])
    linear, shift = affine[:, :2], affine[:, 2]
    origins = np.stack([x[pixel], y[pixel]], axis=1)
    starts = np.floor(origins @ linear.T + shift + 0.5)
    moves = np.floor((origins + steps[link]) @ linear.T + shift + 0.5) - starts
    lengths = np.abs(moves).max(axis=1).clip(min=1).astype(int)
    line = np.repeat(np.arange(len(starts)), lengths)
    along = (np.arange(len(line)) - (lengths.cumsum() - lengths)[line]) / lengths[line]
    points = np.rint(starts[line] + along[:, None] * moves[line]).astype(int)
    inside = ((points >= 0) & (points < side)).all(axis=1)
    (columns, rows), source = points[inside].T, pixel[line[inside]]

    boundary = np.zeros((side, side), bool)
    boundary[rows, columns] = True
    theta = np.full((side, side), np.nan, np.float32)
    if annotation.theta is not None:
        angles = annotation.theta[y[source], x[source]]
        only_scales = np.array_equal(linear, linear[0, 0] * np.eye(2))  # then θ stays exact
        theta[rows, columns] = angles if only_scales else orientation.transform(angles, linear)
    return boundary, theta


def resize_annotation(annotation: Annotation, shape: tuple[int, ...]) -> Annotation:
    """Returns the labels of the image resized to `shape` (H, W)."""
    if annotation.boundary.shape == shape:
        return annotation
    scales = np.divide(shape, annotation.boundary.shape)[::-1]
    lines = _warp_lines(annotation, np.c_[np.diag(scales), (scales - 1) / 2], max(shape))
    boundary, theta = (each[: shape[0], : shape[1]] for each in lines)
    resized = Annotation(
        boundary, None if annotation.theta is None else np.where(boundary, theta, 0)
    )
    if annotation.ignore is None:
        return resized
    return resized.ignoring(cv2.resize(annotation.ignore.astype(np.uint8), shape[::-1]) > 0)


def _warp_mean(
    annotations: list[Annotation], affine: np.ndarray, side: int
) -> tuple[np.ndarray, ...]:
    """Returns the share of annotators who mark each pixel, and their mean arrow's θ and length."""
    lines, thetas = map(
        np.stack, zip(*(_warp_lines(each, affine, side) for each in annotations), strict=True)
    )
    counts = np.isfinite(thetas).sum(0)
    known = counts > 0
    x, y = (np.nansum(part, 0) for part in orientation.tangent(thetas[:, known]))
    theta, length = thetas[0].copy(), np.ones((side, side), np.float32)
    theta[known], length[known] = orientation.from_tangent(x, y), np.hypot(x, y) / counts[known]
    return lines.mean(0, np.float32), theta, length


def _warp_soft(labels: SoftLabels, affine: np.ndarray, side: int) -> tuple[np.ndarray, ...]:
    """Returns [side, side] probabilities, θ and lengths under a 2×3 map of (x, y)."""
    boundary, arrows = (
        cv2.warpAffine(each, affine, (side, side), borderMode=cv2.BORDER_REFLECT) for each in labels
    )
    x, y = cv2.split(arrows)
    theta = orientation.transform(orientation.from_tangent(x, y), affine[:, :2])
    return boundary, theta, np.sqrt(x * x + y * y)  # OpenCV's rounding varies with the address


def _random_affine(
    shape: tuple[int, ...], scale: float, options: Augmentation, rng: np.random.Generator
) -> np.ndarray:
    """Returns the 2×3 map from the image's (x, y) to the crop's."""
    scale *= math.exp(rng.uniform(*np.log(options.zoom)))
    stretch = options.stretch ** rng.uniform(-0.5, 0.5)
    scales = np.array([scale * stretch, scale / stretch])
    angle = math.radians(options.tilt * rng.uniform(-1, 1))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    slack = np.rint(np.array(shape[1::-1]) * scales).astype(int) - options.crop
    corner = rng.integers(slack.clip(max=0), slack.clip(min=0), endpoint=True)
    centre = np.full(2, (options.crop - 1) / 2)
    return np.column_stack([turn * scales, turn @ ((scales - 1) / 2 - corner - centre) + centre])


def _warp_image(image: np.ndarray, affine: np.ndarray, side: int) -> np.ndarray:
    shrink = math.sqrt(np.linalg.det(affine[:, :2]))
    if shrink < 0.7:  # average first, or fine texture aliases
        size = np.ceil(np.array(image.shape[1::-1]) * shrink).astype(int)
        factors = image.shape[1::-1] / size
        image = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
        affine = np.column_stack([affine[:, :2] * factors, affine @ [*(factors - 1) / 2, 1]])
    return cv2.warpAffine(image, affine, (side, side), borderMode=cv2.BORDER_REFLECT)


def _recolour(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    gain, gamma, saturation = np.exp(strength * rng.uniform(-1, 1, 3) * (0.6, 0.8, 1.5))
    balance = np.exp(strength * rng.uniform(-0.25, 0.25, (3, 1)))
    if rng.random() < strength / 4:
        saturation = 0.0
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    curve = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    return cv2.LUT(cv2.transform(image, gain * balance * mixing), curve)


def random_crop(
    image: np.ndarray,
    labels: Labels,
    scale: float,
    options: Augmentation,
    rng: np.random.Generator,
) -> Crop:
    """Returns a crop of `image` enlarged by `scale`. The draws do not depend on the labels."""
    side = options.crop
    affine = _random_affine(image.shape, scale, options, rng)
    regions: np.ndarray = np.ones(image.shape[:2], np.uint8)
    for each in labels if isinstance(labels, list) else [labels]:
        if isinstance(each, Annotation) and each.ignore is not None:
            regions += each.ignore
    regions = cv2.warpAffine(regions, affine, (side, side), flags=cv2.INTER_NEAREST)
    image = _warp_image(image, affine, side)
    if options.colour:
        image = _recolour(image, options.colour, rng)
    if isinstance(labels, SoftLabels):
        boundary, theta, *length = _warp_soft(labels, affine, side)
    elif isinstance(labels, list):
        boundary, theta, *length = _warp_mean(labels, affine, side)
    else:
        boundary, theta, *length = _warp_lines(labels, affine, side)
    arrays = [image, regions > 0, boundary, theta, regions > 1, *length]
    known = np.isfinite(theta)
    if options.flip and rng.random() < 0.5:
        theta[known] = orientation.flip(theta[known])
        arrays = [np.fliplr(array) for array in arrays]
    if options.quarter_turns:
        turns = int(rng.integers(4))
        theta[known] = orientation.rotate(theta[known], turns)
        arrays = [np.rot90(array, turns) for array in arrays]
    return Crop(*arrays)
