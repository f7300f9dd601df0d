"""All the data that a run trains on: its main data set, a mixture of others, and a teacher."""

import functools
from pathlib import Path

from ml_collections import ConfigDict

from doob_jax.datasets.augment import Augmentation
from doob_jax.datasets.pipeline import Ingredient, Mixture, TrainingSet, annotated_items
from doob_jax.datasets.relatives import original_of
from doob_jax.errors import UserError
from doob_jax.models.network import Network
from doob_jax.training import devices, teacher
from doob_jax.training.splits import Splits, open_splits


class Sources:
    """Opens the data sets of a config's `data`, building them on first use.

    Attributes:
        splits: The main one, which alone is validated and tested on.
        digests: Under "<key> digest", what stands for the content of each.
    """

    def __init__(self, data: ConfigDict, related: bool) -> None:
        self._data = data
        self.splits = open_splits(data.name, data.source, data.dir, data.validation, related)
        self._photos, digest = teacher.unlabelled_photos(data.unlabelled, self.splits)
        self._others = {key: self._open(key) for key, keys in data.mixture.items() if keys.weight}
        self.digests = {
            "data.unlabelled digest": digest,
            "data.source digest": self.splits.fingerprint,
            **{
                f"data.mixture.{key}.source digest": each.fingerprint
                for key, each in self._others.items()
            },
        }

    def training_set(
        self, network: Network, teacher_name: str, cache: Path, seed: int
    ) -> TrainingSet | Mixture:
        """Returns the crops for `network`. A teacher's labels are kept in `cache`."""
        data, architecture = self._data, network.architecture
        cropped = functools.partial(
            TrainingSet,
            augmentation=Augmentation(**data.augment),
            area=architecture.area,
            seed=seed,
            budget=architecture.budget,
        )

        def ingredient(
            keys: ConfigDict, splits: Splits, photos: list[Path], weight: float, is_taught: bool
        ) -> Ingredient:
            if is_taught:
                with devices.main_host_first():
                    items = teacher.taught_items(
                        teacher_name,
                        splits,
                        photos,
                        keys.scales,
                        keys.in_turn,
                        cache,
                        network.dtype,
                    )
            else:
                items = annotated_items(splits.train, splits.labelled, data.consensus)
            blend = architecture.blend if keys.blend is None else keys.blend
            own = blend if architecture.heads == 2 else None
            return Ingredient(cropped(items, views=keys.views), weight, own)

        main = ingredient(data, self.splits, self._photos, 1, bool(teacher_name))
        others = [
            ingredient(keys := data.mixture[key], splits, [], keys.weight, keys.taught)
            for key, splits in self._others.items()
        ]
        return Mixture([main, *others]) if others or main.blend is not None else main.training_set

    def _open(self, key: str) -> Splits:
        """Opens an ingredient, less the images that the main data set is scored on."""
        keys, prefix = self._data.mixture[key], f"data.mixture.{key}"
        if keys.name == "folder" and not keys.source:
            raise UserError(f"give --config.{prefix}.source=DIR, or --config.{prefix}.weight=0")
        splits = open_splits(keys.name, keys.source, self._data.dir, 0)
        reserved, ids = self.splits.reserved(), splits.train_ids
        kept = [each for each in splits.labelled if original_of(ids[each[0]]) not in reserved]
        if not kept:
            raise UserError(f"{prefix}: all its images are named as validation or test images")
        return splits._replace(labelled=kept)
