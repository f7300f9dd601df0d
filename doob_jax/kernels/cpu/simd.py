"""Vector instructions for the kernels, as Numba intrinsics that write LLVM's IR.

A pointer here is an integer that counts float32s from address 0, so that `pointer + i` is element
i. A *blocked* matrix is stored as [columns / LANES, rows, LANES], and its *pitch* is the distance
from one block of columns to the next.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

_config: Any = numba.config
_FEATURES = get_host_cpu_features() if _config.CPU_FEATURES is None else _config.CPU_FEATURES
SUPPORTED = {"+avx2", "+fma"} <= set(_FEATURES.split(",")) and not _config.DISABLE_JIT
LANES = 16 if "+avx512f" in _FEATURES else 8
ROWS = LANES // 2  # with two vectors a row, a tile of sums takes half the registers

WORD = ir.IntType(64)
_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
_LANE = ir.IntType(32)

# For functions that kernels call. Python can call them too.
inner = register_jitable(error_model="numpy")


@inner
def ceil(count: int, divisor: int) -> int:
    """Divides, rounding up."""
    return -(-count // divisor)


def instruction(emit: Callable[..., ir.Value | None]) -> Any:
    """Makes `emit(builder, *integers)` callable from Numba as `emit(*integers)`, giving an int."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        result = emit(builder, *cgutils.unpack_tuple(builder, arguments[0]))
        return WORD(0) if result is None else result

    def declare(_: Any, *arguments: Any) -> Any:
        words = numba.types.StarArgTuple.from_types([numba.int64] * len(arguments))
        return numba.int64(words), generate

    declare.__name__ = emit.__name__
    return intrinsic(declare)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emits a call to one of LLVM's or the C library's functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def word_at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """Emits the place of the 64-bit word `index` after a byte address."""
    return builder.gep(builder.inttoptr(address, WORD.as_pointer()), [index])


@instruction
def get_word(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """Reads a word."""
    return builder.load(word_at(builder, address, index))


@instruction
def set_word(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> None:
    """Writes a word."""
    builder.store(value, word_at(builder, address, index))


class Vector:
    """LANES floats in a register. Python's arithmetic on it emits instructions."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value | float) -> None:
        self.builder = builder
        self.value = value if isinstance(value, ir.Value) else _VECTOR([float(value)] * LANES)

    def _apply(self, name: str, other: "Vector | float") -> "Vector":
        other = other if isinstance(other, Vector) else Vector(self.builder, other)
        value = getattr(self.builder, name)(self.value, other.value, flags=("contract",))
        return Vector(self.builder, value)

    def __add__(self, other: "Vector") -> "Vector":
        return self._apply("fadd", other)

    def __sub__(self, other: "Vector") -> "Vector":
        return self._apply("fsub", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul", other)

    def unless(self, condition: ir.Value) -> "Vector":
        """Returns zeros where `condition` holds, which is one flag or a flag a lane."""
        return Vector(self.builder, self.builder.select(condition, _VECTOR(None), self.value))

    def not_positive(self) -> ir.Value:
        """Returns a flag a lane. NaN's is not set, so that ReLU lets it through."""
        return self.builder.fcmp_ordered("<=", self.value, _VECTOR(None))

    def relu_if(self, flag: ir.Value) -> "Vector":
        """Returns its ReLU, or itself if the integer `flag` is 0."""
        kept = is_zero(self.builder, flag), self.value, self.unless(self.not_positive()).value
        return Vector(self.builder, self.builder.select(*kept))


class Memory:
    """The floats from a pointer on. With a `count`, only that many lanes are read or written."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value, count: ir.Value = None) -> None:
        self.builder, self.count = builder, count
        self.base = builder.inttoptr(builder.shl(pointer, WORD(2)), _FLOAT.as_pointer())

    def at(self, *terms: tuple[ir.Value | int, ir.Value | int]) -> "Memory":
        """Returns the memory further on by a sum of (index, stride) products."""
        moved = Memory.__new__(Memory)
        moved.builder, moved.count, moved.base = self.builder, self.count, self.base
        for term in terms:
            index, stride = (WORD(part) if isinstance(part, int) else part for part in term)
            moved.base = self.builder.gep(moved.base, [self.builder.mul(index, stride)])
        return moved

    def broadcast(self) -> Vector:
        """Reads one float into every lane."""
        return Vector(self.builder, _splat(self.builder, self.builder.load(self.base)))

    def load(self) -> Vector:
        """Reads a vector, with zeros past the count."""
        builder, address = self.builder, self.builder.bitcast(self.base, _VECTOR.as_pointer())
        if self.count is None:
            return Vector(builder, builder.load(address, align=4))
        arguments = address, _LANE(4), self._mask(), _VECTOR(None)
        return Vector(
            builder, call(builder, f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, *arguments)
        )

    def store(self, vector: Vector) -> None:
        """Writes a vector."""
        builder, address = self.builder, self.builder.bitcast(self.base, _VECTOR.as_pointer())
        if self.count is None:
            builder.store(vector.value, address, align=4)
            return
        # Some processors are slow to store through a mask, even a full one.
        with builder.if_else(builder.icmp_signed(">=", self.count, WORD(LANES))) as (whole, part):
            with whole:
                builder.store(vector.value, address, align=4)
            with part:
                arguments = vector.value, address, _LANE(4), self._mask()
                call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)

    def prefetch(self, level: int = 1) -> None:
        """Starts to load a line into the L1 or L2 cache. Any address is safe."""
        arguments = self.base, _LANE(0), _LANE(4 - level), _LANE(1)
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)

    def _mask(self) -> ir.Value:
        count = _splat(self.builder, self.builder.trunc(self.count, _LANE))
        return self.builder.icmp_signed("<", count.type(list(range(LANES))), count)


def _splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _LANE(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, LANES)(None))


def is_zero(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emits `value == 0`."""
    return builder.icmp_signed("==", value, WORD(0))


@instruction
def fetch(builder: ir.IRBuilder, source: ir.Value, count: ir.Value, target: ir.Value) -> None:
    """Fills a whole vector from the first `count` floats of `source`, and zeros."""
    Memory(builder, target).store(Memory(builder, source, count).load())


@instruction
def put(builder: ir.IRBuilder, source: ir.Value, count: ir.Value, target: ir.Value) -> None:
    """Copies `count` floats, or a vector's worth if that is fewer."""
    Memory(builder, target, count).store(Memory(builder, source, count).load())


def sandwich(matrix: np.ndarray) -> Any:
    """Returns an instruction that computes M X Mᵀ, where X is a small square of vectors.

    It reads `count` lanes from `source + i * down + j * across`, and writes the result's vectors
    row by row, `step` apart.
    """

    def product(vectors: Sequence[Vector]) -> list[Vector]:
        return [
            functools.reduce(
                operator.add,
                [vector * weight for vector, weight in zip(vectors, row, strict=True) if weight],
            )
            for row in matrix
        ]

    @instruction
    def transform(
        builder: ir.IRBuilder,
        source: ir.Value,
        down: ir.Value,
        across: ir.Value,
        count: ir.Value,
        target: ir.Value,
        step: ir.Value,
    ) -> None:
        inputs, outputs, side = (
            Memory(builder, source, count),
            Memory(builder, target),
            len(matrix.T),
        )
        rows = [
            product([inputs.at((i, down), (j, across)).load() for j in range(side)])
            for i in range(side)
        ]
        for j, column in enumerate(zip(*rows, strict=True)):
            for i, vector in enumerate(product(column)):
                outputs.at((i * len(matrix) + j, step)).store(vector)

    return transform


def tile_product(vectors: int, transposed: bool) -> Any:
    """Returns an instruction that sets C to A B or Aᵀ B, or adds that to C.

    The three are blocked matrices, and C is ROWS by `vectors` vectors: its sums stay in registers.
    """

    @instruction
    def multiply(
        builder: ir.IRBuilder,
        a: ir.Value,
        a_pitch: ir.Value,
        b: ir.Value,
        b_pitch: ir.Value,
        c: ir.Value,
        c_pitch: ir.Value,
        depth: ir.Value,
        add: ir.Value,
    ) -> None:
        left, right, result = (Memory(builder, pointer) for pointer in (a, b, c))
        cells = [(i, j) for i in range(ROWS) for j in range(vectors)]
        sums = {cell: cgutils.alloca_once(builder, _VECTOR) for cell in cells}
        for cell in cells:
            builder.store(_VECTOR(None), sums[cell])

        def step(k: ir.Value, column: Memory, stride: int) -> None:
            row = [right.at((k, LANES), (j, b_pitch)).load() for j in range(vectors)]
            for i, j in cells:
                term = column.at((i, stride)).broadcast() * row[j]
                builder.store((Vector(builder, builder.load(sums[i, j])) + term).value, sums[i, j])

        if transposed:
            with cgutils.for_range(builder, depth) as loop:
                step(loop.index, left.at((loop.index, LANES)), 1)
        else:
            blocks = builder.udiv(depth, WORD(LANES))
            with cgutils.for_range(builder, blocks) as block:
                for i in range(ROWS):  # the next tile's rows
                    left.at((block.index, a_pitch), (ROWS + i, LANES)).prefetch()
                with cgutils.for_range(builder, WORD(LANES)) as loop:
                    k = builder.add(builder.mul(block.index, WORD(LANES)), loop.index)
                    step(k, left.at((block.index, a_pitch), (loop.index, 1)), LANES)
            with cgutils.for_range(builder, builder.urem(depth, WORD(LANES))) as loop:
                k = builder.add(builder.mul(blocks, WORD(LANES)), loop.index)
                step(k, left.at((blocks, a_pitch), (loop.index, 1)), LANES)

        with builder.if_else(is_zero(builder, add)) as branches:
            for adds, branch in enumerate(branches):
                with branch:
                    for i, j in cells:
                        place = result.at((i, LANES), (j, c_pitch))
                        total = Vector(builder, builder.load(sums[i, j]))
                        place.store(total + place.load() if adds else total)

    return multiply
