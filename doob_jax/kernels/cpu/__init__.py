"""Numba kernels that stand in for XLA's on one x86 CPU. docs/kernels.md says how they work."""
