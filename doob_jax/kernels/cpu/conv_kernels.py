"""A convolution and its kernel's gradient, each as blocked matrix products.

Both copy a piece of each operand into scratch space that fits the cache, multiply, and copy the
result out. `packing` has the copies, and says what sites and points are.
"""

from typing import NamedTuple

from doob_jax.kernels.cpu import prefetch, simd
from doob_jax.kernels.cpu.ffi import reader
from doob_jax.kernels.cpu.packing import (
    POINTS,
    Operands,
    Plan,
    expect,
    expect_kernel,
    matrix_size,
    pack_input,
    pack_kernel,
    pack_rows,
    pack_tiles,
    pitch_of,
    unpack,
    unpack_gradient,
)
from doob_jax.kernels.cpu.simd import LANES, ROWS, ceil, inner

PATCH_SIZE = POINTS * LANES  # scratch space starts with room for one tile, and for the queue
SCRATCH_HEAD = PATCH_SIZE + prefetch.QUEUE_SIZE

_wide, _narrow = simd.tile_product(2, False), simd.tile_product(1, False)
_wide_transposed, _narrow_transposed = simd.tile_product(2, True), simd.tile_product(1, True)


class _Backward(NamedTuple):
    x: int
    dy: int
    partial_sums: int


_read_plan, _read_forward, _read_backward = reader(Plan), reader(Operands), reader(_Backward)


@inner
def _piece(start: int, length: int, stop: int) -> range:
    return range(start, max(start, min(start + length, stop)))


@inner
def _part(whole: range, index: int, parts: int) -> range:
    length = ceil(len(whole), parts)
    return _piece(whole.start + index * length, length, whole.stop)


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
    steps = plan.points * ceil(rows, ROWS) * ceil(columns, 2 * LANES)
    done, quota = 0, ceil(prefetch.length(queue), steps)
    for _ in range(plan.points):
        for j in range(0, ceil(columns, LANES), 2):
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
    site_share, feature_share = divmod(task, ceil(plan.features, plan.feature_share))
    mine = _piece(site_share * plan.site_share, plan.site_share, plan.sites)
    features = _piece(feature_share * plan.feature_share, plan.feature_share, plan.features)
    pitch, input_size = pitch_of(plan.site_block), matrix_size(plan.site_block, plan.depth)
    queue, inputs = patch + PATCH_SIZE, patch + SCRATCH_HEAD
    kernels = inputs + plan.points * input_size
    sums = kernels + plan.points * matrix_size(plan.depth_block, plan.feature_block)
    layers = ceil(plan.depth, plan.depth_block)
    products = layers * ceil(len(features), plan.feature_block)

    for first in range(mine.start, mine.stop, plan.site_block):
        sites = _piece(first, plan.site_block, mine.stop)
        following = _piece(sites.stop, plan.site_block, mine.stop)
        pack_input(plan, at.x, sites, range(plan.depth), inputs, patch)
        for product in range(products):
            span, rows = _kernel_piece(plan, features, product)
            if first == mine.start or products > 1:
                pack_kernel(plan, at.kernel, rows, span, kernels)

            prefetch.clear(queue)
            if products > 1:
                next_piece = _kernel_piece(plan, features, (product + 1) % products)
                expect_kernel(plan, queue, at.kernel, *next_piece)
            soon = _part(sites, product % layers, layers)
            expect(plan, queue, 0, at.y, plan.features, soon, span)
            if plan.shortcut:
                expect(plan, queue, 0, at.shortcut, plan.features, soon, span)
            soon = _part(following, product, products)
            expect(plan, queue, 1, at.x, plan.channels, soon, range(plan.channels))

            matrices = (
                (inputs + rows.start // LANES * pitch, input_size, pitch),
                (kernels, matrix_size(plan.depth_block, len(span)), pitch_of(plan.depth_block)),
                (sums, matrix_size(plan.site_block, len(span)), pitch),
            )
            _multiply(
                plan, False, matrices, len(sites), len(span), len(rows), rows.start > 0, queue
            )
            if rows.stop == plan.depth:
                unpack(plan, at, sums, sites, span, patch)
    return 0


@inner
def _kernel_piece(plan: Plan, features: range, product: int) -> tuple[range, range]:
    span, layer = divmod(product, ceil(plan.depth, plan.depth_block))
    return (
        _piece(features.start + span * plan.feature_block, plan.feature_block, features.stop),
        _piece(layer * plan.depth_block, plan.depth_block, plan.depth),
    )


def kernel_gradient(task: int, plan_address: int, pointers: int, patch: int) -> int:
    """Sums one block of the kernel's gradient over one share of the sites."""
    plan, at = _read_plan(plan_address), _read_backward(pointers)
    blocks = ceil(plan.features, plan.feature_block) * ceil(plan.depth, plan.depth_block)
    share, block = divmod(task, blocks)
    span, rows = _kernel_piece(plan, range(plan.features), block)
    mine = _piece(share * plan.site_share, plan.site_share, plan.sites)
    pitch, sum_pitch = pitch_of(plan.site_block), pitch_of(plan.depth_block)
    input_size = matrix_size(plan.site_block, len(rows))
    output_size = matrix_size(plan.site_block, len(span))
    sum_size = matrix_size(plan.depth_block, len(span))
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
        pack_input(plan, at.x, sites, rows, inputs, patch)
        if plan.points == 1:
            pack_rows(at.dy, plan.features, sites, span, outputs, pitch)
        else:
            pack_tiles(plan, 0, at.dy, plan.features, sites, span, outputs, patch)
        prefetch.clear(queue)
        expect(plan, queue, 1, at.x, plan.channels, following, rows)
        expect(plan, queue, 0, at.dy, plan.features, following, span)
        _multiply(plan, True, matrices, len(rows), len(span), len(sites), first > mine.start, queue)
    taps = 9 if plan.points > 1 else 1
    target = at.partial_sums + share * taps * plan.depth * plan.features
    unpack_gradient(plan, sums, rows, span, target, patch)
    return 0
