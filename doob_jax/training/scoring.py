"""Scores a network on labelled examples, each host taking its share."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax.experimental import multihost_utils
from tqdm.auto import tqdm

from doob_jax import orientation
from doob_jax.data.examples import Example
from doob_jax.evaluation import Evaluator, Result
from doob_jax.inference.predictor import Predictor
from doob_jax.training.devices import is_main_host
from doob_jax.viz.overlay import draw_arrows, draw_boundary

PICTURES = 3


def score(predictor: Predictor, examples: Sequence[Example], limit: int, label: str) -> Result:
    """Returns the `doobnet` protocol's result on the first `limit` examples, or with 0 on all."""
    count = min(limit or len(examples), len(examples))
    hosts, rank = jax.process_count(), jax.process_index()
    evaluator = Evaluator(matcher="host")

    def add(index: int) -> None:
        name, image, annotations = examples[index]
        boundary, theta = predictor.maps(image)  # early in training, raw angles can be anything
        evaluator.add(name, boundary, orientation.wrap(theta), annotations)

    own = range(rank, count, hosts) or [0]  # a spare host scores a copy, which is then dropped
    add(own[0])  # alone, so that the threads do not each compile the network
    with ThreadPoolExecutor(2 if jax.default_backend() == "cpu" else 8) as pool:
        done = pool.map(add, own[1:])
        for _ in tqdm(done, label, len(own), leave=False, initial=1, disable=not is_main_host()):
            pass
    result = evaluator.result()
    return result if hosts == 1 else _merge(result, [examples[index].id for index in range(count)])


def draw(
    predictor: Predictor, examples: Sequence[Example], threshold: float
) -> dict[str, np.ndarray]:
    """Returns RGB pictures of the first few examples: arrows, beside the boundary map."""
    pictures = {}
    for index in range(min(PICTURES, len(examples))):
        image = examples[index].image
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
        own, names=tuple(names), counts=merged, oriented=bool(oriented.any())
    )
