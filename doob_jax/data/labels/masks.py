"""Occlusion labels from instance masks."""

from collections.abc import Sequence

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.labels import regions
from doob_jax.data.labels.sides import annotation_from_sides

_SLIVER = 4  # pixels across


def from_masks(
    instances: np.ndarray,
    front_to_back: Sequence[int] = (),
    *,
    stuff: Sequence[int] = (),
    ignore: np.ndarray | None = None,
    partial: bool = False,
) -> Annotation:
    """Returns the boundaries between the ids of `instances` [H, W], on the side that is in front.

    Id 0 is background, which is behind everything. Between two objects that are not both in
    `front_to_back`, the boundary is kept and its θ is NaN.

    Args:
        instances: An id for each pixel.
        front_to_back: The ids whose order is known.
        stuff: Ids of regions such as sky and road, which are behind objects unless both are listed.
        ignore: bool [H, W], where nothing is known. The outlines of these regions are ignored too.
        partial: Whether only some objects are marked, so that the background is ignored.
    """
    if ignore is not None:
        instances = regions.filled(instances, ignore := ignore != 0)
    places = {instance: place for place, instance in enumerate(front_to_back)}

    def depths(ids: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(ids, return_inverse=True)
        return np.array([places.get(each, np.nan) for each in distinct.tolist()])[inverse]

    boundary = np.zeros(instances.shape, bool)
    toward_x, toward_y = np.zeros((2, *instances.shape), np.int8)
    for ids, marks, toward in (
        (instances, boundary, toward_x),
        (instances.T, boundary.T, toward_y.T),
    ):
        y, x = np.nonzero(ids[:, :-1] != ids[:, 1:])
        first, second = ids[y, x], ids[y, x + 1]
        lead = np.select([first == 0, second == 0], [1, -1], depths(first) - depths(second))
        rank = np.isin(first, stuff).astype(int) - np.isin(second, stuff)
        lead = np.where(np.isnan(lead) & (rank != 0), rank, lead)
        is_known = ~np.isnan(lead)
        second_in_front = np.where(is_known, lead > 0, second > first)
        side = 2 * second_in_front - 1
        front = x + second_in_front
        # A part one pixel wide has no room for its two edges, so they lie on either side of it.
        is_thin = is_known & (ids[y, (front + side).clip(0, ids.shape[1] - 1)] != ids[y, front])
        marks[y, front - side * is_thin] = True
        np.add.at(toward, (y, front - side * is_thin), side * is_known)
    annotation = annotation_from_sides(boundary, toward_x, toward_y)
    if ignore is not None and ignore.any():
        # A sliver between two masks is only a gap in them, and must not hide their outline.
        wide = regions.grown(regions.wide_parts(ignore, _SLIVER), regions.slack(ignore.shape))
        annotation = annotation.ignoring(wide | regions.clear_of(boundary, ignore))
    return annotation.ignoring(regions.unmarked(instances)) if partial else annotation
