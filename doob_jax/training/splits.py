"""A data set's training, validation and test parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import grain

from doob_jax.datasets import relatives
from doob_jax.datasets.drawings import make_drawing
from doob_jax.datasets.examples import Example
from doob_jax.datasets.scenes import Scenes, make_scene
from doob_jax.errors import UserError

GENERATED = {"scenes": (make_scene, 1000), "drawings": (make_drawing, 300)}  # and their sizes


class Part(NamedTuple):
    """Images to score."""

    ids: Sequence[str]
    examples: Sequence[Example]


class Splits(NamedTuple):
    """Validation images come out of the training split, with all their annotations."""

    train: Sequence[Example]  # the whole training split, which `labelled` indexes
    train_ids: Sequence[str]
    labelled: list[tuple[int, int]]  # see `annotated_items`
    validation: Part
    test: Part
    fingerprint: str  # changes when the data do

    def reserved(self) -> set[str]:
        """Returns the original ids of the images that nothing may be trained on."""
        return set(map(relatives.original_of, [*self.validation.ids, *self.test.ids]))


def open_splits(
    name: str, source: str, data_dir: str, share: float, related: bool = True
) -> Splits:
    """Opens a data set, building it on first use, and holds out a `share` for validation.

    With `related`, a user's flipped copies and frames of one video stay on one side.
    """
    train: Any
    test: Any
    if name in GENERATED:
        make, count = GENERATED[name]
        train, test = Scenes(range(count), make), Scenes(range(count, count + 20), make)
        fingerprint = name
    else:
        import tfds_builders

        options = {"related": related} if name == "folder" else {}
        builder = tfds_builders.prepare(name, source, data_dir, **options)
        train, test = (tfds_builders.open_split(builder, split) for split in ("train", "test"))
        fingerprint = builder.fingerprint
    counts = dict(enumerate(train.annotation_counts))
    usable = [index for index, count in counts.items() if count]
    if not usable:
        raise UserError(f"{source or name}: no training image has a boundary")
    all_ids = train.ids
    ids, families = [all_ids[index] for index in usable], relatives.unrelated(len(usable))
    if related and share and name == "folder":
        families = relatives.find_families(ids, lambda index: train[usable[index]].image)
    validation = [usable[i] for i in relatives.choose_validation(ids, families, share)]
    for index in validation:
        del counts[index]
    labelled = [(index, which) for index, count in counts.items() for which in range(count)]
    lazily: Any = grain.MapDataset.source(validation).map(train.__getitem__)
    held_out = Part([all_ids[index] for index in validation], lazily)
    return Splits(train, all_ids, labelled, held_out, Part(test.ids, test), fingerprint)
