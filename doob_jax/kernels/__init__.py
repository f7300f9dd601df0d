"""The operations that layers are made of, each arranged to suit the hardware."""

from doob_jax.kernels.epilogue import Epilogue
from doob_jax.kernels.operations import batch_norm, convolve, fold_statistics, max_pool, upsample
from doob_jax.kernels.switch import load_cpu_kernels, uses_cpu_kernels, xla_only
from doob_jax.kernels.xla import repeat_edges

__all__ = [
    "Epilogue",
    "batch_norm",
    "convolve",
    "fold_statistics",
    "load_cpu_kernels",
    "max_pool",
    "repeat_edges",
    "upsample",
    "uses_cpu_kernels",
    "xla_only",
]
