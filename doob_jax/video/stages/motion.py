"""The default method: an image model's maps, corrected by what motion shows."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from doob_jax import orientation
from doob_jax.datasets.scale import shrink
from doob_jax.models.layers import Outputs
from doob_jax.models.motion import MotionNet
from doob_jax.models.network import Variables
from doob_jax.streams import ahead
from doob_jax.video.stages.evidence import gather
from doob_jax.video.stages.flow import MovingFrame, with_flow
from doob_jax.video.stages.keyframes import ImageModel, KeyFrames
from doob_jax.video.stages.settings import MotionSettings
from doob_jax.video.stages.steadying import with_foresight


class MotionModel(NamedTuple):
    """A trained `MotionNet`."""

    settings: MotionSettings
    variables: Variables


class Observation(NamedTuple):
    """A frame at the working size, with the network's two inputs."""

    frame: MovingFrame
    evidence: np.ndarray
    maps: np.ndarray


def observe(
    frames: Iterable[np.ndarray], settings: MotionSettings, image_model: ImageModel
) -> Iterator[Observation]:
    """Yields what the network reads in each RGB frame."""
    key_frames = KeyFrames(image_model, settings.key_interval)
    with ahead(
        with_flow((shrink(each, settings.area) for each in frames), settings.flow)
    ) as moving:
        for frame in moving:
            yield Observation(frame, gather(frame), key_frames(frame))


def find_maps(
    frames: Iterable[np.ndarray], model: MotionModel, image_model: ImageModel
) -> Iterator[tuple[MovingFrame, np.ndarray]]:
    """Yields each frame at the working size, with maps [H, W, 3] as `KeyFrames` lays them out."""
    variables = jax.device_put(model.variables)

    def corrected(frame: MovingFrame, *inputs: np.ndarray) -> tuple[MovingFrame, np.ndarray]:
        return frame, cv2.merge(jax.device_get(_correct(model.settings.widths, variables, *inputs)))

    with ahead(observe(frames, model.settings, image_model)) as observations:
        yield from with_foresight(
            (corrected(*each) for each in observations), model.settings.memory
        )


@functools.partial(jax.jit, static_argnums=0)
def _correct(
    widths: tuple[int, ...], variables: Variables, evidence: jax.Array, maps: jax.Array
) -> list[jax.Array]:
    found = MotionNet(widths).apply(variables, evidence[None], False, maps[None])
    (logits,), (arrows,) = cast(Outputs, found)
    boundary, normal = jax.nn.sigmoid(logits), orientation.normal_of(*jnp.moveaxis(arrows, 2, 0))
    return [boundary, *(boundary * each for each in normal)]
