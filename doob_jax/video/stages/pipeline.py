"""Runs either method on a stream of frames."""

import collections
import os
from collections.abc import Generator, Iterable, Iterator

import cv2
import numpy as np

from doob_jax.data.images import as_rgb
from doob_jax.data.video_files import VideoReader
from doob_jax.errors import UserError
from doob_jax.streams import ahead
from doob_jax.video.stages import motion, painting, paper
from doob_jax.video.stages.frame import VideoFrame
from doob_jax.video.stages.keyframes import ImageModel, load_image_model
from doob_jax.video.stages.model import VideoModel, load_model
from doob_jax.video.stages.steadying import Stabiliser

Name = str | os.PathLike[str]


def process(
    video: Name | Iterable[np.ndarray],
    model: Name | VideoModel | None = None,
    image_model: Name | ImageModel | None = None,
) -> Generator[VideoFrame]:
    """Yields every frame's boundaries in order, a bounded number of frames behind the input.

    Args:
        video: a video file, a folder of frames, or RGB arrays of one size.
        model: a video model, its name, its file or its workdir; by default the one that ships.
        image_model: stands in for the one that `model` names: any that `doob_jax.load` takes, or a
            function such as `Predictor.maps`.

    Raises:
        UserError: at a damaged frame, once the frames before it have been yielded.
    """
    frames = VideoReader(os.fspath(video)) if isinstance(video, str | os.PathLike) else video
    model = model if isinstance(model, VideoModel) else load_model(model)
    if not callable(image_model):
        image_model = load_image_model(os.fspath(image_model or model.settings.image_model))
    return _process(frames, model, image_model)


def _process(
    frames: Iterable[np.ndarray], model: VideoModel, image_model: ImageModel | None
) -> Generator[VideoFrame]:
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

    if isinstance(model, motion.MotionModel):
        assert image_model
        stream, enlarge = motion.find_maps(until_damage(), model, image_model), _enlarge
    else:
        stream, enlarge = paper.find_maps(until_damage(), model, image_model), painting.enlarge
    stabilise = Stabiliser(model.settings.memory, is_wary=isinstance(model, motion.MotionModel))
    with ahead(stream) as found:
        for frame, maps in found:
            yield VideoFrame(originals.popleft(), frame, stabilise(frame, maps), enlarge)
    if failures:
        raise failures[0]


def _enlarge(maps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(maps, shape[1::-1], interpolation=cv2.INTER_CUBIC)
