"""The kernels under the names that `kernels.xla` has, and their self-check."""

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from doob_jax.kernels.cpu import conv_kernels, ffi, norm_kernels, pool, resample
from doob_jax.kernels.cpu.conv import convolve
from doob_jax.kernels.cpu.norm import batch_norm
from doob_jax.kernels.cpu.pool import max_pool
from doob_jax.kernels.cpu.resample import upsample
from doob_jax.kernels.epilogue import Epilogue

__all__ = ["batch_norm", "convolve", "load_all", "max_pool", "self_check", "upsample"]


def load_all() -> None:
    """Makes every kernel known to XLA."""
    for kernel in (
        *(conv_kernels.forward, conv_kernels.kernel_gradient),
        *(norm_kernels.column_sums, norm_kernels.combine),
        *(pool.forward, pool.backward, resample.interpolate),
    ):
        ffi.load(kernel)


def self_check() -> None:
    """Runs the kernels that prediction needs on a small image, and raises if one is wrong."""
    rng = np.random.default_rng(0)
    x, kernel = rng.random((2, 9, 7, 5), np.float32), rng.random((3, 3, 5, 3), np.float32)
    windows = sliding_window_view(np.pad(x, [(0,), (1,), (1,), (0,)]), (3, 3), (1, 2))

    def run(x: jax.Array, kernel: jax.Array) -> list[jax.Array]:
        return [convolve(x, kernel, Epilogue(), 1, 1), max_pool(x), upsample(x, [0.0], (9, 7))]

    expected = np.einsum("byxcij,ijcf->byxf", windows, kernel), windows.max((4, 5))[:, ::2, ::2], x
    for found, wanted in zip(jax.jit(run)(x, kernel), expected, strict=True):
        if not np.allclose(found, wanted, rtol=1e-3):
            raise ArithmeticError("their self-check gave a wrong result")
