"""Bilinear resampling. Its gradient is the same kernel, with the weights transposed."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from doob_jax.kernels.cpu.ffi import launch, reader
from doob_jax.kernels.cpu.simd import LANES, WORD, Memory, Vector, ceil, instruction

TASK_ROWS = 16


class _Plan(NamedTuple):
    height: int  # of the input
    width: int
    channels: int
    rows: int  # of the output
    columns: int
    row_taps: int
    column_taps: int


class _Pointers(NamedTuple):
    x: int
    row_table: int
    column_table: int
    out: int


_read_plan, _read_pointers = reader(_Plan), reader(_Pointers)


@instruction
def _blend(
    builder: ir.IRBuilder,
    table: ir.Value,
    taps: ir.Value,
    source: ir.Value,
    stride: ir.Value,
    count: ir.Value,
    target: ir.Value,
) -> None:
    """Writes Σ weight × source[index × stride], over a table's row of (index, weight) pairs."""
    total = cgutils.alloca_once_value(builder, Vector(builder, 0).value)
    with cgutils.for_range(builder, taps) as tap:
        pair = Memory(builder, table).at((tap.index, 2))
        index = builder.fptosi(builder.load(pair.base), WORD)
        term = (
            Memory(builder, source, count).at((index, stride)).load() * pair.at((1, 1)).broadcast()
        )
        builder.store((Vector(builder, builder.load(total)) + term).value, total)
    Memory(builder, target, count).store(Vector(builder, builder.load(total)))


def interpolate(task: int, plan_address: int, pointers: int, line: int) -> int:
    """Makes some rows of one image: each first as a blend of rows, in `line`, then of columns."""
    plan, at = _read_plan(plan_address), _read_pointers(pointers)
    image, block = divmod(task, ceil(plan.rows, TASK_ROWS))
    channels, length = plan.channels, plan.width * plan.channels
    x = at.x + image * plan.height * length
    for row in range(block * TASK_ROWS, min((block + 1) * TASK_ROWS, plan.rows)):
        table = at.row_table + 2 * row * plan.row_taps
        for i in range(0, length, LANES):
            _blend(table, plan.row_taps, x + i, length, length - i, line + i)
        for column in range(plan.columns):
            table = at.column_table + 2 * column * plan.column_taps
            pixel = at.out + ((image * plan.rows + row) * plan.columns + column) * channels
            for c in range(0, channels, LANES):
                _blend(table, plan.column_taps, line + c, channels, channels - c, pixel + c)
    return 0


def _table(outputs: np.ndarray, inputs: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Returns a sparse matrix's entries as [outputs, taps, (input, weight)], padded with zeros."""
    order = np.argsort(outputs, kind="stable")
    rows = outputs[order]
    taps = np.arange(len(rows)) - np.searchsorted(rows, rows)
    table = np.zeros((count, taps.max() + 1, 2), np.float32)
    table[rows, taps] = np.stack([inputs, weights], -1)[order]
    return table


def _apply(tables: list[np.ndarray], x: jax.Array) -> jax.Array:
    batch, height, width, channels = x.shape
    (rows, row_taps, _), (columns, column_taps, _) = (table.shape for table in tables)
    return launch(
        interpolate,
        _Plan(height, width, channels, rows, columns, row_taps, column_taps),
        (x, *tables),
        (batch, rows, columns, channels),
        tasks=batch * ceil(rows, TASK_ROWS),
        scratch=width * channels,
    )


def upsample(x: jax.Array, offsets: list[float], size: tuple[int, ...]) -> jax.Array:
    """As `xla.upsample`."""
    forward, backward = [], []
    for length, count in zip(size, x.shape[1:3], strict=True):
        wanted = offsets[0] + np.arange(length) / len(offsets)
        fraction, before = np.modf(wanted.clip(0, count - 1))
        weights = np.stack([1 - fraction, fraction], 1)
        outputs, side = weights.nonzero()
        inputs = before[outputs].astype(int) + side
        forward.append(_table(outputs, inputs, weights[outputs, side], len(wanted)))
        backward.append(_table(inputs, outputs, weights[outputs, side], count))
    linear = jax.custom_vjp(functools.partial(_apply, forward))
    linear.defvjp(lambda x: (linear(x), None), lambda _, dy: (_apply(backward, dy),))
    return linear(x)
