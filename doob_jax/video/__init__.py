"""Temporally consistent occlusion boundaries in video, after Raza et al. (2015)."""

from doob_jax.video.stages.pipeline import VideoFrame, process

__all__ = ["VideoFrame", "process"]
