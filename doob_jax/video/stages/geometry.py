"""Geometric context: what a classifier sees of each region, and the features its answers give."""

import cv2
import numpy as np
import scipy.sparse

from doob_jax.datasets.video_sets import CLASSES
from doob_jax.video.stages.edgelets import Edgelets
from doob_jax.video.stages.features import Features, contrast
from doob_jax.video.stages.flow import magnitude

DESCRIPTORS = 66
_COARSE = 4  # context is read from maps this many times smaller
# Where a region looks, as (blur, x offset, y offset) in coarse pixels.
_CONTEXT = ((1, 0, 0), (3, 0, 0), (8, 0, 0), (2, 0, -5), (2, 0, 5), (4, 0, -14), (4, 0, 14))


def describe_regions(
    edgelets: Edgelets, colour: np.ndarray, grain: np.ndarray, motion: np.ndarray
) -> np.ndarray:
    """Returns [R, D]: each region's position, shape and motion, then the colour and texture in
    and around it. Its first two columns are x and y, from 0 to 1."""
    height, width = edgelets.regions.shape
    y, x = np.indices((height, width), np.float32)
    x, y = (x + 0.5) / width, (y + 0.5) / height
    moments = edgelets.within(cv2.merge([x, y, x * x, y * y]))
    centre = moments[:, :2]
    extent = np.sqrt(np.maximum(moments[:, 2:] - centre**2, 0))
    moving = edgelets.within(motion)
    maps = np.concatenate([colour, grain], axis=2)
    size = -(-width // _COARSE), -(-height // _COARSE)
    coarse = np.dstack(
        [cv2.resize(part, size, interpolation=cv2.INTER_AREA) for part in (colour, grain)]
    )
    views = [edgelets.within(maps)]
    for sigma, *offset in _CONTEXT:
        columns, rows = np.clip(centre * size + offset, 0, np.subtract(size, 1)).astype(int).T
        views.append(cv2.GaussianBlur(coarse, (0, 0), sigma)[rows, columns])
    exposure = coarse[..., 0].mean() + 10
    return np.column_stack(
        [
            centre,
            np.abs(centre[:, 0] - 0.5),
            extent,
            extent[:, 0] / (extent[:, 1] + 1e-3),
            edgelets.areas,
            np.abs(moving),
            magnitude(moving),
            *(_summarise(view, float(exposure)) for view in views),
        ]
    ).astype(np.float32)


def _summarise(view: np.ndarray, exposure: float) -> np.ndarray:
    """Turns mean colour and texture [R, 7] into terms that a forest can split one at a time."""
    lightness, green_red, blue_yellow, across, down, falling, rising = view.T
    energy = view[:, 3:].mean(axis=1) + 0.05
    terms = [lightness / exposure, green_red, blue_yellow, energy / np.sqrt(lightness + 10)]
    shares = [across - down, np.abs(falling - rising), falling + rising]
    return np.column_stack([*terms, *(share / energy for share in shares)])


def geometric_features(
    edgelets: Edgelets, descriptors: np.ndarray, confidences: np.ndarray
) -> Features:
    """Returns the paper's features of the regions' class `confidences` [R, 5], and context.

    The sides are put in order as the upper and the lower region.
    """
    sides, heights = edgelets.sides, descriptors[:, 1]
    sides = np.where((heights[sides[:, 0]] <= heights[sides[:, 1]])[:, None], sides, sides[:, ::-1])
    pair = confidences[sides]
    difference = np.abs(pair[:, 0] - pair[:, 1])
    labels = pair.argmax(axis=2)
    features = {
        "label_upper": labels[:, 0],
        "label_lower": labels[:, 1],
        "difference_sum": difference.sum(axis=1),
        "disagreement": 1 - (pair[:, 0] * pair[:, 1]).sum(axis=1),
        "height": heights[sides].mean(axis=1),
    }
    for index, name in enumerate(CLASSES):
        features[f"{name}_upper"], features[f"{name}_lower"] = pair[:, :, index].T
        features[f"{name}_difference"] = difference[:, index]
    # Averaging over neighbours shows whether a change of class holds beyond the two regions.
    ends = sides.ravel(), sides[:, ::-1].ravel()
    borders = scipy.sparse.csr_array(
        (np.repeat(edgelets.lengths, 2), ends), shape=(len(confidences),) * 2
    )
    perimeters = np.maximum(borders.sum(axis=1), 1)[:, None]
    for step in range(1, 5):
        confidences = (confidences + borders @ confidences / perimeters) / 2
        if step in (1, 4):
            features[f"difference_spread_{step}"] = contrast(confidences[sides])
    return features
