"""The copies between a convolution's arrays and the blocked matrices that it multiplies.

A matrix's rows are *sites*. In the direct method a site is an output pixel, and its row is the
patch that it reads. In Winograd's F(4×4, 3×3) (Lavin and Gray, 2016) a site is a 4×4 tile of
outputs: the copies transform each tile to 36 *points*, and each point has a product of its own.
That takes a quarter of the multiplications. `patch` is scratch space for one tile.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from doob_jax.kernels.cpu import prefetch, simd
from doob_jax.kernels.cpu.simd import LANES, Memory, ceil, fetch, inner, put

TILE, POINTS = 4, 36

# Toom-Cook's matrices for the points 0, ±1, ±2 and ∞.
_NODES = np.array([0.0, 1, -1, 2, -2])
_OTHERS = [np.poly(np.delete(_NODES, index)) for index in range(5)]
_INPUT = np.array([np.pad(p[::-1], (0, 6 - len(p))) for p in (*_OTHERS, np.poly(_NODES))])
_OUTPUT = np.vstack([np.vander(_NODES, TILE, True), np.eye(TILE)[-1]])
_KERNEL = np.vstack([np.vander(_NODES, 3, True), np.eye(3)[-1]])
_KERNEL[:5] /= [[np.polyval(p, node)] for p, node in zip(_OTHERS, _NODES, strict=True)]

_from_input = simd.sandwich(_INPUT)
_from_kernel, _to_kernel = simd.sandwich(_KERNEL), simd.sandwich(_KERNEL.T)
_from_output, _to_output = simd.sandwich(_OUTPUT), simd.sandwich(_OUTPUT.T)


class Plan(NamedTuple):
    """A convolution's sizes, and how it is cut up."""

    points: int  # POINTS, or 1 for the direct method
    height: int  # of the input, which the direct method gets padded
    width: int
    channels: int
    features: int
    size: int
    step: int  # the direct method's stride, or Winograd's dilation
    rows: int  # of sites in an image
    columns: int
    sites: int  # in the batch
    depth: int  # rows of the kernel as a matrix
    site_block: int = 0  # what one product spans
    depth_block: int = 0
    feature_block: int = 0
    site_share: int = 0  # what one task spans
    feature_share: int = 0
    flip: int = 0  # whether to turn a 3×3 kernel by half a turn
    affine: int = 0  # whether to apply the scale and bias
    shortcut: int = 0
    relu: int = 0


class Operands(NamedTuple):
    """Pointers to the forward pass's arrays."""

    x: int
    kernel: int
    scale: int
    bias: int
    shortcut: int
    y: int


@inner
def pitch_of(rows: int) -> int:
    """Returns a pitch that is odd in vectors, so that blocks fall in different cache sets."""
    return (rows | 1) * LANES


@inner
def matrix_size(rows: int, columns: int) -> int:
    """Returns the floats from one point's matrix to the next's: an odd number of vectors too."""
    return ((rows | 1) * ceil(columns, LANES) | 1) * LANES


@inner
def _locate(plan: Plan, site: int) -> tuple[int, int, int]:
    """Returns the input's image, row and column at a site's first output."""
    line, x = divmod(site, plan.columns)
    image, y = divmod(line, plan.rows)
    if plan.points == 1:
        return image, y * plan.step, x * plan.step
    # Dilated tiles interleave.
    return image, TILE * y - (TILE - 1) * (y % plan.step), TILE * x - (TILE - 1) * (x % plan.step)


@inner
def pack_tiles(
    plan: Plan,
    halo: int,
    array: int,
    channels: int,
    sites: range,
    span: range,
    out: int,
    patch: int,
) -> None:
    """Transforms the channels in `span` of the input's tiles (halo 1) or the output's (halo 0)."""
    side, step, pitch = TILE + 2 * halo, plan.step, pitch_of(plan.site_block)
    size = matrix_size(plan.site_block, len(span))
    for site in sites:
        image, y, x = _locate(plan, site)
        y, x, reach = y - halo * step, x - halo * step, (side - 1) * step
        inside = y >= 0 and x >= 0 and y + reach < plan.height and x + reach < plan.width
        corner = array + ((image * plan.height + y) * plan.width + x) * channels
        target = out + (site - sites.start) * LANES
        for first in range(span.start, span.stop, LANES):
            source, count = corner + first, channels - first
            down, across = step * plan.width * channels, step * channels
            if not inside:
                for i in range(side):
                    for j in range(side):
                        real = 0 <= y + i * step < plan.height and 0 <= x + j * step < plan.width
                        pixel = source + i * down + j * across if real else patch
                        fetch(pixel, count * real, patch + (i * side + j) * LANES)
                source, down, across = patch, side * LANES, LANES
            if halo:
                _from_input(source, down, across, count, target, size)
            else:
                _from_output(source, down, across, count, target, size)
            target += pitch


@inner
def pack_rows(matrix: int, width: int, rows: range, span: range, out: int, pitch: int) -> None:
    """Copies a piece of a row-major matrix to a blocked one."""
    for row in rows:
        target = out + (row - rows.start) * LANES
        for first in range(span.start, span.stop, LANES):
            fetch(matrix + row * width + first, width - first, target)
            target += pitch


@inner
def pack_input(plan: Plan, x: int, sites: range, span: range, out: int, patch: int) -> None:
    """Writes the sites' matrices, for the kernel's rows in `span`."""
    pitch = pitch_of(plan.site_block)
    if plan.points > 1:
        pack_tiles(plan, 1, x, plan.channels, sites, span, out, patch)
    elif plan.size == plan.step == 1:
        pack_rows(x, plan.channels, sites, span, out, pitch)
    else:  # each row of a patch is one run in memory
        run, line = plan.size * plan.channels, plan.width * plan.channels
        for site in sites:
            image, row, column = _locate(plan, site)
            down, along = divmod(span.start, run)
            source = x + (image * plan.height + row + down) * line + column * plan.channels
            target, lane, left = out + (site - sites.start) * LANES, 0, len(span)
            while left:
                count = min(LANES - lane, run - along, left)
                put(source + along, count, target + lane)
                lane, along, left = lane + count, along + count, left - count
                if lane == LANES:
                    target, lane = target + pitch, 0
                if along == run:
                    source, along = source + line, 0


@inner
def pack_kernel(plan: Plan, kernel: int, rows: range, span: range, out: int) -> None:
    """Writes the matrices of a piece of the kernel."""
    pitch, size = pitch_of(plan.depth_block), matrix_size(plan.depth_block, len(span))
    if plan.points == 1:
        pack_rows(kernel, plan.features, rows, span, out, pitch)
        return
    tap = plan.channels * plan.features
    if plan.flip:
        kernel, tap = kernel + 8 * tap, -tap
    for row in rows:
        target = out + (row - rows.start) * LANES
        for first in range(span.start, span.stop, LANES):
            source = kernel + row * plan.features + first
            _from_kernel(source, 3 * tap, tap, plan.features - first, target, size)
            target += pitch


@simd.instruction
def _finish(builder: ir.IRBuilder, count: ir.Value, relu: ir.Value, *pointers: ir.Value) -> None:
    source, scale, bias, shortcut, target = (Memory(builder, at, count) for at in pointers)
    target.store((source.load() * scale.load() + bias.load() + shortcut.load()).relu_if(relu))


@inner
def _write(plan: Plan, at: Operands, source: int, pixel: int, first: int) -> None:
    """Writes one vector of the output, from feature `first` of a pixel."""
    index, count = pixel * plan.features + first, plan.features - first
    if plan.affine:
        shortcut = at.shortcut + (index if plan.shortcut else 0)  # or a vector of zeros
        _finish(count, plan.relu, source, at.scale + first, at.bias + first, shortcut, at.y + index)
    else:
        put(source, count, at.y + index)


@inner
def unpack(plan: Plan, at: Operands, sums: int, sites: range, span: range, patch: int) -> None:
    """Writes the sites' outputs, for the features in `span`."""
    pitch, size = pitch_of(plan.site_block), matrix_size(plan.site_block, len(span))
    for site in sites:
        source = sums + (site - sites.start) * LANES
        if plan.points == 1:
            for first in range(span.start, span.stop, LANES):
                _write(plan, at, source, site, first)
                source += pitch
            continue
        image, y, x = _locate(plan, site)
        corner = (image * plan.height + y) * plan.width + x
        rows = min(TILE, ceil(plan.height - y, plan.step))
        columns = min(TILE, ceil(plan.width - x, plan.step))
        for first in range(span.start, span.stop, LANES):
            _to_output(source, 6 * size, size, LANES, patch, LANES)
            for i in range(rows):
                for j in range(columns):
                    pixel = corner + (i * plan.width + j) * plan.step
                    _write(plan, at, patch + (i * TILE + j) * LANES, pixel, first)
            source += pitch


@inner
def unpack_gradient(plan: Plan, sums: int, rows: range, span: range, out: int, patch: int) -> None:
    """Writes a piece of the kernel's gradient."""
    size, tap = matrix_size(plan.depth_block, len(span)), plan.depth * plan.features
    for row in rows:
        source = sums + (row - rows.start) * LANES
        for first in range(span.start, span.stop, LANES):
            target, count = out + row * plan.features + first, plan.features - first
            if plan.points == 1:
                put(source, count, target)
            else:
                _to_kernel(source, 6 * size, size, LANES, patch, LANES)
                for index in range(9):
                    put(patch + index * LANES, count, target + index * tap)
            source += pitch_of(plan.depth_block)


@inner
def expect(
    plan: Plan, queue: int, halo: int, array: int, channels: int, sites: range, span: range
) -> None:
    """Queues the pixels that are new at some sites, in the input (halo 1) or the output."""
    array += span.start
    if plan.points > 1:
        across = plan.step * channels
        for site in sites:
            image, y, x = _locate(plan, site)
            corner = array + ((image * plan.height + y) * plan.width + x) * channels
            for i in range(halo, halo + TILE):
                prefetch.add(
                    queue, corner + (i * plan.width + halo) * across, TILE, across, len(span)
                )
    elif not halo or plan.size == plan.step == 1:
        prefetch.add(queue, array + sites.start * channels, len(sites), channels, len(span))


@inner
def expect_kernel(plan: Plan, queue: int, kernel: int, span: range, rows: range) -> None:
    """Queues a piece of the kernel."""
    for tap in range(9 if plan.points > 1 else 1):
        start = kernel + (tap * plan.depth + rows.start) * plan.features + span.start
        prefetch.add(queue, start, len(rows), plan.features, len(span))
