"""Label pictures: one value or colour for each object."""

from pathlib import Path

import cv2
import numpy as np

from doob_jax.data.decoding import Pixels, read_pixels
from doob_jax.data.labels import regions
from doob_jax.data.labels.instances import IdMap
from doob_jax.data.labels.options import MaskOptions
from doob_jax.data.masks import frame_of, holds_indices, ids_of
from doob_jax.errors import UserError

_PASCAL_COLOUR = 0xE0E0C0  # of index 255, the void, in PASCAL VOC's and DAVIS's palette
_PASCAL_GREYS = (255, 220)  # what copies make of it: its index, or its brightness
_BORDER_WIDTH = 12  # pixels; a wider void is a region that nobody labelled
_CITYSCAPES_VOID, _CITYSCAPES_THINGS = (0, 1, 2, 3), 1000
_SQUARE = np.ones((3, 3), np.uint8)


def from_picture(path: Path, options: MaskOptions) -> IdMap:
    """Returns the masks of a label picture, whose place tells of some data sets' conventions."""
    is_cityscapes, unknown = path.stem.endswith("_instanceIds"), list(options.ignore)
    if is_cityscapes:
        unknown += _CITYSCAPES_VOID
    elif "panoptic" in path.absolute().parent.name.lower() and options.background is None:
        unknown.append(0)
    found = from_pixels(read_pixels(path), options._replace(ignore=unknown))
    stuff = [each for each in found.names if is_cityscapes and 0 < each < _CITYSCAPES_THINGS]
    return found._replace(stuff=stuff)


def from_pixels(pixels: Pixels, options: MaskOptions) -> IdMap:
    """Returns the masks of a label picture's pixels."""
    values = ids_of(pixels)
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        raise UserError("holds fractions, where a mask holds one whole number an instance")
    ids, unknown = values.astype(np.int64), list(options.ignore)
    ignore = np.isin(ids, unknown)
    if options.void is not None:
        ids = regions.filled(ids, ids == options.void)
    elif (void := _pascal_void(pixels, ids)) is not None and void not in unknown:
        ignore |= regions.wide_parts(ids == void, _BORDER_WIDTH)
        ids = regions.filled(ids, ids == void)
    _check_edges(ids, could_blend=not holds_indices(pixels))

    present = np.unique(ids[~ignore])
    if (background := options.background) is None:
        _check_background(ids, present)
    names = present[present != (background or 0)]
    if background:  # the two change places
        ids = np.select([ids == background, ids == 0], [0, background], ids)
    objects = np.where(names == 0, background or 0, names).tolist()
    named = dict(zip(objects, names.tolist(), strict=True))
    return IdMap(ids, {**named, 0: background or 0}, ignore=ignore)


def _pascal_void(pixels: Pixels, ids: np.ndarray) -> int | None:
    """Returns the id of the border that PASCAL VOC draws round its objects, if there is one."""
    if pixels.palette is not None and holds_indices(pixels):
        is_pascal = int.from_bytes(pixels.palette[255, :3].tobytes()) == _PASCAL_COLOUR
        if is_pascal:
            return 255
    if (ids == _PASCAL_COLOUR).any():
        return _PASCAL_COLOUR
    for grey in _PASCAL_GREYS:
        if not (border := ids == grey).any():
            continue
        rim = regions.grown(~border & (ids != 0), 1) & (border | (ids == 0))
        narrow = border & ~regions.wide_parts(border, _BORDER_WIDTH)
        if rim.any() and border[rim].mean() > 0.75 and narrow[rim].mean() > 0.5:
            return grey
    return None


def _check_edges(ids: np.ndarray, could_blend: bool) -> None:
    """Refuses edges that were blurred, whose in-between values would each count as an object."""
    values = ids.astype(np.float64)
    least, most = cv2.erode(values, _SQUARE), cv2.dilate(values, _SQUARE)
    solid, on_edge = np.unique(ids[least == most]), least != most
    edge, least, most = ids[on_edge], least[on_edge], most[on_edge]
    is_sliver = ~np.isin(edge, solid)
    is_blend = is_sliver & (least < edge) & (edge < most) & (most - least > 16)
    slivers = len(np.unique(edge[is_sliver]))
    if slivers > max(8 - len(solid), len(solid)) or (
        could_blend and is_blend.sum() > 0.04 * len(edge)
    ):
        raise UserError(
            f"{slivers} of its values cover only slivers along edges, as after smoothing, resizing "
            "or JPEG compression; threshold the mask, or save it without those"
        )


def _check_background(ids: np.ndarray, present: np.ndarray) -> None:
    if present.tolist() in ([0, 255], [0, 65535]) and frame_of(ids).all():
        raise UserError(
            "is black within a white frame, so either may be the object; "
            f"pass --background {present[1]} or --background 0"
        )
