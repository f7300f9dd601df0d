"""Each edgelet's appearance, flow and image-model features.

A feature never depends on which of the two sides has the lower id.
"""

import cv2
import numpy as np

from doob_jax.video.stages.edgelets import Edgelets
from doob_jax.video.stages.flow import MovingFrame, magnitude
from doob_jax.video.stages.flow_cues import CUES, flow_cues

Features = dict[str, np.ndarray]  # by name, each [E]

_TEXTURE_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))


def blur(maps: np.ndarray, sigma: float) -> np.ndarray:
    """Returns an approximate Gaussian blur, whose cost does not grow with `sigma`."""
    if sigma <= 2:
        return cv2.GaussianBlur(maps, (2 * round(2 * sigma) + 1,) * 2, sigma)
    height, width = maps.shape[:2]
    half = cv2.resize(maps, ((width + 1) // 2, (height + 1) // 2))
    return cv2.resize(blur(half, sigma / 2), (width, height))


def texture(lightness: np.ndarray) -> np.ndarray:
    """Returns the square root of the contrast in four directions, [H, W, 4]."""
    height, width = lightness.shape
    padded = np.pad(lightness, 1, mode="edge")
    shifted = (padded[1 + y : 1 + y + height, 1 + x : 1 + x + width] for y, x in _TEXTURE_STEPS)
    return cv2.merge([np.sqrt(np.abs(lightness - other)) for other in shifted])


def either_side(name: str, values: np.ndarray) -> Features:
    """Returns the lesser and the greater of the two sides' `values` [E, 2]."""
    return {f"{name}_min": np.minimum(*values.T), f"{name}_max": np.maximum(*values.T)}


def contrast(values: np.ndarray) -> np.ndarray:
    """Returns the distance between the two sides' vectors [E, 2, C]."""
    return magnitude(values[:, 0] - values[:, 1])


def appearance_features(edgelets: Edgelets, colour: np.ndarray, grain: np.ndarray) -> Features:
    """Returns features of shape, of Lab `colour` [H, W, 3] and of `grain` from `texture`."""
    sides, lengths, areas = edgelets.sides, edgelets.lengths, edgelets.areas
    normal_x, normal_y = (edgelets.mean(axis) for axis in edgelets.normals.T)
    perimeters = np.bincount(sides.ravel(), np.repeat(lengths, 2), len(areas))
    colours, grains = edgelets.within(colour)[sides], edgelets.within(grain)[sides]
    difference = colours[:, 0] - colours[:, 1]
    features = {
        "length": lengths,
        "smoothness": np.hypot(normal_x, normal_y),  # the distance between its ends, over length
        "slope": np.arctan2(np.abs(normal_x), np.abs(normal_y)),
        "colour_difference": magnitude(difference),
        "chroma_difference": magnitude(difference[:, 1:]),
        "lightness_ratio": np.abs(difference[:, 0]) / (colours[..., 0].sum(axis=1) + 10),
        "texture_difference": contrast(grains),
        **either_side("lightness", colours[..., 0]),
        **either_side("texture", grains.mean(axis=2)),
        **either_side("area", areas[sides]),
        **either_side("thickness", areas[sides] / perimeters[sides]),
        "colour_step": contrast(edgelets.beside(colour)),
    }
    both = np.concatenate([colour, grain], axis=2)
    for distance in (2, 5, 12):
        beside = edgelets.beside(blur(both, distance / 2), distance)
        features[f"lightness_at_{distance}"] = contrast(beside[..., :1])
        features[f"chroma_at_{distance}"] = contrast(beside[..., 1:3])
        features[f"texture_at_{distance}"] = contrast(beside[..., 3:])
    return features


def flow_features(edgelets: Edgelets, frame: MovingFrame, motion: np.ndarray) -> Features:
    """Returns the paper's cues, and the step in independent `motion` [H, W, 2] across the edgelet.

    Each cue is the mean over the frame's two neighbours. Features named `relative` are divided by
    a high value in this frame, so that they hold at any speed and frame rate.
    """
    cues = np.mean([edgelets.along(flow_cues(frame.grey, link)) for link in frame.links], axis=0)
    features = dict(zip(CUES, cues.T, strict=True))
    speed = magnitude(motion)
    fast = np.quantile(speed[::4, ::4], 0.99) + 0.2
    region_motion = edgelets.within(motion)[edgelets.sides]
    features["motion_difference"] = contrast(region_motion)
    features["relative_motion_difference"] = contrast(region_motion) / fast
    features |= either_side("relative_speed", magnitude(region_motion) / fast)
    maps = np.dstack([motion, speed])
    for distance in (3, 8, 20):
        beside = edgelets.beside(blur(maps, distance / 4), distance)
        step, speeds = contrast(beside[..., :2]), beside[..., 2]
        features[f"motion_at_{distance}"] = step
        features[f"relative_motion_at_{distance}"] = step / fast
        features[f"speed_ratio_at_{distance}"] = contrast(speeds[..., None]) / (
            speeds.sum(axis=1) + 0.2
        )
        features |= either_side(f"relative_speed_at_{distance}", speeds / fast)
    return features


def image_features(edgelets: Edgelets, maps: np.ndarray) -> Features:
    """Returns the image model's strength on and around each edgelet, from `KeyFrames`' maps."""
    strength = np.ascontiguousarray(maps[..., 0])
    peak = cv2.dilate(strength, np.ones((5, 5), np.uint8))
    stack = cv2.merge([strength, peak, strength / (peak + 0.01), blur(strength, 6)])
    names = ("strength", "strength_nearby", "strength_share_of_peak", "strength_around")
    features = dict(zip(names, edgelets.along(stack).T, strict=True))
    features["strength_ridge"] = features["strength"] - edgelets.beside(strength, 2).max(
        axis=(1, 2)
    )
    features["strength_across"] = np.abs(ownership_votes(edgelets, maps))
    return features | either_side("strength_within", edgelets.within(strength)[edgelets.sides, 0])


def ownership_votes(edgelets: Edgelets, maps: np.ndarray) -> np.ndarray:
    """Returns the image model's vote on each edgelet: positive if the first side is in front."""
    towards = maps.reshape(-1, 3)[edgelets.cracks, 1:]
    return edgelets.mean(np.einsum("nsc,nc->n", towards, edgelets.normals) / 2)
