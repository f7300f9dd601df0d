"""Stacks of masks that may overlap, as SAM and Mask R-CNN give them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from doob_jax.data.decoding import Pixels, check_size
from doob_jax.data.files import list_files, reading
from doob_jax.data.images import MAP_SUFFIXES
from doob_jax.data.labels import shapes
from doob_jax.data.labels.instances import Instances, Stroke, Strokes
from doob_jax.data.labels.options import MaskOptions
from doob_jax.data.labels.pictures import from_picture, from_pixels
from doob_jax.data.masks import read_mask
from doob_jax.data.orders import Name
from doob_jax.errors import UserError

_MOST_CHANNELS = 64  # with fewer, and fewer than rows or columns, an array's masks come last


def from_file(path: Path, options: MaskOptions) -> Instances:
    """Returns the masks of a label picture, or of a stack's file or folder."""
    if path.is_dir():
        files = list_files(path, MAP_SUFFIXES)
        names = [int(file.stem) if file.stem.isdecimal() else file.stem for file in files]
        return _stack(map(_read_one, files), names)
    match path.suffix.lower():
        case ".json":
            document = json.loads(path.read_bytes())
            return from_arrays(document if isinstance(document, list) else document["annotations"])
        case ".npz":
            with np.load(path) as stored:
                if len(stored) == 1 or "masks" in stored:
                    return from_arrays(stored.get("masks", stored[stored.files[0]]), options)
                return _stack(stored.values(), stored.files)
        case ".npy" if (array := np.load(path, mmap_mode="r")).squeeze().ndim > 2:
            return from_arrays(array, options)
        case ".tif" | ".tiff":
            import tifffile

            with tifffile.TiffFile(path) as file:
                if len(pages := file.series[0].pages) > 1:
                    check_size(*file.series[0].shape[1:3])
                    return _stack((page.asarray() for page in pages if page), range(len(pages)))
    return from_picture(path, options)


def from_arrays(masks: Any, options: MaskOptions = MaskOptions()) -> Instances:  # noqa: B008
    """Returns the masks of an id map [H, W], or of a stack.

    A stack is [N, H, W], [N, 1, H, W] or [H, W, N], or a list of maps or of SAM's records. Its
    masks are named by their index, or by their records' ids.
    """
    if isinstance(masks, Sequence) and (not masks or np.ndim(masks[0]) != 1):
        has_ids = all(isinstance(each, Mapping) and "id" in each for each in masks)
        return _stack(masks, [each["id"] if has_ids else i for i, each in enumerate(masks)])
    array = np.asarray(masks)
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 3 + (1 in array.shape[:2]):
        raise UserError(
            f"masks are numbers [H, W] or [N, H, W], not {array.dtype} {list(array.shape)}"
        )
    if array.ndim == 3 and array.shape[2] < min(*array.shape[:2], _MOST_CHANNELS):
        is_picture = array.shape[2] in (1, 3, 4) and array.dtype.kind in "iu" and array.max() > 1
        array = array if is_picture else np.moveaxis(array, 2, 0)[:, None]
    elif array.ndim == 3:
        array = array[:, None]
    if array.ndim == 4:
        return _stack(array.reshape(-1, *array.shape[2:]), range(array.shape[0] * array.shape[1]))
    check_size(*array.shape[:2])
    return from_pixels(Pixels(array.view(np.uint8) if array.dtype == bool else array), options)


def _read_one(path: Path) -> np.ndarray:
    with reading(path):
        return _binary(read_mask(path))


def _stack(masks: Iterable[Any], names: Sequence[Name]) -> Strokes:
    """Smaller masks are painted over larger ones."""
    strokes, sizes = [], []
    for number, (mask, name) in enumerate(zip(masks, names, strict=True), 1):
        if isinstance(mask, Mapping):
            mask = mask.get("segmentation", mask)
        size = tuple(mask.get("size", ()) if isinstance(mask, Mapping) else np.shape(mask))
        if len(size) < 2 or np.prod(size[:-2]) != 1:
            raise UserError(f"mask {name} is neither a map [H, W] nor COCO's run lengths")
        sizes.append(shape := shapes.checked_shape(*size[-2:]))
        if shape != sizes[0]:
            raise UserError(f"mask {name} is {list(shape)}, but the first is {list(sizes[0])}")
        if isinstance(mask, Mapping):
            patch = shapes.run_lengths(mask["counts"], shape)
        else:
            patch = shapes.cropped(_binary(np.asarray(mask).reshape(shape)))
        strokes.append(Stroke(patch, number))
    if not strokes:
        raise UserError("holds no mask")
    strokes.sort(key=lambda stroke: -np.count_nonzero(stroke.patch.mask))
    return Strokes(strokes, names, sizes[0])


def _binary(mask: np.ndarray) -> np.ndarray:
    """Takes logits, probabilities or two levels to bool."""
    if mask.dtype == bool:
        return mask
    low, high = mask.min(), mask.max()
    if mask.dtype.kind != "f" and ((mask != 0) & (mask != high)).any():
        raise UserError("a mask of a stack holds 0 and one other value, but one holds more")
    return mask > (0 if low < 0 else max(high, 1) / 2)
