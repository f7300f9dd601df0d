"""Convolution as a differentiable JAX function, on the kernels of `conv_kernels`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from doob_jax.kernels.cpu import conv_kernels
from doob_jax.kernels.cpu.conv_kernels import SCRATCH_HEAD
from doob_jax.kernels.cpu.ffi import WORKERS, launch
from doob_jax.kernels.cpu.packing import POINTS, TILE, Plan, matrix_size
from doob_jax.kernels.cpu.simd import LANES, ROWS, ceil
from doob_jax.kernels.epilogue import Epilogue

# The most (sites, kernel rows, features) in one product, by points, sized for a core's L2 cache.
FORWARD_BLOCKS = {1: (256, 64, 256), POINTS: (48, 64, 32)}
GRADIENT_BLOCKS = {1: (64, 256, 512), POINTS: (24, 64, 64)}
TASKS_PER_WORKER = 4


def _even_block(total: int, pieces: int, multiple: int) -> int:
    """Returns the multiple that cuts `total` most evenly into at most `pieces`."""
    return multiple * ceil(total, pieces * multiple)


def _prepare(
    x: jax.Array, shape: tuple[int, ...], stride: int, dilation: int
) -> tuple[jax.Array, Plan]:
    """Chooses the method for a kernel of `shape`. Returns the input it reads, and the sizes."""
    size, _, channels, features = shape
    if shape[:3] != (size, size, x.shape[3]):  # the kernels check no bounds
        raise ValueError(f"A kernel of shape {shape} does not fit an input of shape {x.shape}.")
    if size == 3 and stride == 1:
        points, step, depth = POINTS, dilation, channels
        rows, columns = (dilation * ceil(side, TILE * dilation) for side in x.shape[1:3])
    else:
        points, step, depth = 1, stride, size * size * channels
        rows, columns = (ceil(side, stride) for side in x.shape[1:3])
        if size > 1:
            x = jnp.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
    batch, height, width, _ = x.shape
    sites = batch * rows * columns
    return x, Plan(
        points, height, width, channels, features, size, step, rows, columns, sites, depth
    )


def _forward(
    x: jax.Array,
    kernel: jax.Array,
    epilogue: Epilogue,
    stride: int,
    dilation: int,
    flip: bool = False,
) -> jax.Array:
    shape = (len(x), ceil(x.shape[1], stride), ceil(x.shape[2], stride), kernel.shape[-1])
    x, plan = _prepare(x, kernel.shape, stride, dilation)
    if flip and plan.points == 1:  # Winograd's transform flips it for nothing
        kernel = kernel[::-1, ::-1]

    sites, depth, features = FORWARD_BLOCKS[plan.points]
    blocks = ceil(plan.sites, sites)
    if blocks > WORKERS:
        blocks += -blocks % WORKERS
    site_block = _even_block(plan.sites, blocks, ROWS)
    blocks = ceil(plan.sites, site_block)
    share = _even_block(plan.features, ceil(WORKERS, blocks), 2 * LANES)
    site_share = site_block * ceil(blocks, TASKS_PER_WORKER * WORKERS)
    plan = plan._replace(
        site_block=site_block,
        depth_block=_even_block(plan.depth, ceil(plan.depth, depth), LANES),
        feature_block=min(features, share),
        site_share=site_share,
        feature_share=share,
        flip=flip,
        affine=epilogue.relu or bool(jax.tree.leaves(epilogue)),
        shortcut=epilogue.shortcut is not None,
        relu=epilogue.relu,
    )
    room = (
        matrix_size(site_block, plan.depth)
        + matrix_size(plan.depth_block, plan.feature_block)
        + matrix_size(site_block, plan.feature_block)
    )
    terms = [
        np.full(plan.features, unit, np.float32) if term is None else jnp.broadcast_to(term, size)
        for term, unit, size in (
            (epilogue.scale, 1, plan.features),
            (epilogue.bias, 0, plan.features),
            (epilogue.shortcut, 0, shape),
        )
    ]
    return launch(
        conv_kernels.forward,
        plan,
        (x, kernel, *terms),
        shape,
        tasks=ceil(plan.sites, site_share) * ceil(plan.features, share),
        scratch=SCRATCH_HEAD + plan.points * room,
    )


def _kernel_gradient(
    x: jax.Array, dy: jax.Array, shape: tuple[int, ...], stride: int, dilation: int
) -> jax.Array:
    x, plan = _prepare(x, shape, stride, dilation)
    sites, depth, features = GRADIENT_BLOCKS[plan.points]
    depth = _even_block(plan.depth, ceil(plan.depth, depth), LANES)
    features = _even_block(plan.features, ceil(plan.features, features), LANES)
    blocks = ceil(plan.depth, depth) * ceil(plan.features, features)
    share = max(sites, ceil(plan.sites, ceil(2 * WORKERS, blocks)))
    shares, sites = ceil(plan.sites, share), ceil(share, ceil(share, sites))
    room = matrix_size(sites, depth) + matrix_size(sites, features) + matrix_size(depth, features)
    sums = launch(
        conv_kernels.kernel_gradient,
        plan._replace(
            site_block=sites, depth_block=depth, feature_block=features, site_share=share
        ),
        (x, dy),
        (shares, *shape),
        tasks=shares * blocks,
        scratch=SCRATCH_HEAD + plan.points * room,
    )
    return sums.sum(0)


def _spread(y: jax.Array, stride: int, size: tuple[int, ...]) -> jax.Array:
    """Undoes a stride, with zeros at the pixels that it skipped."""
    gaps = [(0, (side - 1) % stride, stride - 1) for side in size]
    return jax.lax.pad(y, 0.0, [(0, 0, 0), *gaps, (0, 0, 0)]) if stride > 1 else y


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def convolve(
    x: jax.Array, kernel: jax.Array, epilogue: Epilogue, stride: int, dilation: int
) -> jax.Array:
    """As `xla.convolve`. Only a 3×3 kernel with no stride may be dilated."""
    return _forward(x, kernel, epilogue, stride, dilation)


def _convolve_and_save(
    x: jax.Array, kernel: jax.Array, epilogue: Epilogue, stride: int, dilation: int
) -> tuple[jax.Array, Any]:
    y, pull_back = jax.vjp(
        Epilogue.__call__, epilogue, _forward(x, kernel, Epilogue(), stride, dilation)
    )
    return y, (x, kernel, pull_back)


def _gradients(
    stride: int, dilation: int, saved: Any, dy: jax.Array
) -> tuple[jax.Array, jax.Array, Epilogue]:
    x, kernel, pull_back = saved
    epilogue_gradient, dy = pull_back(dy)
    transposed, size = kernel.swapaxes(2, 3), x.shape[1:3]
    if len(kernel) == 1:
        dx = _spread(_forward(dy, transposed, Epilogue(), 1, 1), stride, size)
    else:
        dx = _forward(_spread(dy, stride, size), transposed, Epilogue(), 1, dilation, flip=True)
    return dx, _kernel_gradient(x, dy, kernel.shape, stride, dilation), epilogue_gradient


convolve.defvjp(_convolve_and_save, _gradients)
