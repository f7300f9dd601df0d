"""Contours as directed polylines, in JSON and SVG."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from doob_jax.inference.contours import Contour, find_junctions
from doob_jax.viz.overlay import LINE_COLOUR, arrow_heads, simplify, stroke_scale

FORMAT_VERSION = 2
_TOLERANCE = 0.3  # pixels that a polyline may stray from its contour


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
                "points": _rounded(simplify(contour, _TOLERANCE)),
            }
            for contour in contours
        ],
        "junctions": [
            {"point": _rounded(point), "front": front, "behind": behind}
            for point, front, behind in find_junctions(contours)
        ],
    }
    return json.dumps(document) + "\n"


def to_svg(contours: Sequence[Contour], shape: tuple[int, ...]) -> str:
    """Returns an SVG drawing that lies exactly over an image of `shape` (H, W)."""
    height, width = shape[:2]
    scale = stroke_scale(shape)
    colour = "#{:02x}{:02x}{:02x}".format(*LINE_COLOUR)
    lines = (_element(simplify(contour, _TOLERANCE), contour.closed) for contour in contours)
    heads = arrow_heads((contour.points for contour in contours), scale)
    rings = (
        f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{3 * scale:.1f}" data-front="{front}" '
        f'data-behind="{behind}"/>'
        for (x, y), front, behind in find_junctions(contours)
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="-0.5 -0.5 {width} {height}" data-format-version="{FORMAT_VERSION}">',
            f'<g id="contours" fill="none" stroke="{colour}" stroke-width="{1.5 * scale:.2f}" '
            'stroke-linejoin="round" stroke-linecap="round">',
            *lines,
            f'</g>\n<g id="arrows" fill="{colour}">',
            *(_element(head, True) for head in heads),
            f'</g>\n<g id="junctions" fill="none" stroke="{colour}" stroke-width="{scale:.2f}">',
            *rings,
            "</g>\n</svg>\n",
        ]
    )


def _rounded(points: ArrayLike) -> list[Any]:
    return np.asarray(points, float).round(2).tolist()


def _element(points: np.ndarray, closed: bool) -> str:
    pairs = " ".join(f"{x},{y}" for x, y in _rounded(points))
    return f'<{"polygon" if closed else "polyline"} points="{pairs}"/>'
