"""Temporally consistent occlusion boundaries in video, after Raza et al. (2015)."""

from doob_jax.video.pipeline import VideoFrame, process

__all__ = ["VideoFrame", "process"]
