"""Batch norm's two kinds of pass over an image batch, which serve forward and backward.

Both start from g: the array u, zeroed where `gate × scale + bias` is not positive, as ReLU's
gradient is. A task is a run of pixels in one image.
"""

from typing import NamedTuple

from llvmlite import ir

from doob_jax.kernels.cpu.ffi import reader
from doob_jax.kernels.cpu.simd import LANES, Memory, Vector, ceil, fetch, inner, instruction, put


class Plan(NamedTuple):
    """An array's sizes, and how it is cut up."""

    pixels: int  # in an image
    channels: int
    run: int  # pixels in a task
    relu: int


class _Pointers(NamedTuple):
    u: int
    v: int
    gate: int
    gate_scale: int  # [C]
    gate_bias: int
    factors: int  # [B, 3, C], for `combine`
    out: int


_read_plan, _read_pointers = reader(Plan), reader(_Pointers)


def _gated(u: Memory, gate: Memory, scale: Memory, bias: Memory) -> Vector:
    return u.load().unless((gate.load() * scale.load() + bias.load()).not_positive())


@instruction
def _accumulate(
    builder: ir.IRBuilder, count: ir.Value, sums: ir.Value, *pointers: ir.Value
) -> None:
    v, *gated = (Memory(builder, pointer, count) for pointer in pointers)
    g = _gated(*gated)
    for index, term in enumerate((g, g * v.load())):
        total = Memory(builder, sums).at((index, LANES))
        total.store(total.load() + term)


@instruction
def _mix(builder: ir.IRBuilder, count: ir.Value, relu: ir.Value, *pointers: ir.Value) -> None:
    out, a, b, c, v, *gated = (Memory(builder, pointer, count) for pointer in pointers)
    out.store((_gated(*gated) * a.load() + v.load() * b.load() + c.load()).relu_if(relu))


@inner
def _pixels(plan: Plan, task: int) -> tuple[int, range]:
    image, run = divmod(task, ceil(plan.pixels, plan.run))
    first = image * plan.pixels + run * plan.run
    return image, range(first, min(first + plan.run, (image + 1) * plan.pixels))


def column_sums(task: int, plan_address: int, pointers: int, sums: int) -> int:
    """Writes Σg and Σgv to the task's [2, C] of the output."""
    plan, at = _read_plan(plan_address), _read_pointers(pointers)
    channels = range(0, plan.channels, LANES)
    for index in range(2 * len(channels)):
        fetch(sums, 0, sums + index * LANES)
    for pixel in _pixels(plan, task)[1]:
        for c in channels:
            i, gate = pixel * plan.channels + c, (at.gate_scale + c, at.gate_bias + c)
            _accumulate(plan.channels - c, sums + 2 * c, at.v + i, at.u + i, at.gate + i, *gate)
    for row in range(2):
        for c in channels:
            target = at.out + (2 * task + row) * plan.channels + c
            put(sums + 2 * c + row * LANES, plan.channels - c, target)
    return 0


def combine(task: int, plan_address: int, pointers: int, _: int) -> int:
    """Writes ga + vb + c, with the image's factors (a, b, c), through ReLU if the plan says so."""
    plan, at = _read_plan(plan_address), _read_pointers(pointers)
    image, pixels = _pixels(plan, task)
    for pixel in pixels:
        for c in range(0, plan.channels, LANES):
            i, a = pixel * plan.channels + c, at.factors + 3 * image * plan.channels + c
            factors = a, a + plan.channels, a + 2 * plan.channels
            gated = at.u + i, at.gate + i, at.gate_scale + c, at.gate_bias + c
            _mix(plan.channels - c, plan.relu, at.out + i, *factors, at.v + i, *gated)
    return 0
