"""COCO's JSON: instances as polygons or run lengths, and panoptic segments as pictures."""

import functools
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from doob_jax.data.files import reading
from doob_jax.data.images import read_image
from doob_jax.data.labels import shapes
from doob_jax.data.labels.instances import IGNORED, IdMap, Instances, Stroke, Strokes
from doob_jax.data.labels.jobs import Job
from doob_jax.data.orders import Name
from doob_jax.errors import UserError
from doob_jax.outputs import output_names

Entry = dict[str, Any]


def coco_jobs(path: Path, document: dict[str, Any]) -> list[Job[Instances]]:
    """Returns a job for each image. Files of one name get their folder's name too."""
    images, annotations = document["images"], document["annotations"]
    entries: dict[str, list[Entry]] = {_key(image["id"]): [] for image in images}
    if len(entries) < len(images):
        raise UserError("several images have one id, so their annotations cannot be told apart")
    for entry in annotations:
        if (key := _key(entry["image_id"])) not in entries:
            raise UserError(f"an annotation has image_id {key}, and no image has that id")
        entries[key].append(entry)
    is_panoptic = any("segments_info" in entry for entry in annotations)
    if (
        annotations
        and not is_panoptic
        and not any(each.get("segmentation") for each in annotations)
    ):
        raise UserError("no annotation has a segmentation; boxes will not do")
    stuff = {
        _key(each["id"]) for each in document.get("categories", ()) if each.get("isthing") == 0
    }

    jobs: list[Job[Instances]] = []
    photos = [Path(PureWindowsPath(image["file_name"]).as_posix()) for image in images]
    for image, photo, name in zip(images, photos, output_names(photos), strict=True):
        own = entries[_key(image["id"])]
        if not is_panoptic:
            instances = functools.partial(_from_instances, image, own, name)
            jobs.append(Job(name, path, instances, path.parent / photo, photo))
        elif own:
            picture = path.with_suffix("") / own[0]["file_name"]
            segments = functools.partial(_from_segments, picture, own[0]["segments_info"], stuff)
            jobs.append(Job(name, path, segments, path.parent / photo, photo, picture=picture))
    return jobs


def _key(value: Any) -> str:
    """Returns an id as text, whether it was written as a number or not."""
    text = str(value).strip().removesuffix(".0")
    return str(int(text)) if text.isdecimal() else text


def _is_crowd(entry: Entry) -> bool:
    return _key(entry.get("iscrowd")).lower() in ("1", "true")


def _from_instances(image: Entry, entries: list[Entry], image_id: str) -> Strokes:
    """Where the order is unknown, a smaller instance covers a larger one, and all cover a crowd."""
    shape = shapes.checked_shape(image["height"], image["width"])
    outlines = [entry.get("segmentation") or [] for entry in entries]
    parts = [_polygons(outline) for outline in outlines]
    scale = shapes.scale_of([part for each in parts for part in each], shape)
    crowds, instances, boxes = [], [], []
    names: list[Name] = []
    for entry, outline, polygons in zip(entries, outlines, parts, strict=True):
        patches = [shapes.drawn_polygon(part * scale, shape) for part in polygons]
        if isinstance(outline, dict):
            if tuple(outline["size"]) != shape:
                raise UserError(f"{image_id} has a mask of {outline['size']}, not {list(shape)}")
            patches = [shapes.run_lengths(outline["counts"], shape)]
        if not patches and entry.get("bbox"):
            corner, size = np.reshape(entry["bbox"], (2, 2)).astype(float)
            box = corner + size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
            boxes.append(shapes.polygon(box * shapes.scale_of([box], shape), shape))
        elif _is_crowd(entry):
            crowds += [Stroke(patch, IGNORED) for patch in patches]
        elif patches:
            names.append(entry.get("id", len(names) + 1))
            instances.append([Stroke(patch, len(names)) for patch in patches])
    instances.sort(key=lambda strokes: -sum(np.count_nonzero(each.patch.mask) for each in strokes))
    strokes = [*crowds, *(stroke for strokes in instances for stroke in strokes)]
    return Strokes(strokes, names, shape, 0, boxes)


def _polygons(outline: Any) -> list[np.ndarray]:
    """Returns corners [N, 2] of a list of polygons, or of one that is not in a list."""
    if isinstance(outline, dict) or not outline:
        return []
    parts = outline if isinstance(outline[0], list) else [outline]
    return [np.reshape(part, (-1, 2)).astype(float) for part in parts if part]


def _from_segments(picture: Path, segments: list[Entry], stuff: set[str]) -> IdMap:
    """0 is not labelled, and things are in front of stuff."""
    ids = read_image(picture) @ np.array([1, 1 << 8, 1 << 16])
    with reading(picture):
        if strays := set(np.unique(ids).tolist()) - {0, *(int(each["id"]) for each in segments)}:
            raise UserError(f"holds the segment {min(strays)}, which its JSON does not list")
    objects = [int(each["id"]) for each in segments if not _is_crowd(each)]
    return IdMap(
        ids,
        {each: each for each in objects},
        [int(each["id"]) for each in segments if _key(each.get("category_id")) in stuff],
        ~np.isin(ids, objects),
    )
