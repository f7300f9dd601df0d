"""Boundary and occlusion scores."""
