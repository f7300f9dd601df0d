"""A convolution and its kernel's gradient, each as blocked matrix products.

Both copy a piece of each operand into scratch space that fits the cache, multiply, and copy the
result out. A matrix's rows are *sites*. Directly, a site is an output pixel, and its row is the
patch that it reads. In Winograd's F(4×4, 3×3) (Lavin and Gray, 2016) a site is a 4×4 tile of
outputs: the copies transform each tile to 36 *points*, and each point has a product of its own.
That takes a quarter of the multiplications.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from doob_jax.models.cpu import prefetch, simd
from doob_jax.models.cpu.ffi import reader
from doob_jax.models.cpu.simd import LANES, ROWS, Memory, fetch, inner, put

TILE, POINTS = 4, 36
PATCH_SIZE = POINTS * LANES  # scratch space starts with room for one tile, and for the queue
SCRATCH_HEAD = PATCH_SIZE + prefetch.QUEUE_SIZE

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
_wide, _narrow = simd.tile_product(2, False), simd.tile_product(1, False)
_wide_transposed, _narrow_transposed = simd.tile_product(2, True), simd.tile_product(1, True)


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


class _Forward(NamedTuple):
    x: int
    kernel: int
    scale: int
    bias: int
    shortcut: int
    y: int


class _Backward(NamedTuple):
    x: int
    dy: int
    partial_sums: int


_read_plan, _read_forward, _read_backward = reader(Plan), reader(_Forward), reader(_Backward)


@inner
def _pitch(rows: int) -> int:
    return (rows | 1) * LANES  # odd, so that neighbouring blocks fall in different cache sets


def matrix_size(rows: int, columns: int) -> int:
    """Returns the floats from one point's matrix to the next's: an odd number of vectors too."""
    return ((rows | 1) * -(-columns // LANES) | 1) * LANES


_matrix_size = inner(matrix_size)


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
def _pack_tiles(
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
    side, step, pitch = TILE + 2 * halo, plan.step, _pitch(plan.site_block)
    size = _matrix_size(plan.site_block, len(span))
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
def _pack_rows(matrix: int, width: int, rows: range, span: range, out: int, pitch: int) -> None:
    """Copies a piece of a row-major matrix to a blocked one."""
    for row in rows:
        target = out + (row - rows.start) * LANES
        for first in range(span.start, span.stop, LANES):
            fetch(matrix + row * width + first, width - first, target)
            target += pitch


@inner
def _pack_input(plan: Plan, x: int, sites: range, span: range, out: int, patch: int) -> None:
    """Writes the sites' matrices, for the kernel's rows in `span`."""
    pitch = _pitch(plan.site_block)
    if plan.points > 1:
        _pack_tiles(plan, 1, x, plan.channels, sites, span, out, patch)
    elif plan.size == plan.step == 1:
        _pack_rows(x, plan.channels, sites, span, out, pitch)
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
def _pack_kernel(plan: Plan, kernel: int, rows: range, span: range, out: int) -> None:
    pitch, size = _pitch(plan.depth_block), _matrix_size(plan.depth_block, len(span))
    if plan.points == 1:
        _pack_rows(kernel, plan.features, rows, span, out, pitch)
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
def _write(plan: Plan, at: _Forward, source: int, pixel: int, first: int) -> None:
    """Writes one vector of the output, from feature `first` of a pixel."""
    index, count = pixel * plan.features + first, plan.features - first
    if plan.affine:
        shortcut = at.shortcut + (index if plan.shortcut else 0)  # or a vector of zeros
        _finish(count, plan.relu, source, at.scale + first, at.bias + first, shortcut, at.y + index)
    else:
        put(source, count, at.y + index)


@inner
def _unpack(plan: Plan, at: _Forward, sums: int, sites: range, span: range, patch: int) -> None:
    pitch, size = _pitch(plan.site_block), _matrix_size(plan.site_block, len(span))
    for site in sites:
        source = sums + (site - sites.start) * LANES
        if plan.points == 1:
            for first in range(span.start, span.stop, LANES):
                _write(plan, at, source, site, first)
                source += pitch
            continue
        image, y, x = _locate(plan, site)
        corner = (image * plan.height + y) * plan.width + x
        rows = min(TILE, -((y - plan.height) // plan.step))
        columns = min(TILE, -((x - plan.width) // plan.step))
        for first in range(span.start, span.stop, LANES):
            _to_output(source, 6 * size, size, LANES, patch, LANES)
            for i in range(rows):
                for j in range(columns):
                    pixel = corner + (i * plan.width + j) * plan.step
                    _write(plan, at, patch + (i * TILE + j) * LANES, pixel, first)
            source += pitch


@inner
def _piece(start: int, length: int, stop: int) -> range:
    return range(start, max(start, min(start + length, stop)))


@inner
def _part(whole: range, index: int, parts: int) -> range:
    length = -(-len(whole) // parts)
    return _piece(whole.start + index * length, length, whole.stop)


@inner
def _expect(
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
def _multiply(
    plan: Plan,
    transposed: bool,
    matrices: tuple,
    rows: int,
    columns: int,
    depth: int,
    add: bool,
    queue: int,
) -> None:
    """Computes each point's C = A B or Aᵀ B, and meanwhile prefetches what is in the queue.

    `matrices` holds (pointer, distance between points, pitch) for each of A, B and C.
    """
    (a, a_size, a_pitch), (b, b_size, b_pitch), (c, c_size, c_pitch) = matrices
    steps = plan.points * -(-rows // ROWS) * -(-columns // (2 * LANES))
    done, quota = 0, -(-prefetch.length(queue) // steps)
    for _ in range(plan.points):
        for j in range(0, -(-columns // LANES), 2):
            wide = columns > (j + 1) * LANES
            for i in range(0, rows, ROWS):
                done = prefetch.issue(queue, done, quota)
                left = a + (i // LANES * a_pitch + i % LANES if transposed else i * LANES)
                right, result = b + j * b_pitch, c + j * c_pitch + i * LANES
                if transposed and wide:
                    _wide_transposed(left, a_pitch, right, b_pitch, result, c_pitch, depth, add)
                elif transposed:
                    _narrow_transposed(left, a_pitch, right, b_pitch, result, c_pitch, depth, add)
                elif wide:
                    _wide(left, a_pitch, right, b_pitch, result, c_pitch, depth, add)
                else:
                    _narrow(left, a_pitch, right, b_pitch, result, c_pitch, depth, add)
        a, b, c = a + a_size, b + b_size, c + c_size


def forward(task: int, plan_address: int, pointers: int, patch: int) -> int:
    """Computes one share of the sites, for one share of the features."""
    plan, at = _read_plan(plan_address), _read_forward(pointers)
    site_share, feature_share = divmod(task, -(-plan.features // plan.feature_share))
    mine = _piece(site_share * plan.site_share, plan.site_share, plan.sites)
    features = _piece(feature_share * plan.feature_share, plan.feature_share, plan.features)
    pitch, input_size = _pitch(plan.site_block), _matrix_size(plan.site_block, plan.depth)
    queue, inputs = patch + PATCH_SIZE, patch + SCRATCH_HEAD
    kernels = inputs + plan.points * input_size
    sums = kernels + plan.points * _matrix_size(plan.depth_block, plan.feature_block)
    spans, layers = -(-len(features) // plan.feature_block), -(-plan.depth // plan.depth_block)

    for first in range(mine.start, mine.stop, plan.site_block):
        sites = _piece(first, plan.site_block, mine.stop)
        following = _piece(sites.stop, plan.site_block, mine.stop)
        _pack_input(plan, at.x, sites, range(plan.depth), inputs, patch)
        for product in range(spans * layers):
            span, rows = _kernel_piece(plan, features, product)
            if first == mine.start or spans * layers > 1:
                _pack_kernel(plan, at.kernel, rows, span, kernels)

            prefetch.clear(queue)
            if spans * layers > 1:
                next_span, next_rows = _kernel_piece(
                    plan, features, (product + 1) % (spans * layers)
                )
                for tap in range(9 if plan.points > 1 else 1):
                    start = at.kernel + (tap * plan.depth + next_rows.start) * plan.features
                    prefetch.add(
                        queue,
                        start + next_span.start,
                        len(next_rows),
                        plan.features,
                        len(next_span),
                    )
            soon = _part(sites, product % layers, layers)
            _expect(plan, queue, 0, at.y, plan.features, soon, span)
            if plan.shortcut:
                _expect(plan, queue, 0, at.shortcut, plan.features, soon, span)
            soon = _part(following, product, spans * layers)
            _expect(plan, queue, 1, at.x, plan.channels, soon, range(plan.channels))

            matrices = (
                (inputs + rows.start // LANES * pitch, input_size, pitch),
                (kernels, _matrix_size(plan.depth_block, len(span)), _pitch(plan.depth_block)),
                (sums, _matrix_size(plan.site_block, len(span)), pitch),
            )
            _multiply(
                plan, False, matrices, len(sites), len(span), len(rows), rows.start > 0, queue
            )
            if rows.stop == plan.depth:
                _unpack(plan, at, sums, sites, span, patch)
    return 0


@inner
def _kernel_piece(plan: Plan, features: range, product: int) -> tuple[range, range]:
    span, layer = divmod(product, -(-plan.depth // plan.depth_block))
    return (
        _piece(features.start + span * plan.feature_block, plan.feature_block, features.stop),
        _piece(layer * plan.depth_block, plan.depth_block, plan.depth),
    )


def kernel_gradient(task: int, plan_address: int, pointers: int, patch: int) -> int:
    """Sums one block of the kernel's gradient over one share of the sites."""
    plan, at = _read_plan(plan_address), _read_backward(pointers)
    blocks = -(-plan.features // plan.feature_block) * -(-plan.depth // plan.depth_block)
    share, block = divmod(task, blocks)
    span, rows = _kernel_piece(plan, range(plan.features), block)
    mine = _piece(share * plan.site_share, plan.site_share, plan.sites)
    pitch, sum_pitch = _pitch(plan.site_block), _pitch(plan.depth_block)
    input_size = _matrix_size(plan.site_block, len(rows))
    output_size = _matrix_size(plan.site_block, len(span))
    sum_size = _matrix_size(plan.depth_block, len(span))
    queue, inputs = patch + PATCH_SIZE, patch + SCRATCH_HEAD
    outputs = inputs + plan.points * input_size
    sums = outputs + plan.points * output_size
    matrices = (
        (inputs, input_size, pitch),
        (outputs, output_size, pitch),
        (sums, sum_size, sum_pitch),
    )

    for first in range(mine.start, mine.stop, plan.site_block):
        sites = _piece(first, plan.site_block, mine.stop)
        following = _piece(sites.stop, plan.site_block, mine.stop)
        _pack_input(plan, at.x, sites, rows, inputs, patch)
        if plan.points == 1:
            _pack_rows(at.dy, plan.features, sites, span, outputs, pitch)
        else:
            _pack_tiles(plan, 0, at.dy, plan.features, sites, span, outputs, patch)
        prefetch.clear(queue)
        _expect(plan, queue, 1, at.x, plan.channels, following, rows)
        _expect(plan, queue, 0, at.dy, plan.features, following, span)
        _multiply(plan, True, matrices, len(rows), len(span), len(sites), first > mine.start, queue)

    taps, tap = 1 if plan.points == 1 else 9, plan.depth * plan.features
    for row in rows:
        source = sums + (row - rows.start) * LANES
        for first in range(span.start, span.stop, LANES):
            target = at.partial_sums + share * taps * tap + row * plan.features + first
            if taps > 1:
                _to_kernel(source, 6 * sum_size, sum_size, LANES, patch, LANES)
            for index in range(taps):
                vector = patch + index * LANES if taps > 1 else source
                put(vector, plan.features - first, target + index * tap)
            source += sum_pitch
    return 0
