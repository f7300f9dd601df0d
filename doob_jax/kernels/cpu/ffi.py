"""Runs Numba kernels inside compiled JAX programs, on XLA's own threads.

`interface` describes XLA's side. Addresses count bytes; for pointers see `simd`.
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

from doob_jax.compilation import compiled_for_c
from doob_jax.kernels.cpu import interface as xla
from doob_jax.kernels.cpu.simd import (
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
VERSION = xla.known_version(xla.read_header())
# Every kernel, by its module and name. Compiled programs hold a kernel's place in this list.
KERNELS = (
    "conv_kernels.forward",
    "conv_kernels.kernel_gradient",
    "norm_kernels.column_sums",
    "norm_kernels.combine",
    "pool.forward",
    "pool.backward",
    "resample.interpolate",
)

# A job is what one call's workers share. It starts with a copy of the call's header; then come
# four counters, XLA's handles, room for arguments to XLA, and a pointer to each buffer.
SLOT, TASKS, THREADS, SCRATCH_SIZE, HEADER_SIZE = range(5)
STARTED, CLAIMED, FINISHED, LEFT, PLAN, SCRATCH, API = range(4, 11)
SCHEDULE_ARGUMENTS, FUTURE_ARGUMENTS, SPARE, POINTERS = 11, 16, 19, 22

HUGE_PAGE = 2 << 20
MADV_HUGEPAGE = 14

# What differs between processes, so that compiled code finds it here: the interface's version,
# and the addresses of the arguments for an error, of `_work`, and of each kernel that is loaded.
TABLE_VERSION, TABLE_ERROR, TABLE_WORK, TABLE_KERNELS = range(4)
_table = np.zeros(TABLE_KERNELS + len(KERNELS), np.int64)
_message = ctypes.create_string_buffer(b"doob_jax cannot run this kernel; set DOOB_CPU_KERNELS=0")
_error = np.array([28, 0, ctypes.addressof(_message), 13], np.int64)  # 13 is "internal"
# They are never freed, as XLA may still be running while Python exits.
ctypes.pythonapi.Py_IncRef(ctypes.py_object((_table, _message, _error)))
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
    return compiled_for_c(function)


@inner
def _leave(job: int) -> None:
    """Frees the job once all its workers have left it."""
    threads = get_word(job, THREADS)
    if _count(job, LEFT) == threads - 1:
        _free(job)


@inner
def _failed(api: int, error: int, room: int) -> bool:
    """Returns whether a call to XLA gave an error, and frees that. `room` is three spare words."""
    if error:
        set_word(room, 0, 24)
        set_word(room, 2, error)
        _jump(get_word(api, xla.API_ERROR_DESTROY), room)
    return error != 0


@inner
def _refusal(api: int) -> int:
    """Returns an error for XLA to raise."""
    return _jump(get_word(api, xla.API_ERROR_CREATE), _look_up(TABLE_ERROR))


@_compile
def _work(job: int) -> int:
    """Runs tasks until none is left. Whoever finishes the last one tells XLA."""
    kernel, tasks = _look_up(get_word(job, SLOT)), get_word(job, TASKS)
    scratch = get_word(job, SCRATCH) + _count(job, STARTED) * get_word(job, SCRATCH_SIZE)
    task = _count(job, CLAIMED)
    while task < tasks:
        _jump(kernel, task, get_word(job, PLAN), job + 8 * POINTERS, scratch)
        if _count(job, FINISHED) == tasks - 1:
            api, future = get_word(job, API), job + 8 * FUTURE_ARGUMENTS
            _failed(api, _jump(get_word(api, xla.API_FUTURE_SET), future), future)
        task = _count(job, CLAIMED)
    _leave(job)
    return 0


@inner
def _data(frame: int, buffers: int, index: int) -> int:
    """Returns the address of one of the call's inputs or outputs."""
    buffer = get_word(get_word(frame, buffers + xla.LIST_ITEMS), index)
    address, size = get_word(buffer, xla.BUFFER_DATA), 4
    for axis in range(get_word(buffer, xla.BUFFER_RANK)):
        size *= get_word(get_word(buffer, xla.BUFFER_SHAPE), axis)
    # XLA maps fresh memory for every run, and faulting it in by small pages takes too long.
    if buffers == xla.FRAME_OUTPUTS and size >= HUGE_PAGE // 2:
        lead = address % HUGE_PAGE
        _ask_for_huge_pages(address - lead, HUGE_PAGE * ceil(lead + size, HUGE_PAGE))
    return address


@_compile
def _handle(frame: int) -> int:
    """XLA's entry point: starts a job, and joins in. Returns an error, or null."""
    extension, version = get_word(frame, xla.FRAME_EXTENSION), _look_up(TABLE_VERSION)
    if extension and get_word(extension, xla.EXTENSION_TYPE) & 0xFFFFFFFF == xla.METADATA_TYPE:
        set_word(get_word(extension, xla.EXTENSION_METADATA), xla.METADATA_VERSION, version)
        return 0
    api = get_word(frame, xla.FRAME_API)
    if (  # each struct starts with its size, which leaves out a frame's future
        get_word(frame, 0) < 8 * xla.FRAME_FUTURE
        or get_word(api, 0) <= 8 * xla.API_FUTURE_SET
        or get_word(api, xla.API_VERSION) != version
    ):
        return _refusal(api)

    # The first input is the header and plan, and the last output is scratch space.
    inputs = get_word(frame, xla.FRAME_INPUTS + xla.LIST_SIZE) - 1
    outputs = get_word(frame, xla.FRAME_OUTPUTS + xla.LIST_SIZE) - 1
    job, header = _allocate(POINTERS + inputs + outputs), _data(frame, xla.FRAME_INPUTS, 0)
    if not job:
        return _refusal(api)
    for index in range(HEADER_SIZE):
        set_word(job, index, get_word(header, index))
    set_word(job, PLAN, header + 8 * HEADER_SIZE)
    set_word(job, SCRATCH, _data(frame, xla.FRAME_OUTPUTS, outputs) // 4)
    for index in range(inputs):
        set_word(job, POINTERS + index, _data(frame, xla.FRAME_INPUTS, 1 + index) // 4)
    for index in range(outputs):
        set_word(job, POINTERS + inputs + index, _data(frame, xla.FRAME_OUTPUTS, index) // 4)

    set_word(job, API, api)
    future = job + 8 * FUTURE_ARGUMENTS  # size, extension, future
    set_word(future, 0, 24)
    error = _jump(get_word(api, xla.API_FUTURE_CREATE), future)
    if error:
        _free(job)
        return error
    set_word(frame, xla.FRAME_FUTURE, get_word(future, 2))
    schedule = job + 8 * SCHEDULE_ARGUMENTS  # size, extension, context, function, its argument
    set_word(schedule, 0, 40)
    set_word(schedule, 2, get_word(frame, xla.FRAME_CONTEXT))
    set_word(schedule, 3, _look_up(TABLE_WORK))
    set_word(schedule, 4, job)
    for _ in range(1, get_word(job, THREADS)):
        if _failed(api, _jump(get_word(api, xla.API_SCHEDULE), schedule), job + 8 * SPARE):
            _leave(job)  # this XLA was given no threads
    return _jump(_look_up(TABLE_WORK), job)


_table[:TABLE_KERNELS] = VERSION, _error.ctypes.data, _work.address


@functools.cache
def load(kernel: Callable[..., int]) -> tuple[str, int, Any]:
    """Compiles a kernel. Returns its name in XLA, its slot in the table, and what owns its code.

    The name holds all that a plan depends on. So XLA refuses a serialised program whose kernel is
    not loaded, or is another version's.
    """
    name = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"
    compiled, slot = _compile(kernel), TABLE_KERNELS + KERNELS.index(name)
    _table[slot] = compiled.address
    target = f"doob_jax.{name}.{LANES}.{_CHECKSUM:x}"
    jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(ctypes.c_void_p(_handle.address)))
    return target, slot, compiled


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
        target, slot, _ = load(kernel)
    threads, scratch = min(WORKERS, tasks), scratch + -scratch % LANES
    header = np.array([slot, tasks, threads, scratch, *plan], np.int64).view(np.int32)
    results = [jax.ShapeDtypeStruct(size, np.float32) for size in (shape, (threads, scratch))]
    arrays = (jnp.asarray(array, np.float32) for array in inputs)
    return jax.ffi.ffi_call(target, results, vmap_method="sequential")(header, *arrays)[0]
