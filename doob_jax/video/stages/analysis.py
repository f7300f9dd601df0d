"""Everything that is measured on a video before any forest runs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from doob_jax.datasets.scale import shrink
from doob_jax.video.stages import features
from doob_jax.video.stages.edgelets import Edgelets, find_edgelets
from doob_jax.video.stages.flow import MovingFrame, with_flow
from doob_jax.video.stages.flow_cues import independent_motion
from doob_jax.video.stages.geometry import describe_regions
from doob_jax.video.stages.keyframes import ImageModel, KeyFrames
from doob_jax.video.stages.settings import Settings
from doob_jax.video.stages.supervoxels import perceptual, with_supervoxels


class Analysis(NamedTuple):
    """One frame, at the working size."""

    edgelets: Edgelets
    features: features.Features  # named "<group>/<feature>"; the geometric ones come later
    descriptors: np.ndarray  # [R, D], for the geometric classifier
    votes: np.ndarray  # [E], positive if the first side is in front; 0 with no image model
    maps: np.ndarray  # float16 [H, W, 3]: independent motion (x, y), and the image model's strength


def segment(
    frames: Iterable[np.ndarray], settings: Settings
) -> Iterator[tuple[MovingFrame, np.ndarray]]:
    """Yields each RGB frame at the working size, with its flow and its super-voxel ids."""
    small = (shrink(frame, settings.area) for frame in frames)
    return with_supervoxels(with_flow(small, settings.flow))


def analyse(
    segmented: Iterable[tuple[MovingFrame, np.ndarray]],
    settings: Settings,
    image_model: ImageModel | None,
) -> Iterator[tuple[MovingFrame, Analysis]]:
    """Yields the measurements of the frames that `segment` gives."""
    key_frames = KeyFrames(image_model, settings.key_interval) if image_model else None
    for frame, labels in segmented:
        yield (
            frame,
            measure(frame, find_edgelets(labels), key_frames(frame) if key_frames else None),
        )


def measure(frame: MovingFrame, edgelets: Edgelets, image_maps: np.ndarray | None) -> Analysis:
    """Returns one frame's measurements; `image_maps` are from `KeyFrames`."""
    colour = perceptual(frame.rgb)
    grain, motion = features.texture(colour[..., 0]), independent_motion(frame.velocity)
    groups = {
        "appearance": features.appearance_features(edgelets, colour, grain),
        "flow": features.flow_features(edgelets, frame, motion),
    }
    votes, strength = np.zeros(len(edgelets.keys)), np.zeros(frame.grey.shape, np.float32)
    if image_maps is not None:
        groups["image"] = features.image_features(edgelets, image_maps)
        votes, strength = features.ownership_votes(edgelets, image_maps), image_maps[..., 0]
    named = {
        f"{group}/{name}": values.astype(np.float32)
        for group, members in groups.items()
        for name, values in members.items()
    }
    descriptors = describe_regions(edgelets, colour, grain, motion)
    return Analysis(
        edgelets, named, descriptors, votes, np.dstack([motion, strength]).astype(np.float16)
    )
