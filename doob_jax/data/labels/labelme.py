"""LabelMe's JSON: one image's shapes, and often the image itself."""

import base64
import functools
import json
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from doob_jax.data.decoding import decode
from doob_jax.data.labels import shapes
from doob_jax.data.labels.instances import BACKGROUND, IGNORED, Instances, Stroke, Strokes
from doob_jax.data.labels.jobs import Job
from doob_jax.data.masks import ids_of

_SPECIAL = {"_background_": BACKGROUND, "__ignore__": IGNORED}


def labelme_job(path: Path, document: dict[str, Any]) -> Job[Instances]:
    """Returns the file's job, which reads it again when it is due, since it may be large."""
    photo = path.parent / PureWindowsPath(document.get("imagePath") or "").as_posix()
    embedded = functools.partial(_image_data, path) if document.get("imageData") else None
    return Job(path.stem, path, functools.partial(_strokes, path), photo, embedded=embedded)


def _image_data(path: Path) -> bytes:
    return base64.b64decode(json.loads(path.read_bytes())["imageData"])


def _strokes(path: Path) -> Strokes:
    document = json.loads(path.read_bytes())
    if document.get("imageData") and not document.get("imageHeight"):
        shape = decode(_image_data(path)).values.shape[:2]
    else:
        shape = shapes.checked_shape(document["imageHeight"], document["imageWidth"])
    entries = document["shapes"]
    points = [np.array(entry["points"], float) for entry in entries]
    scale = shapes.scale_of(points, shape)
    strokes, names, ids = [], [], dict[object, int](_SPECIAL.items())
    for position, entry in enumerate(entries):
        if not (patch := _patch(entry, points[position].reshape(-1, 2) * scale, shape)):
            continue
        label, group = entry["label"], entry.get("group_id")
        # The shapes of a group are one instance.
        key = label if label in _SPECIAL else position if group is None else (label, group)
        if key not in ids:
            names.append(label if group is None else f"{label}#{group}")
            ids[key] = len(names)
        strokes.append(Stroke(patch, ids[key]))
    return Strokes(strokes, names, shape, "_background_")


def _patch(
    entry: dict[str, Any], points: np.ndarray, shape: tuple[int, int]
) -> shapes.Patch | None:
    """Returns a shape's pixels, or None for a point or a line."""
    match entry.get("shape_type") or "polygon":
        case "point" | "points" | "line" | "linestrip":
            return None
        case "rectangle" if len(points) == 2:
            (left, top), (right, bottom) = points
            points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        case "circle":
            angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
            radius = np.hypot(*(points[1] - points[0]))
            points = points[0] + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        case "mask":
            left, top = points.min(axis=0).astype(int)
            mask = ids_of(decode(base64.b64decode(entry["mask"]))) > 0
            rows, columns = (
                slice(max(-start, 0), max(side - start, 0))
                for start, side in zip((top, left), shape, strict=True)
            )
            return shapes.Patch(max(top, 0), max(left, 0), mask[rows, columns])
    return shapes.drawn_polygon(points, shape)
