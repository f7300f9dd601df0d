"""Distillation: a model labels each image once, and the labels are cropped with the image."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import grain
import jax
import numpy as np
import safetensors.numpy
from jax.typing import DTypeLike
from tqdm.auto import tqdm

from doob_jax import orientation
from doob_jax.data.files import list_files
from doob_jax.data.images import IMAGE_SUFFIXES, read_image
from doob_jax.datasets.augment import SoftLabels
from doob_jax.datasets.pipeline import Item
from doob_jax.datasets.relatives import original_of
from doob_jax.errors import UserError
from doob_jax.inference.predictor import Predictor
from doob_jax.inference.weights import load_model
from doob_jax.models.network import Network
from doob_jax.outputs import write_bytes
from doob_jax.training.context import digest, hastened
from doob_jax.training.splits import Splits

LABEL_LEVELS = 1 << 14  # labels are stored as int16 multiples of 1 / this


def unlabelled_photos(folder: str, splits: Splits) -> tuple[list[Path], str]:
    """Lists a folder's photos, less any named as a validation or test image, and their digest."""
    photos = list_files(Path(folder).expanduser(), IMAGE_SUFFIXES) if folder else []
    if folder and not photos:
        raise UserError(f"{folder}: data.unlabelled holds no images")
    reserved = splits.reserved()
    photos = [photo for photo in photos if original_of(photo.stem) not in reserved]
    return photos, digest(np.fromfile(photo, np.uint8) for photo in photos)


def taught_items(
    teacher: str,
    splits: Splits,
    photos: list[Path],
    scales: Sequence[float],
    in_turn: bool,
    folder: Path,
    dtype: DTypeLike,
) -> grain.MapDataset:
    """Returns an `Item` for each training image or photo and each scale, as the teacher sees it.

    At scale 2 it sees a part that is half as wide and high. If the scales are taken `in_turn`, each
    image gets one. The labels are kept in `folder`, and those already there are not made again.
    """
    model = load_model(teacher)
    architecture = dataclasses.replace(model.architecture, budget=0)
    network = Network.create(model._replace(architecture=architecture), dtype)
    encoder = network.encoder and hastened(network.encoder)
    predictor = Predictor(dataclasses.replace(network, encoder=encoder), batch_size=1)
    folder /= digest([np.array(repr(architecture)), *jax.tree.leaves(model.variables)])
    indices = sorted({index for index, _ in splits.labelled})
    count = len(indices) + len(photos)

    def labelled(number: int) -> list[Path]:
        photo = number - len(indices)
        image = splits.train[indices[number]].image if photo < 0 else read_image(photos[photo])
        rng, paths = np.random.default_rng(number), []
        chosen = [scales[number % len(scales)]] if in_turn else scales
        for part in (_part(image, scale, rng) for scale in chosen):
            paths.append(folder / f"{digest([np.array(part.shape), part])}.safetensors")
            if not paths[-1].exists():
                write_bytes(paths[-1], _label(predictor, part))
        return paths

    pool = ThreadPoolExecutor(predictor.threads)
    try:
        each = tqdm(pool.map(labelled, range(count)), "teacher", count, leave=False)
        paths = [path for own in each for path in own]
    finally:
        pool.shutdown(cancel_futures=True)
    return grain.MapDataset.source(paths).map_with_index(_read)


def _part(image: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
    size = np.ceil(np.divide(image.shape[:2], scale)).astype(int)
    top, left = rng.integers(image.shape[:2] - size, endpoint=True)
    return image[top : top + size[0], left : left + size[1]]


def _label(predictor: Predictor, image: np.ndarray) -> bytes:
    seen, boundary, predicted = predictor.on_canvas(image)
    labels = np.dstack([boundary, orientation.as_arrows(predicted)]).clip(-1.9, 1.9)
    levels = np.rint(labels * LABEL_LEVELS).astype(np.int16)
    return safetensors.numpy.save({"image": np.ascontiguousarray(seen), "labels": levels})


def _read(index: int, path: Path) -> Item:
    stored = safetensors.numpy.load_file(path)
    boundary, *arrows = cv2.split(stored["labels"] * np.float32(1 / LABEL_LEVELS))
    return Item(index, stored["image"], SoftLabels(boundary, cv2.merge(arrows)))
