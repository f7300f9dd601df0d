"""Occlusion boundaries in images and videos."""
