"""Edgelets, the borders between two super-voxels in one frame, and their junction graph.

A border is made of cracks: the unit sides between 4-neighbours that lie in different regions.
"""

import itertools
from typing import NamedTuple

import numpy as np

from doob_jax.compilation import compiled

_ID_BITS = 32


class Edgelets(NamedTuple):
    """One frame's R regions, E edgelets, N cracks and P connected pairs of edgelets."""

    regions: np.ndarray  # int32 [H, W], each pixel's region
    keys: np.ndarray  # int64 [E], ascending: the two super-voxel ids, the same in every frame
    sides: np.ndarray  # int32 [E, 2], the two regions; the one with the lower id comes first
    cracks: np.ndarray  # int32 [N, 2], the flat index of the pixel on each side, in that order
    owners: np.ndarray  # int32 [N], each crack's edgelet
    pairs: np.ndarray  # int32 [P, 2], edgelets that meet at a junction; the longer comes first

    @property
    def lengths(self) -> np.ndarray:
        """The number of cracks in each edgelet."""
        return np.bincount(self.owners, minlength=len(self.keys))

    @property
    def areas(self) -> np.ndarray:
        """The number of pixels in each region."""
        return np.bincount(self.regions.ravel())

    @property
    def normals(self) -> np.ndarray:
        """Each crack's unit vector (x, y) towards the first side, [N, 2]."""
        rows, columns = np.divmod(self.cracks, self.regions.shape[1])
        return np.stack([columns[:, 0] - columns[:, 1], rows[:, 0] - rows[:, 1]], axis=1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Averages one value a crack over each edgelet."""
        return np.bincount(self.owners, values, len(self.keys)) / self.lengths

    def beside(self, maps: np.ndarray, distance: int = 0) -> np.ndarray:
        """Averages `maps` [H, W, C] along each side, `distance` pixels further out: [E, 2, C]."""
        return _beside(_channels(maps), self.cracks, self.owners, len(self.keys), distance)

    def along(self, maps: np.ndarray) -> np.ndarray:
        """Averages `maps` [H, W, C] over the pixels that touch each edgelet: [E, C]."""
        return self.beside(maps).mean(axis=1)

    def within(self, maps: np.ndarray) -> np.ndarray:
        """Averages `maps` [H, W, C] over each region: [R, C]."""
        return _within(_channels(maps), self.regions)


def supervoxel_ids(keys: np.ndarray) -> np.ndarray:
    """Returns the two ids [E, 2] that make up edgelets' keys."""
    return np.stack(np.divmod(keys, 1 << _ID_BITS), axis=1)


def find_edgelets(labels: np.ndarray) -> Edgelets:
    """Returns the edgelets of one frame's super-voxel ids [H, W]."""
    ids = np.unique(labels[_starts_run(labels)])
    regions = np.searchsorted(ids, labels).astype(np.int32)
    pixels = np.arange(labels.size, dtype=np.int32).reshape(labels.shape)
    upright, level = labels[:, :-1] != labels[:, 1:], labels[:-1] != labels[1:]
    before = np.concatenate([pixels[:, :-1][upright], pixels[:-1][level]])
    after = np.concatenate([pixels[:, 1:][upright], pixels[1:][level]])
    in_order = labels.flat[before] < labels.flat[after]
    cracks = np.stack([np.where(in_order, before, after), np.where(in_order, after, before)], 1)
    low, high = labels.ravel()[cracks].T.astype(np.int64)
    keys, owners, lengths = np.unique(
        low << _ID_BITS | high, return_inverse=True, return_counts=True
    )
    sides = np.searchsorted(ids, supervoxel_ids(keys)).astype(np.int32)
    pairs = _junction_pairs(upright, level, owners)
    pairs = np.where((lengths[pairs[:, 0]] >= lengths[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    return Edgelets(regions, keys, sides, cracks, owners.astype(np.int32), pairs)


def _starts_run(labels: np.ndarray) -> np.ndarray:
    return np.diff(labels, axis=1, prepend=labels[:, :1] - 1) != 0


def _junction_pairs(upright: np.ndarray, level: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Returns each pair of edgelets whose cracks share a pixel corner, once."""
    upright_owners, level_owners = np.full(upright.shape, -1), np.full(level.shape, -1)
    upright_owners[upright], level_owners[level] = np.split(owners, [upright.sum()])
    junctions = (upright[:-1] & upright[1:] & (level[:, :-1] | level[:, 1:])) | (
        level[:, :-1] & level[:, 1:] & (upright[:-1] | upright[1:])
    )
    arms = (upright_owners[:-1], upright_owners[1:], level_owners[:, :-1], level_owners[:, 1:])
    meeting = np.sort([arm[junctions] for arm in arms], axis=0).astype(np.int64)
    first, second = np.concatenate(list(itertools.combinations(meeting, 2)), axis=1)
    codes = np.unique((first << _ID_BITS | second)[(first >= 0) & (first != second)])
    return supervoxel_ids(codes).astype(np.int32)


def _channels(maps: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.atleast_3d(maps), np.float32)


@compiled
def _beside(
    maps: np.ndarray, cracks: np.ndarray, owners: np.ndarray, count: int, distance: int
) -> np.ndarray:
    height, width, channels = maps.shape
    sums = np.zeros((count, 2, channels), np.float32)
    lengths = np.zeros((count, 1, 1), np.float32)
    for crack in range(len(cracks)):
        lengths[owners[crack], 0, 0] += 1
        for side in range(2):
            y, x = divmod(cracks[crack, side], width)
            other_y, other_x = divmod(cracks[crack, 1 - side], width)
            y = min(max(y + distance * (y - other_y), 0), height - 1)
            x = min(max(x + distance * (x - other_x), 0), width - 1)
            for channel in range(channels):
                sums[owners[crack], side, channel] += maps[y, x, channel]
    return sums / lengths


@compiled
def _within(maps: np.ndarray, regions: np.ndarray) -> np.ndarray:
    height, width, channels = maps.shape
    sums = np.zeros((regions.max() + 1, channels))
    areas = np.zeros((len(sums), 1))
    for y in range(height):
        for x in range(width):
            areas[regions[y, x], 0] += 1
            for channel in range(channels):
                sums[regions[y, x], channel] += maps[y, x, channel]
    return (sums / areas).astype(np.float32)
