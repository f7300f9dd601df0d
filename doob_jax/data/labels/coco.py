"""COCO's JSON: instances as polygons or run lengths, and panoptic segments as pictures."""

import functools
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.files import reading
from doob_jax.data.images import read_image
from doob_jax.data.labels import shapes
from doob_jax.data.labels.jobs import Job
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.labels.options import MaskOptions, front_to_back
from doob_jax.data.labels.painting import IGNORED, Stroke, from_strokes
from doob_jax.errors import UserError
from doob_jax.outputs import output_names

Entry = dict[str, Any]


def coco_jobs(path: Path, document: dict[str, Any], options: MaskOptions) -> list[Job]:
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

    jobs = []
    photos = [Path(PureWindowsPath(image["file_name"]).as_posix()) for image in images]
    for image, photo, name in zip(images, photos, output_names(photos), strict=True):
        own = entries[_key(image["id"])]
        if not is_panoptic:
            make = functools.partial(_from_instances, image, own, options)
            jobs.append(Job(name, path, make, path.parent / photo, photo))
        elif own:
            picture = path.with_suffix("") / own[0]["file_name"]
            make = functools.partial(
                _from_segments, picture, own[0]["segments_info"], stuff, options
            )
            jobs.append(Job(name, path, make, path.parent / photo, photo, picture=picture))
    return jobs


def _key(value: Any) -> str:
    """Returns an id as text, whether it was written as a number or not."""
    text = str(value).strip().removesuffix(".0")
    return str(int(text)) if text.isdecimal() else text


def _is_crowd(entry: Entry) -> bool:
    return _key(entry.get("iscrowd")).lower() in ("1", "true")


def _from_instances(
    image: Entry, entries: list[Entry], options: MaskOptions, image_id: str
) -> Annotation:
    """Where the order is unknown, a smaller instance covers a larger one, and all cover a crowd."""
    shape = shapes.checked_shape(image["height"], image["width"])
    outlines = [entry.get("segmentation") or [] for entry in entries]
    parts = [_polygons(outline) for outline in outlines]
    scale = shapes.scale_of([part for each in parts for part in each], shape)
    crowds, instances, names, boxes = [], [], [], []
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
            names.append(str(entry.get("id")))
            instances.append([Stroke(patch, len(names)) for patch in patches])
    instances.sort(key=lambda strokes: -sum(np.count_nonzero(each.patch.mask) for each in strokes))
    strokes = [*crowds, *(stroke for strokes in instances for stroke in strokes)]
    return from_strokes(strokes, names, shape, options, image_id, boxes)


def _polygons(outline: Any) -> list[np.ndarray]:
    """Returns corners [N, 2] of a list of polygons, or of one that is not in a list."""
    if isinstance(outline, dict) or not outline:
        return []
    parts = outline if isinstance(outline[0], list) else [outline]
    return [np.reshape(part, (-1, 2)).astype(float) for part in parts if part]


def _from_segments(
    picture: Path, segments: list[Entry], stuff: set[str], options: MaskOptions, image_id: str
) -> Annotation:
    """0 is not labelled, and things are in front of stuff."""
    ids = read_image(picture) @ np.array([1, 1 << 8, 1 << 16])
    with reading(picture):
        if strays := set(np.unique(ids).tolist()) - {0, *(int(each["id"]) for each in segments)}:
            raise UserError(f"holds the segment {min(strays)}, which its JSON does not list")
    objects = [int(each["id"]) for each in segments if not _is_crowd(each)]
    known = front_to_back([str(each) for each in objects], options.order, image_id)
    return from_masks(
        ids,
        [objects[position] for position in known],
        stuff=[int(each["id"]) for each in segments if _key(each.get("category_id")) in stuff],
        ignore=~np.isin(ids, objects),
    )
