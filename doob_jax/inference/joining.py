"""Joining pieces end to end, across corners, junctions and short gaps, into directed paths.

End 2i is the first point of piece i, and end 2i + 1 is its last.
"""

from collections.abc import Iterator

import numpy as np

from doob_jax.inference.chains import Chains, as_complex
from doob_jax.inference.pieces import near_pairs
from doob_jax.inference.suppression import FADE

GAP = 9.0  # the widest that is bridged, in pixels
_HEADING = 6  # pixels over which an end's direction is taken
# A join costs 1 for the widest gap, and these for a half turn, opposed sides and unlike strengths.
_TURN, _OPPOSED, _UNLIKE = 1.0, 0.6, 0.6
_DEAREST = 1.6
_STRAIGHT = 0.4  # radians; within this, the side in front cannot change
_OVERRULED = 4.0  # the most votes that a piece gives up to go on round a corner
_SHORTEST_LOOP = 12  # pixels


def join(
    pieces: Chains, strengths: np.ndarray, votes: np.ndarray, is_marked: np.ndarray, scale: float
) -> Iterator[tuple[list[np.ndarray], bool]]:
    """Yields each path as its pieces' indices into the points, and whether it is closed.

    `votes` [N] say how much each point favours its piece's own direction; a path runs the way
    that its sum does. No gap is bridged across a pixel of `is_marked` [H, W].
    """
    starts, sizes = pieces.bounds[:-1], np.diff(pieces.bounds)
    strength, vote = (np.add.reduceat(each, starts) for each in (strengths, votes))
    outward = np.stack([-vote, vote], 1).ravel()
    candidates = _candidates(
        pieces, (strength / sizes).repeat(2), outward / strength.repeat(2), is_marked, scale
    )
    # For each free end of a growing path: its other end, and its votes toward this one.
    far, toward = (np.arange(len(outward)) ^ 1).tolist(), outward.tolist()
    length, partner = sizes.repeat(2).tolist(), [-1] * len(outward)
    for one, other, turn in candidates:
        if partner[one] >= 0 or partner[other] >= 0:
            continue
        if far[one] == other:
            if length[one] < _SHORTEST_LOOP * scale:
                continue
        else:
            lost = min(abs(toward[one]), abs(toward[other])) * (toward[one] * toward[other] > 0)
            if lost > _OVERRULED * scale and turn > _STRAIGHT:
                continue
            tail, head = far[one], far[other]
            total, both = toward[one] - toward[other], length[one] + length[other]
            far[tail], toward[tail], length[tail] = head, -total, both
            far[head], toward[head], length[head] = tail, total, both
        partner[one], partner[other] = other, one

    spans, is_done = pieces.spans(), [False] * len(sizes)
    indices = np.arange(len(strengths))
    for start in sorted(range(len(partner)), key=lambda end: partner[end] >= 0):
        path, total, end = [], 0.0, start
        while end >= 0 and not is_done[end // 2]:
            is_done[end // 2] = True
            path.append(indices[spans[end // 2]][:: -1 if end % 2 else 1])
            total, end = total - outward[end], partner[end ^ 1]
        if path:
            yield path if total >= 0 else [each[::-1] for each in path[::-1]], end >= 0


def _candidates(
    pieces: Chains, strength: np.ndarray, leaving: np.ndarray, is_marked: np.ndarray, scale: float
) -> Iterator[tuple[int, int, float]]:
    """Returns pairs of ends that could be joined, with their turn, from the cheapest up."""
    ends = pieces.ends()
    points = pieces.points[ends]
    headings = as_complex(pieces.directions(round(_HEADING * scale), wraps=False)[ends])
    headings[::2] *= -1
    one, other, gaps = near_pairs(points, points, GAP * scale)
    one, other, gaps = (each[one < other] for each in (one, other, gaps))
    steps = points[other] - points[one]
    arriving, going_on, across = headings[one], -headings[other], as_complex(steps)

    def angle(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return abs(np.angle(after * before.conj()))

    turns = angle(arriving, going_on)
    # The direction across a gap of a pixel or two says little.
    detour = angle(arriving, across) + angle(across, going_on) - turns
    turns += detour * (gaps / (2.5 * scale) - 0.6).clip(0, 1)
    costs = gaps / (GAP * scale) + _TURN * turns / np.pi
    costs += _OPPOSED * (leaving[one] * leaving[other]).clip(0)
    costs += _UNLIKE * abs(strength[one] - strength[other])
    inset = np.minimum(points, np.array(is_marked.shape[::-1]) - 1 - points).min(1)
    leaves = (np.maximum(inset[one], inset[other]) < FADE * scale) & (turns > 2)  # as a pole does
    good = np.flatnonzero((costs < _DEAREST) & ~(leaves & (gaps > 1.5)))
    good = good[~_crosses(points[one[good]], steps[good], is_marked, scale)]
    good = good[np.argsort(costs[good], kind="stable")]
    return zip(one[good].tolist(), other[good].tolist(), turns[good].tolist(), strict=True)


def _crosses(
    starts: np.ndarray, steps: np.ndarray, is_marked: np.ndarray, scale: float
) -> np.ndarray:
    """Returns whether each bridge meets a marked pixel, away from its own ends."""
    lengths = np.hypot(*steps.T)
    along = np.arange(2.5, GAP * scale, 0.5)
    bridge, sample = np.nonzero(along < lengths[:, None] - 2)
    places = starts[bridge] + steps[bridge] * (along[sample] / lengths[bridge])[:, None]
    x, y = np.rint(places).astype(int).T
    return np.bincount(bridge, is_marked[y, x], len(starts)) > 0
