"""Scores a video model beside its image model on every frame."""

import collections
from collections.abc import Iterable

import numpy as np

from doob_jax import orientation
from doob_jax.data.video_files import MAX_PIXELS
from doob_jax.evaluation import Evaluator
from doob_jax.inference.suppression import suppress
from doob_jax.video.experiment.lessons import Labelled
from doob_jax.video.experiment.scoring import FrameScorer, Tally
from doob_jax.video.experiment.truth import Truth
from doob_jax.video.stages.keyframes import ImageModel, KeyFrames
from doob_jax.video.stages.model import VideoModel, with_settings
from doob_jax.video.stages.pipeline import process

METHODS = ("image model", "video")


def compare(
    shots: Iterable[Iterable[Labelled]], model: VideoModel, image_model: ImageModel
) -> dict[str, dict[str, float]]:
    """Returns each method's `Tally.summary` and ODS. Frames are analysed at their own size."""
    model = with_settings(model, area=MAX_PIXELS)
    tallies: dict[str, Tally] = collections.defaultdict(Tally)
    evaluators = {name: Evaluator(matcher="host", thin_truth=True) for name in METHODS}
    for number, shot in enumerate(shots):
        images, annotations = zip(*shot, strict=True)
        every_frame, before = KeyFrames(image_model, 1), dict[str, np.ndarray]()
        frames = zip(process(images, model, image_model), annotations, strict=True)
        for time, (frame, lines) in enumerate(frames):
            is_known = np.ones_like(lines.boundary) if lines.ignore is None else ~lines.ignore
            truth = Truth(lines.boundary, is_known, *np.zeros((2, *is_known.shape), bool))
            score = FrameScorer(truth, frame.moving.previous, lines.theta)
            for name, maps in zip(METHODS, (every_frame(frame.moving), frame.maps), strict=True):
                tallies[name] += score(maps, before.get(name))
                before[name], theta = maps, orientation.from_normal(maps[..., 1], maps[..., 2])
                thin = suppress(maps[..., 0].copy())
                evaluators[name].add(f"{number}/{time}", thin, theta, [lines], delivered=True)
    scores = {name: tally.summary() for name, tally in tallies.items()}
    for name, own in scores.items():
        result = evaluators[name].result()
        own |= {f"{curve}_ods": result.metrics()[curve]["ods"] for curve in result.scored[:2]}
    return scores
