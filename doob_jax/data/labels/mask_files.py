"""Instance masks as people have them: label pictures, COCO JSON and LabelMe JSON."""

import base64
import collections
import functools
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from doob_jax.data.annotations import Annotation
from doob_jax.data.files import gather_files, id_of, reading
from doob_jax.data.images import MAP_SUFFIXES, check_size, read_map
from doob_jax.data.labels import shapes
from doob_jax.data.labels.jobs import Job
from doob_jax.data.labels.masks import from_masks
from doob_jax.errors import UserError

ORDER_RULES = ("unknown", "first-in-front", "last-in-front")
# One of the rules, or for each image's id its instances' names from front to back.
Order = str | Mapping[str, Sequence[Any]]

_PASCAL_VOID = [224, 224, 192]  # the colour of index 255 in PASCAL VOC's and DAVIS's palette
_BACKGROUND = "_background_"  # LabelMe's name for a shape that cuts a hole


class _Instance(NamedTuple):
    name: str
    patches: list[shapes.Patch]


def mask_jobs(
    inputs: Sequence[Path], order: str = "unknown", void: int | None = None
) -> tuple[list[Job], list[str]]:
    """Returns a job for each image that files and folders describe, and why any file is unusable.

    Args:
        inputs: Label pictures, COCO and LabelMe files, or folders of them.
        order: One of `ORDER_RULES`, or the path of a JSON file of each image's order.
        void: In a label picture, an id whose pixels go to the nearest other id.
    """
    orders, named = _read_order(order), set(inputs)
    jobs: list[Job] = []
    failures = []
    described = set()  # folders with COCO or LabelMe files, where pictures are photos and not masks
    for path in sorted(gather_files(inputs, MAP_SUFFIXES | {".json"}), key=_is_picture):
        if not _is_picture(path):
            try:
                found = list(_jobs_in(path, orders, is_named=path in named))
            except UserError as error:
                failures.append(str(error))
                described.add(path.parent)
            else:
                jobs += found
                described.update(job.source.parent for job in found)
        elif path in named or path.parent not in described:
            jobs.append(Job(path.stem, path, functools.partial(_from_picture, path, orders, void)))
    if not jobs and not failures:
        raise UserError(f"{inputs[0]}: holds no label picture, COCO file or LabelMe file")
    return jobs, failures


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() != ".json"


def _read_order(text: str) -> Order:
    if text in ORDER_RULES:
        return text
    if not Path(text).is_file():
        raise UserError(f"--order is {', '.join(ORDER_RULES)} or a JSON file, not {text}")
    with reading(text):
        orders = json.loads(Path(text).read_bytes())
        if not isinstance(orders, dict) or not all(isinstance(v, list) for v in orders.values()):
            raise UserError('an order file is {"image id": [front, ..., back], ...}')
    return {id_of(name): listed for name, listed in orders.items()}


def _jobs_in(path: Path, order: Order, *, is_named: bool) -> Iterator[Job]:
    """Yields a JSON file's jobs. Other JSON is passed over, unless the user named the file."""
    with reading(path):
        document = json.loads(path.read_bytes())
        if "shapes" in document:
            photo = path.parent / PureWindowsPath(document.get("imagePath") or "").as_posix()
            yield Job(path.stem, path, functools.partial(_from_labelme, path, order), photo)
        elif "images" in document and "annotations" in document:
            by_image = collections.defaultdict(list)
            for entry in document["annotations"]:
                by_image[entry["image_id"]].append(entry)
            for image in document["images"]:
                photo = Path(PureWindowsPath(image["file_name"]).as_posix())
                make = functools.partial(_from_coco, image, by_image[image["id"]], order)
                yield Job(photo.stem, path, make, path.parent / photo)
        elif is_named:
            raise UserError("neither COCO (images, annotations) nor LabelMe (shapes)")


def _front_to_back(names: Sequence[str], order: Order, image_id: str) -> list[int]:
    """Returns the positions in `names` of the instances whose order is known."""
    if isinstance(order, str):
        positions = [] if order == "unknown" else list(range(len(names)))
        return positions[::-1] if order == "last-in-front" else positions
    if image_id not in order and len(names) > 1:
        raise UserError(f"the order file has no entry for {image_id}; give [] if it is unknown")
    listed = [str(name) for name in order.get(image_id, ())]
    for name in listed:
        if names.count(name) != 1 or listed.count(name) != 1:
            raise UserError(
                f"the order of {image_id} must name instances once each, and {name} does not; "
                f"the instances are {', '.join(names)}"
            )
    return [names.index(name) for name in listed]


def _from_picture(path: Path, order: Order, void: int | None, image_id: str) -> Annotation:
    values = read_map(path, colours=True)
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        raise UserError("holds fractions, where a mask holds one whole number an instance")
    ids = values.astype(np.int64)
    if void is None and path.suffix.lower() == ".png":
        with Image.open(path) as picture:
            void = 255 if (picture.getpalette() or [])[765:768] == _PASCAL_VOID else None
    if void is not None and (is_void := ids == void).any() and not is_void.all():
        from scipy.ndimage import distance_transform_edt

        ids = ids[
            tuple(distance_transform_edt(is_void, return_distances=False, return_indices=True))
        ]
    present = np.unique(ids)
    as_float = ids.astype(np.float64)
    is_inner = cv2.erode(as_float, np.ones((3, 3))) == cv2.dilate(as_float, np.ones((3, 3)))
    if len(present) > max(8, 2 * len(np.unique(ids[is_inner]))):
        raise UserError(
            f"most of its {len(present)} values cover only slivers, as after smoothing or JPEG "
            "compression; save masks without either"
        )
    objects = present[present != 0].tolist()
    positions = _front_to_back([str(each) for each in objects], order, image_id)
    return from_masks(ids, [objects[position] for position in positions])


def _from_instances(
    instances: list[_Instance], shape: tuple[int, int], order: Order, image_id: str
) -> Annotation:
    """Paints back to front. Where the order is unknown, a smaller instance covers a larger one."""
    known = _front_to_back([instance.name for instance in instances], order, image_id)
    areas = [sum(np.count_nonzero(patch.mask) for patch in each.patches) for each in instances]
    by_area = sorted(range(len(instances)), key=lambda position: -areas[position])
    from_back = reversed(known)
    ids = np.zeros(shape, np.int32)
    for slot in by_area:
        position = next(from_back) if slot in known else slot
        for patch in instances[position].patches:
            patch.paint(ids, position + 1)
    for instance in instances:
        for patch in instance.patches if instance.name == _BACKGROUND else ():
            patch.paint(ids, 0)
    return from_masks(ids, [position + 1 for position in known])


def _checked_shape(height: Any, width: Any) -> tuple[int, int]:
    check_size(int(height), int(width))
    return int(height), int(width)


def _from_coco(
    image: dict[str, Any], entries: list[dict[str, Any]], order: Order, image_id: str
) -> Annotation:
    shape = _checked_shape(image["height"], image["width"])
    instances = []
    for entry in entries:
        outline = entry.get("segmentation")
        if not outline:
            raise UserError(f"{image_id} has an annotation with no segmentation; boxes will not do")
        if isinstance(outline, dict):
            if tuple(outline["size"]) != shape:
                raise UserError(f"{image_id} has a mask of {outline['size']}, not {list(shape)}")
            patches = [shapes.run_lengths(outline["counts"], shape)]
        else:
            patches = [shapes.polygon(np.reshape(part, (-1, 2)), shape) for part in outline]
        instances.append(_Instance(str(entry.get("id")), patches))
    return _from_instances(instances, shape, order, image_id)


def _from_labelme(path: Path, order: Order, image_id: str) -> Annotation:
    document = json.loads(path.read_bytes())  # read again, since it may hold the whole photo
    shape = _checked_shape(document["imageHeight"], document["imageWidth"])
    instances: dict[Any, _Instance] = {}
    for position, entry in enumerate(document["shapes"]):
        label, group = entry["label"], entry.get("group_id")
        if label != "__ignore__" and (patch := _labelme_patch(entry, shape)):
            name = label if group is None or label == _BACKGROUND else f"{label}#{group}"
            key = position if group is None else name  # the shapes of a group are one instance
            instances.setdefault(key, _Instance(name, [])).patches.append(patch)
    return _from_instances(list(instances.values()), shape, order, image_id)


def _labelme_patch(entry: dict[str, Any], shape: tuple[int, int]) -> shapes.Patch | None:
    """Returns a shape's pixels, or None for a point or a line."""
    points = np.array(entry["points"], float)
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
            with Image.open(io.BytesIO(base64.b64decode(entry["mask"]))) as picture:
                check_size(picture.height, picture.width)
                mask = np.asarray(picture.convert("L")) > 0
            rows, columns = (
                slice(max(-start, 0), max(side - start, 0))
                for start, side in zip((top, left), shape, strict=True)
            )
            return shapes.Patch(max(top, 0), max(left, 0), mask[rows, columns])
    return shapes.polygon(points, shape)
