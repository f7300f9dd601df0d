"""Optical flow in both directions, and the cuts that it cannot cross.

A flow field is float32 [H, W, 2] and holds each pixel's (x, y) displacement.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

_DIS_MIN_SIDE = 48  # OpenCV's DIS fails on images smaller than its pyramid
# Between these correlations of a frame with its warped neighbour, the share tracked decides.
_CUT_CORRELATION, _SAME_SHOT_CORRELATION = 0.6, 0.9
_CUT_TRACKED = 0.1
_FLAT_VARIANCE = 25.0  # in squared grey levels: noise below this does not count as a change


class Link(NamedTuple):
    """A frame's view of one neighbouring frame."""

    grey: np.ndarray  # uint8 [H, W], the neighbour
    there: np.ndarray  # flow from the frame to the neighbour
    back: np.ndarray  # flow from the neighbour to the frame


class MovingFrame(NamedTuple):
    """A frame with its links, each None at that end of a shot."""

    rgb: np.ndarray
    grey: np.ndarray
    previous: Link | None
    next: Link | None

    @property
    def links(self) -> list[Link]:
        """The links that exist. A frame on its own is linked to itself, as in a still scene."""
        links = [link for link in (self.previous, self.next) if link]
        if links:
            return links
        still = np.zeros((*self.grey.shape, 2), np.float32)
        return [Link(self.grey, still, still)]

    @property
    def velocity(self) -> np.ndarray:
        """Each pixel's displacement in one frame, by central difference where possible."""
        if self.previous and self.next:
            return (self.next.there - self.previous.there) / 2
        return -self.previous.there if self.previous else self.links[0].there


def dis(first: np.ndarray, second: np.ndarray, stride: int = 3, steps: int = 25) -> np.ndarray:
    """Returns Dense Inverse Search flow (Kroeger et al. 2016) between two uint8 grey frames.

    Its patches lie `stride` apart, and each is fitted in up to `steps` steps.
    """
    height, width = first.shape
    padding = [(0, max(_DIS_MIN_SIDE - side, 0)) for side in first.shape]
    first, second = (np.pad(frame, padding, mode="edge") for frame in (first, second))
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setPatchStride(stride)
    solver.setGradientDescentIterations(steps)
    return np.ascontiguousarray(solver.calc(first, second, None)[:height, :width])  # type: ignore


def tvl1(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the paper's TV-L1 flow between two uint8 grey frames."""
    from skimage.registration import optical_flow_tvl1

    if min(first.shape) < 2:  # no gradient to follow
        return np.zeros((*first.shape, 2), np.float32)
    down, right = optical_flow_tvl1(first, second)
    return np.stack([right, down], axis=-1)


METHODS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "dis": dis,
    "quick_dis": functools.partial(dis, stride=4, steps=12),
    "tvl1": tvl1,
}


def destinations(flow: np.ndarray) -> np.ndarray:
    """Returns where each pixel goes, as (x, y)."""
    moved = flow.astype(np.float32)
    moved[..., 0] += np.arange(flow.shape[1], dtype=np.float32)
    moved[..., 1] += np.arange(flow.shape[0], dtype=np.float32)[:, None]
    return moved


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolates `image` at the (x, y) `points` [H, W, 2]."""
    return cv2.remap(image, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore


def magnitude(vectors: np.ndarray) -> np.ndarray:
    """Returns the length of vectors that lie along the last axis."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def round_trip(link: Link, points: np.ndarray) -> np.ndarray:
    """Returns how far from home the flow back leaves each pixel, from its destination `points`."""
    x, y = cv2.split(link.there + sample(link.back, points))
    return np.sqrt(x * x + y * y)


def trackable(link: Link) -> np.ndarray:
    """Returns the pixels that stay in view and that the two flows bring back to within a pixel."""
    points = destinations(link.there)
    height, width = link.grey.shape
    inside = cv2.inRange(points, (-0.5, -0.5), (width - 0.5, height - 0.5)) > 0  # type: ignore
    return inside & (round_trip(link, points) <= 1)


def is_cut(grey: np.ndarray, link: Link) -> bool:
    """Returns whether the flow fails to explain the neighbour, whatever the change in exposure."""
    here, there = (
        image[::3, ::3] - image[::3, ::3].mean()
        for image in (grey, sample(link.grey, destinations(link.there)))
    )
    spread = (np.mean(here**2) + np.mean(there**2)) / 2
    correlation = (np.mean(here * there) + _FLAT_VARIANCE) / (spread + _FLAT_VARIANCE)
    if correlation > _SAME_SHOT_CORRELATION:
        return False
    return bool(correlation < _CUT_CORRELATION or trackable(link).mean() < _CUT_TRACKED)


def with_flow(frames: Iterable[np.ndarray], method: str) -> Iterator[MovingFrame]:
    """Links each RGB frame to its neighbours, one frame behind the input."""
    estimate = METHODS[method]
    held = None
    for rgb in frames:
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        previous = None
        if held:
            link = Link(grey, estimate(held.grey, grey), estimate(grey, held.grey))
            if not is_cut(held.grey, link):
                held = held._replace(next=link)
                previous = Link(held.grey, link.back, link.there)
            yield held
        held = MovingFrame(rgb, grey, previous, None)
    if held:
        yield held
