"""Numba kernels that stand in for XLA's on one x86 CPU. docs/kernels.md says how they work."""

import os
import platform

import jax


def takes(x: jax.Array) -> bool:
    """Returns whether the kernels can compute on `x` here. Only then import this package's modules.

    XLA cannot split their work between devices, so several devices keep to its own.
    """
    if (
        os.environ.get("DOOB_CPU_KERNELS", "0") == "0"
        or (x.dtype, jax.default_backend(), jax.device_count()) != ("float32", "cpu", 1)
        or (platform.system(), platform.machine()) != ("Linux", "x86_64")
    ):
        return False
    from doob_jax.models.cpu import simd

    return simd.SUPPORTED and x.size > 0
