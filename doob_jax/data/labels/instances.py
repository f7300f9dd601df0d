"""An image's masks as a file gives them, from which come labels, or the cells that get ordered."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doob_jax.data.annotations import Annotation
from doob_jax.data.labels import regions
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.labels.options import MaskOptions, front_to_back
from doob_jax.data.labels.shapes import Patch
from doob_jax.data.orders import Name

BACKGROUND, IGNORED = 0, -1


class Cells(NamedTuple):
    """An image cut along every mask's outline."""

    ids: np.ndarray  # int32 [H, W]
    members: list[set[int]]  # the masks that each cell lies in, as indices of `names`
    names: list[Name]
    blank: list[int]  # the cells that are background, or unlabelled


class IdMap(NamedTuple):
    """Masks that do not overlap."""

    ids: np.ndarray  # [H, W], with 0 for the background
    names: dict[int, Name]  # what the user calls each id; 0 is there if it can have a name
    stuff: Sequence[int] = ()  # see `from_masks`
    ignore: np.ndarray | None = None

    def annotation(self, options: MaskOptions, image_id: str) -> Annotation:
        """Returns the boundaries between them."""
        objects = {each: name for each, name in self.names.items() if each}
        places = front_to_back([*objects.values()], options.order, image_id, self.names.get(0))
        known = np.array([*objects], np.int64)[places].tolist()
        return from_masks(
            self.ids, known, stuff=self.stuff, ignore=self.ignore, partial=options.partial
        )

    def cells(self) -> Cells:
        """Returns a cell for each id that has pixels, and one for those that are ignored."""
        values = np.array(sorted(self.names), np.int64)
        ids = np.searchsorted(values, self.ids).astype(np.int32)
        ids[~np.isin(self.ids, values)] = len(values)
        if self.ignore is not None:
            ids[self.ignore] = len(values)
        present = np.flatnonzero(np.bincount(ids.ravel())[: len(values)]).tolist()
        members: list[set[int]] = [set() for _ in range(len(values) + 1)]
        for place, cell in enumerate(present):
            members[cell].add(place)
        names = [self.names[each] for each in values[present].tolist()]
        return Cells(ids, members, names, [len(values), *np.flatnonzero(values == 0).tolist()])


class Stroke(NamedTuple):
    """A shape, and what it is of."""

    patch: Patch
    id: int  # an instance's place among the names, from 1; or `BACKGROUND` or `IGNORED`


class Strokes(NamedTuple):
    """Masks that may overlap, in the order in which they are painted."""

    strokes: Sequence[Stroke]
    names: Sequence[Name]
    shape: tuple[int, int]
    background: Name | None = None  # what that is called
    boxes: Sequence[Patch] = ()  # hold objects with no outline, so their background is ignored

    def annotation(self, options: MaskOptions, image_id: str) -> Annotation:
        """Paints the strokes in turn, but never over an instance that is known to be in front."""
        places = front_to_back(self._distinct(), options.order, image_id, self.background)
        known, ids = [place + 1 for place in places], np.zeros(self.shape, np.int32)
        for patch, value in self.strokes:
            patch.paint(ids, value, spare=known[: known.index(value)] if value in known else ())
        annotation = from_masks(ids.clip(0), known, ignore=ids == IGNORED, partial=options.partial)
        boxed = np.zeros(self.shape, bool)
        for box in self.boxes:
            box.paint(boxed, True)
        return annotation.ignoring(boxed & regions.unmarked(ids)) if self.boxes else annotation

    def cells(self) -> Cells:
        """Returns a cell for each set of masks that share pixels."""
        ids, names = np.zeros(self.shape, np.int32), self._distinct()
        members: list[set[int]] = [set(), set()]  # the background's, and what is ignored
        for patch, value in self.strokes:
            box = patch.box(ids)
            if value in (BACKGROUND, IGNORED):
                box[patch.mask] = -value
                continue
            covered = box[patch.mask]
            is_covered = np.bincount(covered) > 0
            box[patch.mask] = (len(members) + is_covered.cumsum() - 1)[covered]
            members += [members[cell] | {value - 1} for cell in np.flatnonzero(is_covered)]
        if self.background is not None and self.background not in names and not ids.all():
            members[0].add(len(names))
            names.append(self.background)
        return Cells(ids, members, names, [0, 1])

    def _distinct(self) -> list[Name]:
        """Numbers those that share a name, as in "cup (2)"."""
        totals, seen = collections.Counter(self.names), collections.Counter[Name]()
        names = []
        for name in self.names:
            seen[name] += 1
            names.append(f"{name} ({seen[name]})" if totals[name] > 1 else name)
        return names


Instances = IdMap | Strokes
