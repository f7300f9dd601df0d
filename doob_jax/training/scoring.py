"""Scores a network on labelled examples, each host taking its share."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax.experimental import multihost_utils
from tqdm.auto import tqdm

from doob_jax.datasets.examples import Example
from doob_jax.datasets.scale import shrink
from doob_jax.evaluation import Evaluator, Result
from doob_jax.inference.predictor import Predictor
from doob_jax.training.devices import is_main_host, together
from doob_jax.training.splits import Part
from doob_jax.viz.overlay import draw_arrows, draw_boundary

PICTURES = 3
PICTURE_AREA = 1024 * 768  # pixels, at most


def score(
    predictor: Predictor,
    part: Part,
    limit: int,
    label: str,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> Result:
    """Returns the `doobnet` protocol's result on the first `limit` images, or with 0 on all.

    Once it `is_cancelled` it skips the rest, and its result means nothing.
    """
    names = list(part.ids[: limit or None])
    hosts, rank = jax.process_count(), jax.process_index()
    evaluator = Evaluator(matcher="host", thin_truth=True)

    def add(index: int) -> None:
        name, image, annotations = part.examples[index]
        with evaluator.room_for(annotations):
            found = predictor(image)
            evaluator.add(name, found.thin, found.orientation, annotations, delivered=True)

    own = range(rank, len(names), hosts) or [0]  # a spare host scores a copy, which is dropped
    with together(), ThreadPoolExecutor(2 if jax.default_backend() == "cpu" else 8) as pool:
        add(own[0])  # alone, so that the threads do not each compile the network
        done = pool.map(lambda index: None if is_cancelled() else add(index), own[1:])
        for _ in tqdm(done, label, len(own), leave=False, initial=1, disable=not is_main_host()):
            pass
    result = evaluator.result()
    return result if hosts == 1 else _merge(result, names)


def draw(
    predictor: Predictor, examples: Sequence[Example], threshold: float
) -> dict[str, np.ndarray]:
    """Returns RGB pictures of the first few examples: arrows, beside the boundary map."""
    pictures = {}
    for index in range(min(PICTURES, len(examples))):
        image = shrink(examples[index].image, PICTURE_AREA)
        found = predictor(image)
        grey = np.dstack([draw_boundary(found.boundary)] * 3)
        arrows = draw_arrows(image, found.thin, found.tangent, threshold)
        pictures[f"image{index}"] = np.hstack([arrows, grey])
    return pictures


def _merge(own: Result, names: list[str]) -> Result:
    """Returns the result of all hosts, with each image once."""
    counts = np.zeros((len(names), *own.counts.shape[1:]), np.int32)
    counts[[names.index(name) for name in own.names]] = own.counts
    counts, oriented = multihost_utils.process_allgather((counts, own.oriented))
    merged = counts.max(axis=0).astype(np.int64)
    return dataclasses.replace(
        own,
        names=tuple(names),
        counts=merged,
        oriented=bool(oriented.any()),
        maps=own.maps | {"suppressed": len(names)},
    )
