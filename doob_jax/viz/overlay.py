"""Pictures of one image's boundaries: arrows over the photo, the boundary map and a relief."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.inference.chains import as_complex
from doob_jax.inference.contours import Contour, find_contours

LINE_COLOUR = (255, 45, 85)
UNKNOWN_COLOUR = (0, 220, 255)
_ARROW_COLOUR = (255, 235, 60)
_OUTLINE_COLOUR = (25, 15, 30)

_BASE_SIDE = 480  # strokes have their stated size on an image of this many pixels squared
ARROW_SPACING = 24
_ARROW_HEAD = np.array([5, -3.4 + 2.7j, -2, -3.4 - 2.7j])  # corners as x + iy, pointing along x
_ARROW_ROOM = 6
_ARROW_SPAN = np.array([-5, 0, 5])  # a head's direction is taken between the outer two
_NEIGHBOURS = [x + 1j * y for x in (-1, 0, 1) for y in (-1, 0, 1)]
_TRACING_SIDE = 1000  # larger maps are traced on a coarser grid, which no screen can tell apart
_SUBPIXEL_BITS = 4


def stroke_scale(shape: tuple[int, ...]) -> float:
    """Returns how much to enlarge strokes, so that they look alike at any size (H, W)."""
    return max(1.0, math.sqrt(shape[0] * shape[1]) / _BASE_SIDE)


def simplify(contour: Contour, tolerance: float) -> np.ndarray:
    """Returns the corners [N, 2] of a polyline within `tolerance` pixels of a contour."""
    return cv2.approxPolyDP(np.ascontiguousarray(contour.points), tolerance, closed=False)[:, 0]


def head_corners(centres: np.ndarray, along: np.ndarray, scale: float) -> list[np.ndarray]:
    """Returns the corners [4, 2] of arrow heads, from their centres and directions as x + iy."""
    corners = centres[:, None] + along[:, None] * _ARROW_HEAD * scale
    return list(np.stack([corners.real, corners.imag], axis=-1))


def arrow_heads(paths: Iterable[np.ndarray], scale: float) -> list[np.ndarray]:
    """Returns the corners [4, 2] of arrow heads spaced along paths [N, 2] of (x, y).

    A head that would crowd an earlier one is left out.
    """
    places = []  # points are x + iy
    taken: set[complex] = set()  # cells of a grid
    for points in paths:
        line = as_complex(points)
        travelled = np.concatenate([[0], abs(line[1:] - line[:-1]).cumsum()])
        if not (count := int(travelled[-1] / (ARROW_SPACING * scale) + 0.5)):
            continue
        stops = (np.arange(count)[:, None] + 0.5) * (travelled[-1] / count) + _ARROW_SPAN * scale
        for behind, centre, ahead in np.interp(stops, travelled, line).tolist():
            cell = centre / (_ARROW_ROOM * scale)
            cell = complex(round(cell.real), round(cell.imag))
            if taken.isdisjoint(cell + step for step in _NEIGHBOURS):
                taken.add(cell)
                places.append((centre, (ahead - behind) / abs(ahead - behind or 1) or 1))
    centres, along = np.array(places, complex).reshape(-1, 2).T
    return head_corners(centres, along, scale)


def draw_arrows(
    image: np.ndarray, thin: np.ndarray, tangent: np.ndarray, threshold: float
) -> np.ndarray:
    """Returns `draw_contours` of the contours that reach `threshold`."""
    return draw_contours(image, find_contours(thin, tangent, threshold))


def draw_contours(
    image: np.ndarray,
    contours: Sequence[Contour],
    sideless: Sequence[Contour] = (),
    arrows: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Returns uint8 RGB `image` under contours, whose arrows have the occluder on their left.

    The `sideless` ones are drawn in `UNKNOWN_COLOUR`, with no arrows. `arrows` are spaced evenly,
    unless their centres and directions are given, as x + iy.
    """
    zoom = 2 if stroke_scale(image.shape) < 2.5 else 1  # OpenCV's fine strokes are ragged
    scale = zoom * stroke_scale(image.shape)
    directed, undirected = (
        [((simplify(each, 0.3) + 0.5) * zoom - 0.5, each.closed) for each in kind]
        for kind in (contours, sideless)
    )
    if arrows:
        corners = head_corners((arrows[0] + 0.5 + 0.5j) * zoom - 0.5 - 0.5j, arrows[1], scale)
    else:
        corners = arrow_heads((path for path, _ in directed), scale)
    heads = [(head, True) for head in corners]

    dimmed = cv2.convertScaleAbs(image, alpha=0.8)
    picture = cv2.resize(dimmed, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    _stroke(picture, undirected, UNKNOWN_COLOUR, 1.4 * scale)
    _stroke(picture, directed, LINE_COLOUR, 1.4 * scale)
    _stroke(picture, heads, _OUTLINE_COLOUR, scale)
    for head, _ in heads:
        cv2.fillPoly(picture, [_fixed_point(head)], _ARROW_COLOUR, cv2.LINE_AA, _SUBPIXEL_BITS)
    return cv2.resize(picture, image.shape[1::-1], interpolation=cv2.INTER_AREA)


def draw_boundary(boundary: np.ndarray) -> np.ndarray:
    """Returns probabilities [H, W] as uint8 grey, dark on white as papers print them."""
    return cv2.convertScaleAbs(np.asarray(boundary, np.float32), alpha=-255, beta=255)


def draw_relief(
    image: np.ndarray, thin: np.ndarray, tangent: np.ndarray, threshold: float
) -> np.ndarray:
    """Returns uint8 RGB of the scene as a relief, in which occluders stand out from the rest."""
    thin, tangent, step = coarsen(thin, tangent, threshold)
    scale = stroke_scale(thin.shape)
    steps = [np.nan_to_num(part) * (thin > 0) for part in orientation.normal(tangent)]
    height = cv2.GaussianBlur(_integrate(*steps, reach=14 * scale), (0, 0), 0.7 * scale)
    slope_x, slope_y = (cv2.Sobel(height, cv2.CV_32F, *axis) / 8 for axis in ((1, 0), (0, 1)))
    light = 0.72 + 0.42 * height + 0.6 * scale * (slope_x + slope_y)  # from the upper left
    coarse = np.rint(np.clip(light, 0, 1) * 255).astype(np.uint8)
    shade = cv2.resize(coarse, None, fx=step, fy=step)[: image.shape[0], : image.shape[1]]
    stone = cv2.convertScaleAbs(image, alpha=0.3, beta=195)
    return cv2.multiply(stone, cv2.cvtColor(shade, cv2.COLOR_GRAY2RGB), scale=1.08 / 255)


def coarsen(
    thin: np.ndarray, tangent: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns the pixels that reach `threshold` on a grid of bounded size, and the grid's step."""
    thin, tangent = np.asarray(thin), np.asarray(tangent)
    step = max(1, round(math.sqrt(thin.size) / _TRACING_SIDE))
    y, x = np.divmod(np.flatnonzero(thin >= max(threshold, 1e-6)), thin.shape[1])
    coarse = np.zeros((2, *(math.ceil(side / step) for side in thin.shape)), np.float32)
    coarse[:, y // step, x // step] = thin[y, x], tangent[y, x]
    return coarse[0], coarse[1], step


def _fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)


def _stroke(
    picture: np.ndarray, paths: list[tuple[np.ndarray, bool]], colour: tuple[int, ...], width: float
) -> None:
    thickness = max(2, round(width - 1))  # smoothing adds about a pixel
    for path, closed in paths:
        corners = [_fixed_point(path)]
        cv2.polylines(picture, corners, closed, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _integrate(slope_x: np.ndarray, slope_y: np.ndarray, *, reach: float) -> np.ndarray:
    """Returns the surface nearest to having these slopes that falls to 0 within about `reach`."""
    rows, columns = slope_x.shape
    size = [cv2.getOptimalDFTSize(side + int(4 * reach)) for side in (rows, columns)]
    wave_y = 2 * np.pi * np.fft.fftfreq(size[0]).astype(np.float32)[:, None]
    wave_x = 2 * np.pi * np.fft.rfftfreq(size[1]).astype(np.float32)
    divergence = 1j * (
        np.sin(wave_x) * np.fft.rfft2(slope_x, size) + np.sin(wave_y) * np.fft.rfft2(slope_y, size)
    )
    screened_laplacian = 2 * np.cos(wave_x) + 2 * np.cos(wave_y) - 4 - reach**-2
    return np.fft.irfft2(divergence / screened_laplacian, size)[:rows, :columns].astype(np.float32)
