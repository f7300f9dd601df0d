"""The video overlay: whole contours, under arrows that travel with them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.inference.chains import as_complex
from doob_jax.inference.contours import Contour, find_contours
from doob_jax.inference.pieces import near_pairs
from doob_jax.inference.suppression import suppress
from doob_jax.viz.overlay import ARROW_SPACING, draw_contours, stroke_scale

_REACH = 5.0  # pixels by which the flow may miss an arrow's contour
_ROOM = 9.0  # pixels between any two arrows
_INSIDE = 3.0  # a contour moves with its occluder, whose flow is read this far in
_GROWN = 4  # frames in which a new arrow reaches its size


class Arrows(NamedTuple):
    """Arrows from the oldest on. Vectors are x + iy."""

    places: np.ndarray
    directions: np.ndarray
    ages: np.ndarray


class Overlay:
    """Draws the frames of one video in turn.

    Attributes:
        arrows: Those of the last frame, at the size of its maps.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self.arrows = _NONE

    def __call__(self, image: np.ndarray, maps: np.ndarray, flow: np.ndarray | None) -> np.ndarray:
        """Returns uint8 RGB `image` under its contours.

        Args:
            image: The frame.
            maps: [h, w, 3], at any size: probability, and a vector (x, y) towards the occluder.
            flow: [h, w, 2], from the last frame to this one; None at the start of a shot.
        """
        boundary, x, y = cv2.split(maps)
        thin, theta = np.asarray(suppress(boundary)), orientation.from_normal(x, y)
        contours = find_contours(thin, theta, self._threshold, boundary=boundary)
        scale = np.divide(image.shape[1::-1], maps.shape[1::-1], dtype=np.float32)
        drawn = [each._replace(points=(each.points + 0.5) * scale - 0.5) for each in contours]
        if not (x.any() or y.any()):
            self.arrows = _NONE
            return draw_contours(image, [], drawn)
        spacing = ARROW_SPACING * stroke_scale(maps.shape)
        self.arrows = follow(
            _NONE if flow is None else _moved(self.arrows, flow), contours, spacing
        )
        if flow is None:
            self.arrows.ages[:] = _GROWN
        places, directions, ages = self.arrows
        centres = as_complex((_as_points(places) + 0.5) * scale - 0.5)
        return draw_contours(
            image, drawn, arrows=(centres, directions * (ages / _GROWN).clip(0, 1))
        )


_NONE = Arrows(np.zeros(0, complex), np.zeros(0, complex), np.zeros(0, int))


def follow(arrows: Arrows, contours: Sequence[Contour], spacing: float) -> Arrows:
    """Puts each arrow on a contour near it, drops those that crowd, and fills the gaps."""
    if not contours:
        return _NONE
    bounds = np.cumsum([0, *(len(each.points) for each in contours)])
    owners = np.arange(len(contours)).repeat(np.diff(bounds))
    line, at = as_complex(np.concatenate([each.points for each in contours])), np.arange(bounds[-1])
    along = line[np.minimum(at + 5, bounds[owners + 1] - 1)]
    along = np.exp(1j * np.angle(along - line[np.maximum(at - 5, bounds[owners])]))

    arrow, point, _ = near_pairs(_as_points(arrows.places), _as_points(line), _REACH)
    agrees = (arrows.directions[arrow] * along[point].conj()).real > 0
    arrow, nearest = np.unique(arrow[agrees], return_index=True)
    point = point[agrees][nearest]
    slide = ((arrows.places[arrow] - line[point]) * along[point].conj()).real.clip(-1, 1)

    fresh = [
        start + place
        for contour, start, stop in zip(contours, bounds, bounds[1:], strict=False)
        for place in _in_gaps(point[(start <= point) & (point < stop)] - start, contour, spacing)
    ]
    point = np.r_[point, fresh].astype(int)
    places = line[point] + along[point] * np.r_[slide, np.zeros(len(fresh))]
    ages = np.r_[arrows.ages[arrow] + 1, np.ones(len(fresh), int)]

    is_kept = np.ones(len(places), bool)
    older, younger, gaps = near_pairs(_as_points(places), _as_points(places), _ROOM)
    crowds = (older < younger) & ((ages[younger] == 1) | (gaps < 0.6 * _ROOM))
    for one, other in sorted(zip(older[crowds].tolist(), younger[crowds].tolist(), strict=True)):
        is_kept[other] &= not is_kept[one]
    return Arrows(places[is_kept], along[point][is_kept], ages[is_kept])


def _in_gaps(held: np.ndarray, contour: Contour, spacing: float) -> Iterator[float]:
    """Yields where a contour needs more arrows than it has at the indices `held`."""
    taken, length = sorted(held.tolist()), len(contour.points)
    if contour.closed and taken:
        stops = [*taken, taken[0] + length]
    else:
        stops = [-spacing / 2, *taken, length + spacing / 2]
    for low, high in itertools.pairwise(stops):
        # A gap must be well over the spacing, or arrows would come and go.
        count = int((high - low) / spacing - (0.9 if taken else 0.6))
        yield from (
            (low + (high - low) * (each + 1) / (count + 1)) % length for each in range(count)
        )


def _moved(arrows: Arrows, flow: np.ndarray) -> Arrows:
    inward = np.stack(orientation.normal_of(arrows.directions.real, arrows.directions.imag), 1)
    read = np.rint(_as_points(arrows.places) + _INSIDE * inward).astype(int)
    x, y = read.clip(0, np.array(flow.shape[1::-1]) - 1).T
    return arrows._replace(places=arrows.places + as_complex(flow[y, x]))


def _as_points(vectors: np.ndarray) -> np.ndarray:
    return np.stack([vectors.real, vectors.imag], 1)
