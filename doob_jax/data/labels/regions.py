"""Regions about which labels say nothing, so that the loss and the scores ignore them."""

import math

import cv2
import numpy as np

from doob_jax.data.annotations import Annotation

_SLACK = 0.0075  # how far a prediction may be from its label, as a share of the image's diagonal


def slack(shape: tuple[int, ...]) -> int:
    """Returns the pixels by which a right boundary may lie off a labelled one."""
    return max(2, math.ceil(_SLACK * math.hypot(*shape)))


def grown(region: np.ndarray, pixels: float) -> np.ndarray:
    """Returns bool [H, W]: the region, and what lies within `pixels` of it."""
    if not region.any():
        return region
    return cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, 5) <= pixels


def wide_parts(region: np.ndarray, width: int) -> np.ndarray:
    """Returns the parts of a region that are more than about `width` pixels across."""
    square = np.ones((width // 2 * 2 + 1,) * 2, np.uint8)
    return cv2.morphologyEx(np.ascontiguousarray(region).view(np.uint8), cv2.MORPH_OPEN, square) > 0


def clear_of(boundary: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Returns a region with its outline, but for where that would touch a boundary."""
    pixels = slack(region.shape)
    return grown(region, pixels) & ~grown(boundary, pixels) if region.any() else region


def unmarked(ids: np.ndarray) -> np.ndarray:
    """Returns the background of ids [H, W], but for a band round each object."""
    return ~grown(ids != 0, 2 * slack(ids.shape))


def near_lines(annotation: Annotation, known: np.ndarray | None = None) -> Annotation:
    """Returns labels that speak only of what is near their lines, or in bool `known`."""
    near = grown(annotation.boundary, 2 * slack(annotation.boundary.shape))
    return annotation.ignoring(~near if known is None else ~(near | known))


def filled(ids: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Returns ids [H, W] with the nearest other id in place of each pixel of `gaps`."""
    if gaps.all() or not gaps.any():
        return ids
    from scipy.ndimage import distance_transform_edt

    return ids[tuple(distance_transform_edt(gaps, return_distances=False, return_indices=True))]
