"""Temporally consistent occlusion boundaries (Raza et al. 2015)."""
