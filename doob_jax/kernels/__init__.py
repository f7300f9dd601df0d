"""The operations that layers are made of, each arranged to suit the hardware."""

from doob_jax.kernels.epilogue import Epilogue
from doob_jax.kernels.operations import batch_norm, convolve, fold_statistics, max_pool, upsample
from doob_jax.kernels.switch import load_cpu_kernels, uses_cpu_kernels

__all__ = [
    "Epilogue",
    "batch_norm",
    "convolve",
    "fold_statistics",
    "load_cpu_kernels",
    "max_pool",
    "upsample",
    "uses_cpu_kernels",
]
