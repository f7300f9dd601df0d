"""Numba kernels that stand in for XLA's on one x86 CPU. docs/kernels.md says how they work."""

import os
import platform

import jax
import numpy as np
from jax.typing import DTypeLike


def takes(dtype: DTypeLike) -> bool:
    """Returns whether the kernels can compute in `dtype` here. Only then import the other modules.

    XLA cannot split their work between devices, so several devices keep to its own.
    """
    if (
        os.environ.get("DOOB_CPU_KERNELS") == "0"
        or (np.dtype(dtype), jax.default_backend(), jax.device_count()) != ("float32", "cpu", 1)
        or (platform.system(), platform.machine()) != ("Linux", "x86_64")
    ):
        return False
    from doob_jax.models.cpu import simd

    return simd.SUPPORTED
