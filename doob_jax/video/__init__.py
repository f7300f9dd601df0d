"""Temporally consistent occlusion boundaries in video."""

from doob_jax.video.stages.frame import VideoFrame
from doob_jax.video.stages.pipeline import process

__all__ = ["VideoFrame", "process"]
