"""A queue of cache lines, which a kernel loads a few at a time while it multiplies.

Copying an operand then finds it in the cache, where it would otherwise wait for memory. A queue is
a pointer to QUEUE_SIZE floats of scratch space, which hold its length and then its pointers.
"""

from llvmlite import ir

from doob_jax.kernels.cpu.simd import Memory, get_word, inner, instruction, set_word

LINE = 16  # floats
CAPACITY = 8191  # lines; any more would push the first out of an L2 cache
QUEUE_SIZE = 2 * (1 + CAPACITY)


@instruction
def _prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    Memory(builder, pointer).prefetch(level=2)


@inner
def length(queue: int) -> int:
    """Returns how many lines have been added."""
    return get_word(4 * queue, 0)


@inner
def clear(queue: int) -> None:
    """Empties the queue."""
    set_word(4 * queue, 0, 0)


@inner
def add(queue: int, start: int, rows: int, stride: int, columns: int) -> None:
    """Adds a piece of a row-major matrix, as far as there is room."""
    if stride == columns:
        rows, columns = 1, rows * columns
    count = length(queue)
    for row in range(rows):
        lines = min((columns + LINE - 1) // LINE, CAPACITY - count)
        for line in range(lines):
            set_word(4 * queue, 1 + count + line, start + row * stride + line * LINE)
        count += lines
    set_word(4 * queue, 0, count)


@inner
def issue(queue: int, done: int, quota: int) -> int:
    """Starts to load the `quota` lines after the first `done`. Returns the new `done`."""
    stop = min(done + quota, length(queue))
    for index in range(done, stop):
        _prefetch(get_word(4 * queue, 1 + index))
    return stop
