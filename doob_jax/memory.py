"""One bound on the memory that a command's threads take for their images."""

import contextlib
import threading
from collections.abc import Iterator

BUDGET = 1_000_000_000  # bytes; an image that needs more is worked on alone


class MemoryBudget:
    """Lets threads work side by side while their needs together stay within `BUDGET`."""

    def __init__(self) -> None:
        self._taken = 0
        self._queue = threading.Lock()  # so that small images cannot keep a large one waiting
        self._released = threading.Condition()

    @contextlib.contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Waits until there is room for `size` bytes, and holds it during the block."""
        size = min(size, BUDGET)
        with self._queue, self._released:
            self._released.wait_for(lambda: self._taken + size <= BUDGET)
            self._taken += size
        try:
            yield
        finally:
            with self._released:
                self._taken -= size
                self._released.notify()
