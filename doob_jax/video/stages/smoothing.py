"""Temporal smoothing: an edgelet takes the mean of its first frames, and is then left alone."""

import collections
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from doob_jax.video.stages.edgelets import supervoxel_ids

_RECORD = np.dtype(
    [("key", np.int64), ("born", int), ("seen", int), ("count", int), ("sum", np.float32, 2)]
)


def smooth[Frame](
    frames: Iterable[tuple[np.ndarray, Frame]],
    evaluate: Callable[[Frame, np.ndarray], np.ndarray],
    window: int,
) -> Iterator[tuple[Frame, np.ndarray]]:
    """Yields each frame with its edgelets' mean values [E, 2], `window` − 1 frames late.

    Args:
        frames: each frame's edgelet keys, and the frame.
        evaluate: takes a frame and its edgelets' settled values [E, 2], NaN for those that are
            still in their window, and returns values [E, 2]. Only the NaN rows' are used.
        window: the frames, from an edgelet's first appearance, that its mean covers.
    """
    records = np.zeros(0, _RECORD)  # sorted by key
    waiting: collections.deque[tuple[np.ndarray, Frame]] = collections.deque()

    def means(keys: np.ndarray) -> np.ndarray:
        found = records[np.searchsorted(records["key"], keys)]
        return found["sum"] / np.maximum(found["count"], 1)[:, None].astype(np.float32)

    for time, (keys, frame) in enumerate(frames):
        records = _admit(records, keys, time, window)
        rows = np.searchsorted(records["key"], keys)
        young = time - records["born"][rows] < window
        values = evaluate(frame, np.where(young[:, None], np.float32("nan"), means(keys)))
        records["sum"][rows[young]] += values[young]
        records["count"][rows[young]] += 1
        records["seen"][rows] = time
        waiting.append((keys, frame))
        if len(waiting) == window:
            keys, frame = waiting.popleft()
            yield frame, means(keys)
    while waiting:
        keys, frame = waiting.popleft()
        yield frame, means(keys)


def _admit(records: np.ndarray, keys: np.ndarray, time: int, window: int) -> np.ndarray:
    """Adds the new edgelets, and drops those that no waiting frame needs and that cannot return."""
    if time % window == 0:
        alive = np.isin(supervoxel_ids(records["key"]), supervoxel_ids(keys)).all(axis=1)
        records = records[alive | (time - records["seen"] < window)]
    places = np.searchsorted(records["key"], keys)
    new = np.append(records["key"], -1)[places] != keys
    born = np.zeros(new.sum(), _RECORD)
    born["key"], born["born"] = keys[new], time
    return np.insert(records, places[new], born)
