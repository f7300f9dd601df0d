"""A data set's training, validation and test parts."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import grain

from doob_jax.data.examples import Example
from doob_jax.data.scenes import Scenes
from doob_jax.errors import UserError


class Splits(NamedTuple):
    """Validation images come out of the training split, with all their annotations."""

    train: Sequence[Example]  # the whole training split, which `labelled` indexes
    labelled: list[tuple[int, int]]  # see `annotated_items`
    validation: Sequence[Example]
    test: Sequence[Example]
    reserved: frozenset[str]  # ids of the validation and test images
    fingerprint: str  # changes when the data do


def held_out(ids: Sequence[str], share: float) -> list[int]:
    """Returns the indices of a fixed `share` of the ids. A larger share includes a smaller."""
    count = min(max(round(share * len(ids)), share > 0), len(ids) - 1)
    order = sorted(range(len(ids)), key=lambda i: hashlib.sha256(ids[i].encode()).digest())
    return sorted(order[:count])


def open_splits(name: str, source: str, data_dir: str, share: float) -> Splits:
    """Opens a data set, building it on first use, and holds out a `share` for validation."""
    train: Any
    test: Any
    if name == "scenes":
        train, test, fingerprint = Scenes(range(1000)), Scenes(range(1000, 1020)), name
    else:
        import tfds_builders

        builder = tfds_builders.prepare(name, source, data_dir)
        train, test = (tfds_builders.open_split(builder, split) for split in ("train", "test"))
        fingerprint = builder.fingerprint
    counts = dict(enumerate(train.annotation_counts))
    usable = [index for index, count in counts.items() if count]
    if not usable:
        raise UserError(f"{source or name}: no training image has a boundary")
    ids = train.ids
    validation = [usable[i] for i in held_out([ids[index] for index in usable], share)]
    for index in validation:
        del counts[index]
    labelled = [(index, which) for index, count in counts.items() for which in range(count)]
    lazily: Any = grain.MapDataset.source(validation).map(train.__getitem__)
    reserved = frozenset([*test.ids, *(ids[index] for index in validation)])
    return Splits(train, labelled, lazily, test, reserved, fingerprint)
