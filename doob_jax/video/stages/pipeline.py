"""Runs every stage on a stream of frames."""

import collections
import os
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from doob_jax import orientation
from doob_jax.data.images import as_rgb
from doob_jax.data.video_files import VideoReader
from doob_jax.errors import UserError
from doob_jax.video.stages.analysis import Analysis, analyse, segment
from doob_jax.video.stages.classifier import all_features, infer
from doob_jax.video.stages.flow import MovingFrame
from doob_jax.video.stages.keyframes import ImageModel, load_image_model
from doob_jax.video.stages.model import VideoModel, load_model
from doob_jax.video.stages.painting import Stabiliser, enlarge
from doob_jax.video.stages.refinement import refine
from doob_jax.video.stages.smoothing import smooth
from doob_jax.video.stages.supervoxels import CHUNK

Item = TypeVar("Item")


class VideoFrame(NamedTuple):
    """One frame's result, at the input's size. Angles follow `doob_jax.orientation`."""

    image: np.ndarray  # uint8 [H, W, 3], upright RGB
    boundary: np.ndarray  # float32 [H, W], probability
    orientation: np.ndarray  # float32 [H, W]; NaN away from boundaries, or with no image model


class Scene(NamedTuple):
    """One frame at the working size, ready for the edgelet forests."""

    frame: MovingFrame
    analysis: Analysis
    confidences: np.ndarray | None  # [R, 5], the regions' geometric classes


def process(
    video: str | os.PathLike[str] | Iterable[np.ndarray],
    model: str | os.PathLike[str] | VideoModel | None = None,
    image_model: ImageModel | None = None,
) -> Iterator[VideoFrame]:
    """Yields every frame's boundaries in order, about 40 frames behind the input.

    Args:
        video: a video file, a folder of frames, or RGB arrays of one size.
        model: a video model, its file or its workdir; by default the one that ships.
        image_model: stands in for the image model that `model` names.

    Raises:
        UserError: at a damaged frame, once the frames before it have been yielded.
    """
    frames = VideoReader(os.fspath(video)) if isinstance(video, str | os.PathLike) else video
    model = model if isinstance(model, VideoModel) else load_model(model)
    return _process(frames, model, image_model or load_image_model(model.settings.image_model))


def _process(
    frames: Iterable[np.ndarray], model: VideoModel, image_model: ImageModel | None
) -> Iterator[VideoFrame]:
    originals: collections.deque[np.ndarray] = collections.deque()
    failures = []

    def until_damage() -> Iterator[np.ndarray]:
        shape = None
        try:
            for index, frame in enumerate(frames):
                image = as_rgb(frame).copy()  # a camera may reuse its buffer
                if image.shape != (shape := shape or image.shape):
                    raise UserError(f"frame {index} has shape {image.shape}, not {shape}")
                originals.append(image)
                yield image
        except UserError as error:
            failures.append(error)

    segmented = _ahead(segment(until_damage(), model.settings))
    scenes = _ahead(
        Scene(frame, analysis, model.geometry(analysis.descriptors) if model.geometry else None)
        for frame, analysis in analyse(segmented, model.settings, image_model)
    )
    try:
        for maps in finish(classify(scenes, model), model):
            image = originals.popleft()
            boundary, x, y = (enlarge(maps[..., channel], image.shape) for channel in range(3))
            known = (boundary > 1 / 255) & (np.abs(x) + np.abs(y) > 1e-9)
            theta = np.full(boundary.shape, np.nan, np.float32)
            theta[known] = orientation.from_normal(x[known], y[known])
            yield VideoFrame(image, np.clip(boundary, 0, 1), theta)
    finally:
        scenes.close()
        segmented.close()
    if failures:
        raise failures[0]


def classify(scenes: Iterable[Scene], model: VideoModel) -> Iterator[tuple[Scene, np.ndarray]]:
    """Yields each scene with its edgelets' smoothed probabilities and ownership votes [E, 2]."""

    def evaluate(scene: Scene, settled: np.ndarray) -> np.ndarray:
        pairs, features = scene.analysis.edgelets.pairs, all_features(*scene[1:])
        unary, both = model.classifier(features, pairs, np.isnan(settled[:, 0]))
        probabilities = infer(unary, both, pairs, settled[:, 0], model.settings.coupling)
        return np.column_stack([probabilities, scene.analysis.votes])

    keyed = ((scene.analysis.edgelets.keys, scene) for scene in scenes)
    return smooth(keyed, evaluate, model.settings.window)


def finish(smoothed: Iterable[tuple[Scene, np.ndarray]], model: VideoModel) -> Iterator[np.ndarray]:
    """Yields steady maps [H, W, 3] at the working size, as `refine` lays them out."""
    stabilise = Stabiliser(model.settings.memory)
    for (frame, analysis, confidences), means in smoothed:
        yield stabilise(frame, refine(model.refiner, frame.rgb, analysis, confidences, means))


def _ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Runs a stage on a thread of its own, a chunk ahead of its consumer."""
    pool = ThreadPoolExecutor(1)
    try:
        pending = collections.deque(pool.submit(next, items, None) for _ in range(CHUNK))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item  # type: ignore[misc]
    finally:
        pool.shutdown(cancel_futures=True)
