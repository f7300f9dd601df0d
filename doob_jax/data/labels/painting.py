"""From named shapes that may overlap to labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.labels import regions
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.labels.options import MaskOptions, front_to_back
from doob_jax.data.labels.shapes import Patch

BACKGROUND, IGNORED = 0, -1


class Stroke(NamedTuple):
    """A shape, and what it is of."""

    patch: Patch
    id: int  # an instance's place among the names, from 1; or `BACKGROUND` or `IGNORED`


def from_strokes(
    strokes: Sequence[Stroke],
    names: Sequence[str],
    shape: tuple[int, int],
    options: MaskOptions,
    image_id: str,
    boxes: Sequence[Patch] = (),
) -> Annotation:
    """Paints the strokes in turn, but never over an instance that is known to be in front.

    `boxes` hold objects that have no outline, so the background in them is ignored.
    """
    known = [position + 1 for position in front_to_back(names, options.order, image_id)]
    ids = np.zeros(shape, np.int32)
    for patch, value in strokes:
        patch.paint(ids, value, spare=known[: known.index(value)] if value in known else ())
    annotation = from_masks(ids.clip(0), known, ignore=ids == IGNORED, partial=options.partial)
    boxed = np.zeros(shape, bool)
    for box in boxes:
        box.paint(boxed, True)
    return annotation.ignoring(boxed & regions.unmarked(ids)) if boxes else annotation
