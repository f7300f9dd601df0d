"""Runs Numba kernels inside compiled JAX programs, on XLA's own threads.

This speaks the stable C interface in jaxlib's `include/xla/ffi/api/c_api.h`. Its structs are read
as 64-bit words, by the indices below. Addresses count bytes; for pointers see `simd`.
"""

import ctypes
import functools
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic

from doob_jax.models.cpu.simd import (
    LANES,
    WORD,
    call,
    ceil,
    get_word,
    inner,
    instruction,
    set_word,
    word_at,
)

WORKERS = len(os.sched_getaffinity(0))
TARGET = "doob_jax_kernel"

API_VERSION = 0 | 3 << 32  # major and minor
FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_FUTURE = 1, 2, 3, 21
FRAME_INPUTS, FRAME_OUTPUTS = 5, 10  # two lists
LIST_SIZE, LIST_ITEMS = 2, 4
BUFFER_DATA, BUFFER_RANK, BUFFER_SHAPE = 3, 4, 5
EXTENSION_TYPE, EXTENSION_METADATA, METADATA_TYPE, METADATA_VERSION = 1, 3, 1, 3
API_SCHEDULE, API_FUTURE_CREATE, API_FUTURE_SET = 17, 19, 20

# A job is what one call's workers share. It starts with a copy of the call's header; then come
# four counters, XLA's handles, room for arguments to XLA, and a pointer to each buffer.
SLOT, TASKS, THREADS, SCRATCH_SIZE, HEADER_SIZE = range(5)
STARTED, CLAIMED, FINISHED, LEFT, PLAN, SCRATCH, API = range(4, 11)
SCHEDULE_ARGUMENTS, FUTURE_ARGUMENTS, POINTERS = 11, 16, 19

HUGE_PAGE = 2 << 20
MADV_HUGEPAGE = 14

# Addresses differ in each process, so compiled code finds them here: `_work`'s, then the kernels'.
# It is never freed, as XLA may still be running while Python exits.
_table = np.zeros(64, np.int64)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_table))
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_lock = threading.Lock()
binding.add_symbol("doob_jax_table", _table.ctypes.data)


@instruction
def _count(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """Adds one atomically, and returns the value before."""
    return builder.atomic_rmw("add", word_at(builder, address, index), WORD(1), "acq_rel")


@instruction
def _look_up(builder: ir.IRBuilder, slot: ir.Value) -> ir.Value:
    table = builder.module.globals.get("doob_jax_table")
    table = table or ir.GlobalVariable(builder.module, WORD, "doob_jax_table")
    return builder.load(builder.gep(table, [slot]))


@instruction
def _jump(builder: ir.IRBuilder, address: ir.Value, *arguments: ir.Value) -> ir.Value:
    """Calls the C function at an address."""
    signature = ir.FunctionType(WORD, [WORD] * len(arguments))
    return builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)


@instruction
def _allocate(builder: ir.IRBuilder, words: ir.Value) -> ir.Value:
    pointer = call(builder, "calloc", ir.IntType(8).as_pointer(), words, WORD(8))
    return builder.ptrtoint(pointer, WORD)


@instruction
def _free(builder: ir.IRBuilder, address: ir.Value) -> None:
    call(builder, "free", ir.VoidType(), builder.inttoptr(address, ir.IntType(8).as_pointer()))


@instruction
def _ask_for_huge_pages(builder: ir.IRBuilder, address: ir.Value, size: ir.Value) -> None:
    call(builder, "madvise", ir.IntType(32), address, size, ir.IntType(32)(MADV_HUGEPAGE))


def reader(fields: Any) -> Any:
    """Returns an intrinsic that reads a named tuple of integers from an address."""
    result = numba.types.NamedUniTuple(numba.int64, len(fields._fields), fields)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        pointer = context.get_value_type(result).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer))

    return intrinsic(lambda _, address: (result(numba.int64), generate))


def _compile(function: Callable[..., int]) -> Any:
    """Compiles a function of integers for C to call, or loads it from Numba's cache."""
    # That cache watches only the function's own file, so its name carries the others' checksum.
    function.__qualname__ += f"_{_CHECKSUM:x}"
    signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
    return numba.cfunc(signature, cache=True, error_model="numpy")(function)


@inner
def _leave(job: int) -> None:
    """Frees the job once all its workers have left it."""
    threads = get_word(job, THREADS)
    if _count(job, LEFT) == threads - 1:
        _free(job)


@_compile
def _work(job: int) -> int:
    """Runs tasks until none is left. Whoever finishes the last one tells XLA."""
    kernel, tasks = _look_up(get_word(job, SLOT)), get_word(job, TASKS)
    scratch = get_word(job, SCRATCH) + _count(job, STARTED) * get_word(job, SCRATCH_SIZE)
    task = _count(job, CLAIMED)
    while task < tasks:
        _jump(kernel, task, get_word(job, PLAN), job + 8 * POINTERS, scratch)
        if _count(job, FINISHED) == tasks - 1:
            _jump(get_word(get_word(job, API), API_FUTURE_SET), job + 8 * FUTURE_ARGUMENTS)
        task = _count(job, CLAIMED)
    _leave(job)
    return 0


@inner
def _data(frame: int, buffers: int, index: int) -> int:
    """Returns the address of one of the call's inputs or outputs."""
    buffer = get_word(get_word(frame, buffers + LIST_ITEMS), index)
    address, size = get_word(buffer, BUFFER_DATA), 4
    for axis in range(get_word(buffer, BUFFER_RANK)):
        size *= get_word(get_word(buffer, BUFFER_SHAPE), axis)
    # XLA maps fresh memory for every run, and faulting it in by small pages takes too long.
    if buffers == FRAME_OUTPUTS and size >= HUGE_PAGE // 2:
        lead = address % HUGE_PAGE
        _ask_for_huge_pages(address - lead, HUGE_PAGE * ceil(lead + size, HUGE_PAGE))
    return address


@_compile
def _handle(frame: int) -> int:
    """XLA's entry point: starts a job, and joins in. Returns a null error."""
    extension = get_word(frame, FRAME_EXTENSION)
    if extension and get_word(extension, EXTENSION_TYPE) & 0xFFFFFFFF == METADATA_TYPE:
        set_word(get_word(extension, EXTENSION_METADATA), METADATA_VERSION, API_VERSION)
        return 0

    # The first input is the header and plan, and the last output is scratch space.
    inputs = get_word(frame, FRAME_INPUTS + LIST_SIZE) - 1
    outputs = get_word(frame, FRAME_OUTPUTS + LIST_SIZE) - 1
    job, header = _allocate(POINTERS + inputs + outputs), _data(frame, FRAME_INPUTS, 0)
    for index in range(HEADER_SIZE):
        set_word(job, index, get_word(header, index))
    set_word(job, PLAN, header + 8 * HEADER_SIZE)
    set_word(job, SCRATCH, _data(frame, FRAME_OUTPUTS, outputs) // 4)
    for index in range(inputs):
        set_word(job, POINTERS + index, _data(frame, FRAME_INPUTS, 1 + index) // 4)
    for index in range(outputs):
        set_word(job, POINTERS + inputs + index, _data(frame, FRAME_OUTPUTS, index) // 4)

    api = get_word(frame, FRAME_API)
    set_word(job, API, api)
    future = job + 8 * FUTURE_ARGUMENTS  # size, extension, future
    set_word(future, 0, 24)
    _jump(get_word(api, API_FUTURE_CREATE), future)
    set_word(frame, FRAME_FUTURE, get_word(future, 2))
    schedule = job + 8 * SCHEDULE_ARGUMENTS  # size, extension, context, function, its argument
    set_word(schedule, 0, 40)
    set_word(schedule, 2, get_word(frame, FRAME_CONTEXT))
    set_word(schedule, 3, _look_up(0))
    set_word(schedule, 4, job)
    for _ in range(1, get_word(job, THREADS)):
        if _jump(get_word(api, API_SCHEDULE), schedule):  # this XLA was given no threads
            _leave(job)
    return _jump(_look_up(0), job)


_table[0] = _work.address
jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(ctypes.c_void_p(_handle.address)))


@functools.cache
def _load(kernel: Callable[..., int]) -> tuple[int, Any]:
    """Compiles a kernel, and returns its slot in the table and the object that owns its code."""
    compiled = _compile(kernel)
    slot = np.count_nonzero(_table)
    _table[slot] = compiled.address
    return int(slot), compiled


def launch(
    kernel: Callable[..., int],
    plan: Sequence[int],
    inputs: Sequence[jax.typing.ArrayLike],
    shape: tuple[int, ...],
    *,
    tasks: int,
    scratch: int = 0,
) -> jax.Array:
    """Runs `kernel(task, plan, pointers, scratch)` for each task, in parallel, on float32 arrays.

    Args:
        kernel: Gets the addresses of the plan and of the pointers to its inputs and output (see
            `reader`), and a pointer to scratch space that no other running task has.
        plan: Integers for the kernel.
        inputs: Its input arrays.
        shape: Its output's.
        tasks: How many there are.
        scratch: How many floats a task needs.
    """
    if not tasks:
        return jnp.zeros(shape, np.float32)
    with _lock:
        slot, _ = _load(kernel)
    threads, scratch = min(WORKERS, tasks), scratch + -scratch % LANES
    header = np.array([slot, tasks, threads, scratch, *plan], np.int64).view(np.int32)
    results = [jax.ShapeDtypeStruct(size, np.float32) for size in (shape, (threads, scratch))]
    arrays = (jnp.asarray(array, np.float32) for array in inputs)
    return jax.ffi.ffi_call(TARGET, results, vmap_method="sequential")(header, *arrays)[0]
