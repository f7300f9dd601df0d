"""True boundaries from object and class maps, and the training targets that they give."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from doob_jax.datasets.video_sets import CLASSES, NO_CLASS, NO_OBJECT
from doob_jax.video.stages.edgelets import Edgelets

_THIN_VOID = 3  # void this near a label, in pixels, is a strip between objects


class Truth(NamedTuple):
    """One frame's labels, [H, W] each."""

    boundary: np.ndarray  # bool: pixels whose right or lower neighbour is something else
    known: np.ndarray  # bool: false in and beside large unlabelled areas
    classes: np.ndarray  # uint8
    foreground: np.ndarray  # bool: objects on a background, in frames that have no classes


def dilate(values: np.ndarray) -> np.ndarray:
    """Returns the maximum within one pixel: the paper's tolerance."""
    grown = cv2.dilate(values.view(np.uint8) if values.dtype == bool else values, None)  # type: ignore
    return grown.view(values.dtype)


def borders(labels: np.ndarray) -> np.ndarray:
    """Returns the pixels whose right or lower neighbour has another label."""
    found = np.zeros(labels.shape, bool)
    found[:, :-1] = labels[:, :-1] != labels[:, 1:]
    found[:-1] |= labels[:-1] != labels[1:]
    return found


def make_truth(objects: np.ndarray, classes: np.ndarray) -> Truth:
    """Marks every border between objects or classes. Thin void takes the nearest label."""
    void = objects == NO_OBJECT
    known = ~void
    if void.any() and known.any():
        depth, nearest = ndimage.distance_transform_edt(void, return_indices=True)
        objects, classes = objects[tuple(nearest)], classes[tuple(nearest)]
        known = ~ndimage.maximum_filter(depth > _THIN_VOID, 2 * _THIN_VOID + 3)
    boundary = (borders(objects) | borders(classes)) & known
    foreground = (objects > 0) & (classes == NO_CLASS) & known
    return Truth(boundary, known, np.where(known, classes, NO_CLASS), foreground)


def grouped(labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Returns labels [H, W] in which each region has its commonest one throughout."""
    values, codes = np.unique(labels, return_inverse=True)
    cells = regions.ravel().astype(np.intp) * len(values) + codes.ravel()
    counts = np.bincount(cells, minlength=(regions.max() + 1) * len(values))
    return values[counts.reshape(-1, len(values)).argmax(1)][regions]


def edgelet_targets(edgelets: Edgelets, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Returns the share of each edgelet within a pixel of the truth, and its labelled length."""
    pixels = edgelets.cracks.min(axis=1)
    known = truth.known.ravel()[pixels]
    hits = edgelets.mean(dilate(truth.boundary).ravel()[pixels] & known)
    labelled = edgelets.mean(known)
    return hits / np.maximum(labelled, 1e-9), labelled * edgelets.lengths


def region_targets(edgelets: Edgelets, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Returns each class's share of each region [R, 5], and the region's labelled area."""
    labelled = truth.classes != NO_CLASS
    cells = edgelets.regions[labelled] * len(CLASSES) + truth.classes[labelled]
    flat = np.bincount(cells, minlength=len(edgelets.areas) * len(CLASSES))
    counts = flat.reshape(-1, len(CLASSES))
    areas = counts.sum(axis=1)
    return counts / np.maximum(areas, 1)[:, None], areas
