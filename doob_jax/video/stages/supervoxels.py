"""Streaming super-voxels: the lowest level of Grundmann et al.'s video segmentation (2010).

Felzenszwalb and Huttenlocher's merging runs on a graph that joins each pixel to its right and
lower neighbours and, along the flow, to the previous frame. Chunks overlap by one frame, whose
pixels bring their ids with them. Regions with different ids merge only if one has become too
small, so ids last.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from doob_jax.compilation import compiled
from doob_jax.video.stages.flow import MovingFrame

CHUNK = 4  # new frames in a chunk
_SCALE = 100.0  # Felzenszwalb's k
_COLOUR_LIMIT = 8.0  # regions whose mean colours differ by more stay apart
_MIN_MEAN_AREA = 30  # pixels a frame, over a chunk
_MIN_PIECE = 12  # pixels, for each connected piece in one frame
_TEMPORAL_WEIGHT = 0.5  # below 1, regions grow through time first
_LEVELS, _LEVELS_PER_UNIT = 2048, 16  # edge weights are rounded, to sort them in linear time
_NO_ID = -1


def perceptual(rgb: np.ndarray) -> np.ndarray:
    """Returns float32 Lab colour with lightness from 0 to 255 and chroma on the same scale."""
    return cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) * np.float32(2.55)


def with_supervoxels(frames: Iterable[MovingFrame]) -> Iterator[tuple[MovingFrame, np.ndarray]]:
    """Yields each frame with its super-voxel ids, int32 [H, W]. No id is ever used again."""
    next_id = 0
    overlap: list[np.ndarray] = []  # the colours of the last frame of the chunk before
    for chunk in _chunks(frames):
        colours = [cv2.bilateralFilter(perceptual(frame.rgb), 5, 20, 2) for frame in chunk]
        flows = [frame.links[0].there for frame in chunk]
        if chunk[0].previous is None:
            overlap, known = [], np.zeros(0, np.int32)
        volume = np.stack(overlap + colours)
        edges, starts = _sorted_edges(volume, np.stack(flows[: len(overlap)] + flows))
        roots, inherited, sizes = _merge(edges, starts, volume, known)
        ids, next_id = _name(roots, inherited, sizes, next_id)
        slices = ids.reshape(volume.shape[:3])[len(overlap) :]
        for frame, labels, colour in zip(chunk, slices, colours, strict=True):
            labels = _absorb_specks(labels, colour)
            yield frame, labels
        overlap, known = colours[-1:], labels.ravel()


def _chunks(frames: Iterable[MovingFrame]) -> Iterator[list[MovingFrame]]:
    chunk = []
    for frame in frames:
        chunk.append(frame)
        if len(chunk) == CHUNK or frame.next is None:
            yield chunk
            chunk = []


def _name(
    roots: np.ndarray, inherited: np.ndarray, sizes: np.ndarray, next_id: int
) -> tuple[np.ndarray, int]:
    """Returns each voxel's id and the next free one. Of a region that split, the largest part
    keeps the id."""
    regions = np.flatnonzero(roots == np.arange(len(roots)))
    regions = regions[np.argsort(-sizes[regions], kind="stable")]
    heirs = regions[np.unique(inherited[regions], return_index=True)[1]]
    new = np.setdiff1d(regions, heirs[inherited[heirs] != _NO_ID])
    inherited[new] = next_id + np.arange(len(new))
    return inherited[roots], next_id + len(new)


@compiled(inline="always")
def _find(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled(inline="always")
def _join(parents: np.ndarray, sizes: np.ndarray, first: int, second: int) -> tuple[int, int]:
    """Merges two roots and returns the one that stays and the one that goes."""
    if sizes[first] < sizes[second]:
        first, second = second, first
    parents[second] = first
    sizes[first] += sizes[second]
    return first, second


@compiled(inline="always")
def _distance(colours: np.ndarray, first: int, second: int) -> float:
    return np.sqrt(
        (colours[first, 0] - colours[second, 0]) ** 2
        + (colours[first, 1] - colours[second, 1]) ** 2
        + (colours[first, 2] - colours[second, 2]) ** 2
    )


@compiled
def _sorted_edges(volume: np.ndarray, backward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the graph's edges [N, 2] by rising weight, and where each weight level starts."""
    frames, height, width, _ = volume.shape
    colours = volume.reshape(-1, 3)
    targets = np.full((len(colours), 3), -1, np.int32)
    levels = np.zeros((len(colours), 3), np.uint16)
    counts = np.zeros(_LEVELS + 1, np.int64)
    for time in range(frames):
        for y in range(height):
            for x in range(width):
                voxel = (time * height + y) * width + x
                if x + 1 < width:
                    targets[voxel, 0] = voxel + 1
                if y + 1 < height:
                    targets[voxel, 1] = voxel + width
                column = x + backward[time, y, x, 0] + 0.5
                row = y + backward[time, y, x, 1] + 0.5
                if time > 0 and 0 <= column < width and 0 <= row < height:
                    targets[voxel, 2] = ((time - 1) * height + int(row)) * width + int(column)
                for axis in range(3):
                    if targets[voxel, axis] >= 0:
                        weight = _distance(colours, voxel, targets[voxel, axis])
                        weight *= _TEMPORAL_WEIGHT if axis == 2 else 1.0
                        level = min(int(weight * _LEVELS_PER_UNIT), _LEVELS - 1)
                        levels[voxel, axis] = level
                        counts[level + 1] += 1
    starts = np.cumsum(counts)
    free = starts.copy()
    edges = np.empty((starts[-1], 2), np.int32)
    for voxel in range(len(colours)):
        for axis in range(3):
            if targets[voxel, axis] >= 0:
                slot = free[levels[voxel, axis]]
                edges[slot, 0], edges[slot, 1] = voxel, targets[voxel, axis]
                free[levels[voxel, axis]] += 1
    return edges, starts


@compiled
def _merge(
    edges: np.ndarray, starts: np.ndarray, volume: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each voxel's root, and the inherited id and the size at each root.

    Three sweeps go over the edges that are left, which overwrite `edges`: similar regions merge;
    small regions join a neighbour; small regions give up their id to do so.
    """
    means = volume.reshape(-1, 3).copy()
    parents = np.arange(len(means), dtype=np.int32)
    sizes = np.ones(len(means), np.int32)
    tolerances = np.full(len(means), _SCALE, np.float32)
    ids = np.full(len(means), _NO_ID, np.int32)
    ids[: len(known)] = known
    min_size = _MIN_MEAN_AREA * len(volume)
    left, level = len(edges), 0
    for sweep in range(3):
        count, left = left, 0
        for edge in range(count):
            first, second = _find(parents, edges[edge, 0]), _find(parents, edges[edge, 1])
            if first == second:
                continue
            named = ids[first] != _NO_ID and ids[second] != _NO_ID
            kin = named and ids[first] == ids[second]
            alike = _distance(means, first, second) < _COLOUR_LIMIT
            if sweep == 0:
                while starts[level + 1] <= edge:
                    level += 1
                weak = level / _LEVELS_PER_UNIT <= min(tolerances[first], tolerances[second])
                merge = alike and (kin or (weak and not named))
            else:
                small = min(sizes[first], sizes[second]) < min_size
                merge = (alike and kin) or (small and (kin or not named or sweep == 2))
            if not merge:
                edges[left, 0], edges[left, 1] = first, second
                left += 1
                continue
            root, gone = _join(parents, sizes, first, second)
            share = np.float32(sizes[gone] / sizes[root])
            for channel in range(3):
                means[root, channel] += share * (means[gone, channel] - means[root, channel])
            tolerances[root] = level / _LEVELS_PER_UNIT + _SCALE / sizes[root]
            if ids[root] == _NO_ID:
                ids[root] = ids[gone]
    for voxel in range(len(parents)):
        parents[voxel] = _find(parents, voxel)
    return parents, ids, sizes


@compiled
def _absorb_specks(labels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Gives each tiny connected piece of a frame to its most similar neighbour."""
    width = labels.shape[1]
    flat, colours = labels.ravel(), colour.reshape(-1, 3)
    parents = np.arange(len(flat), dtype=np.int32)
    sizes = np.ones(len(flat), np.int32)
    borders = np.empty((2 * len(flat), 2), np.int32)
    weights = np.empty(len(borders), np.float32)
    count = 0
    for pixel in range(len(flat)):
        for other in (pixel + 1 if (pixel + 1) % width else len(flat), pixel + width):
            if other >= len(flat):
                continue
            if flat[pixel] != flat[other]:
                borders[count, 0], borders[count, 1] = pixel, other
                weights[count] = _distance(colours, pixel, other)
                count += 1
                continue
            first, second = _find(parents, pixel), _find(parents, other)
            if first != second:
                _join(parents, sizes, first, second)
    for border in np.argsort(weights[:count]):
        first, second = _find(parents, borders[border, 0]), _find(parents, borders[border, 1])
        if first != second and min(sizes[first], sizes[second]) < _MIN_PIECE:
            _join(parents, sizes, first, second)
    cleaned = np.empty_like(flat)
    for pixel in range(len(flat)):
        cleaned[pixel] = flat[_find(parents, pixel)]
    return cleaned.reshape(labels.shape)
