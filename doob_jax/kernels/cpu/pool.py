"""ResNet's 3×3 max pool at stride 2, and its gradient. A task is some output rows of an image."""

from typing import NamedTuple

import jax
from llvmlite import ir

from doob_jax.kernels.cpu.ffi import launch, reader
from doob_jax.kernels.cpu.simd import LANES, Memory, Vector, ceil, fetch, inner, instruction, put

TASK_ROWS = 16


class _Plan(NamedTuple):
    height: int  # of the input
    width: int
    channels: int
    rows: int  # of the output
    columns: int


class _Pointers(NamedTuple):
    x: int
    y: int
    dy: int
    out: int


_read_plan, _read_pointers = reader(_Plan), reader(_Pointers)


@instruction
def _raise(builder: ir.IRBuilder, count: ir.Value, *pointers: ir.Value) -> None:
    """Raises a running maximum to x."""
    x, best = Memory(builder, pointers[0], count).load().value, Memory(builder, pointers[1])
    old = best.load().value
    best.store(Vector(builder, builder.select(builder.fcmp_unordered(">", x, old), x, old)))


@instruction
def _claim(builder: ir.IRBuilder, count: ir.Value, *pointers: ir.Value) -> None:
    """Where x is its window's maximum y, moves the gradient that is still unclaimed to dx."""
    x, y, dx = (Memory(builder, pointer, count) for pointer in pointers[:3])
    unclaimed = Memory(builder, pointers[3])
    gradient = unclaimed.load()
    claimed = gradient.unless(builder.fcmp_ordered("<", x.load().value, y.load().value))
    unclaimed.store(gradient - claimed)
    dx.store(dx.load() + claimed)


@inner
def _rows(plan: _Plan, task: int) -> tuple[int, range]:
    image, block = divmod(task, ceil(plan.rows, TASK_ROWS))
    return image, range(block * TASK_ROWS, min((block + 1) * TASK_ROWS, plan.rows))


@inner
def _window(index: int, length: int) -> range:
    return range(max(2 * index - 1, 0), min(2 * index + 2, length))


def forward(task: int, plan_address: int, pointers: int, best: int) -> int:
    plan, at = _read_plan(plan_address), _read_pointers(pointers)
    image, rows = _rows(plan, task)
    for row in rows:
        for column in range(plan.columns):
            pixel = ((image * plan.rows + row) * plan.columns + column) * plan.channels
            for c in range(0, plan.channels, LANES):
                fetch(best, 0, best)
                for i in _window(row, plan.height):
                    for j in _window(column, plan.width):
                        source = ((image * plan.height + i) * plan.width + j) * plan.channels
                        _raise(plan.channels - c, at.x + source + c, best)
                put(best, plan.channels - c, at.out + pixel + c)
    return 0


def backward(task: int, plan_address: int, pointers: int, unclaimed: int) -> int:
    """Writes dx's rows from twice the task's first to twice its end. Two windows cover the last."""
    plan, at = _read_plan(plan_address), _read_pointers(pointers)
    image, rows = _rows(plan, task)
    line, elsewhere = plan.width * plan.channels, unclaimed + LANES
    top, bottom = 2 * rows.start, min(2 * rows.stop, plan.height)
    start, stop = (image * plan.height + top) * line, (image * plan.height + bottom) * line
    fetch(elsewhere, 0, elsewhere)
    for index in range(start, stop, LANES):
        put(elsewhere, stop - index, at.out + index)
    for row in range(rows.start, min(rows.stop + 1, plan.rows)):
        for column in range(plan.columns):
            pixel = ((image * plan.rows + row) * plan.columns + column) * plan.channels
            for c in range(0, plan.channels, LANES):
                fetch(at.dy + pixel + c, plan.channels - c, unclaimed)
                for i in _window(row, plan.height):
                    for j in _window(column, plan.width):
                        source = (image * plan.height + i) * line + j * plan.channels + c
                        dx = at.out + source if top <= i < bottom else elsewhere
                        _claim(plan.channels - c, at.x + source, at.y + pixel + c, dx, unclaimed)
    return 0


def _launch(x: jax.Array, pulled: tuple[jax.Array, jax.Array] | None = None) -> jax.Array:
    batch, height, width, channels = x.shape
    plan = _Plan(height, width, channels, (height + 1) // 2, (width + 1) // 2)
    return launch(
        backward if pulled else forward,
        plan,
        (x, *(pulled or (x, x))),
        x.shape if pulled else (batch, plan.rows, plan.columns, channels),
        tasks=batch * ceil(plan.rows, TASK_ROWS),
        scratch=2 * LANES,
    )


@jax.custom_vjp
def max_pool(x: jax.Array) -> jax.Array:
    """As `xla.max_pool`. Of equal values, the first gets the gradient."""
    return _launch(x)


def _pool_and_save(x: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    y = _launch(x)
    return y, (x, y)


max_pool.defvjp(_pool_and_save, lambda saved, dy: (_launch(saved[0], (saved[1], dy)),))
