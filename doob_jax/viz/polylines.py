"""Contours as directed polylines, in JSON and SVG."""

import json
from collections.abc import Sequence

import cv2
import numpy as np

from doob_jax.inference.contours import Contour
from doob_jax.viz.overlay import LINE_COLOUR, arrow_heads, stroke_scale

FORMAT_VERSION = 1
_TOLERANCE = 0.8  # pixels that a polyline may stray from its contour


def simplify(contour: Contour) -> np.ndarray:
    """Returns the corners [N, 2] of a contour, in its order."""
    return cv2.approxPolyDP(np.ascontiguousarray(contour.points), _TOLERANCE, closed=False)[:, 0]


def to_json(contours: Sequence[Contour], shape: tuple[int, ...], threshold: float) -> str:
    """Returns the contours of an image of `shape` (H, W) as a JSON document."""
    document = {
        "format_version": FORMAT_VERSION,
        "width": shape[1],
        "height": shape[0],
        "threshold": round(float(threshold), 6),
        "occluder": "left",
        "contours": [
            {
                "strength": round(contour.strength, 4),
                "closed": contour.closed,
                "points": simplify(contour).tolist(),
            }
            for contour in contours
        ],
    }
    return json.dumps(document) + "\n"


def to_svg(contours: Sequence[Contour], shape: tuple[int, ...]) -> str:
    """Returns an SVG drawing that lies exactly over an image of `shape` (H, W)."""
    height, width = shape[:2]
    scale = stroke_scale(shape)
    colour = "#{:02x}{:02x}{:02x}".format(*LINE_COLOUR)
    lines = (_element(simplify(contour), contour.closed) for contour in contours)
    heads = arrow_heads((contour.points for contour in contours), scale)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="-0.5 -0.5 {width} {height}" data-format-version="{FORMAT_VERSION}">',
            f'<g id="contours" fill="none" stroke="{colour}" stroke-width="{1.5 * scale:.2f}" '
            'stroke-linejoin="round" stroke-linecap="round">',
            *lines,
            f'</g>\n<g id="arrows" fill="{colour}">',
            *(_element(head, True) for head in heads),
            "</g>\n</svg>\n",
        ]
    )


def _element(points: np.ndarray, closed: bool) -> str:
    pairs = " ".join(f"{round(x, 1)},{round(y, 1)}" for x, y in points.tolist())
    return f'<{"polygon" if closed else "polyline"} points="{pairs}"/>'
