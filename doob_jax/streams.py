"""Overlapping the stages of a stream."""

import collections
import contextlib
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_LEAD = 4  # items


@contextlib.contextmanager
def ahead[Item](items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """Runs a stage on a thread of its own, a little ahead of its consumer, and then closes it."""
    pool = ThreadPoolExecutor(1)

    def results() -> Iterator[Any]:
        pending = collections.deque(pool.submit(next, items, None) for _ in range(_LEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item

    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
        if isinstance(items, Generator):
            items.close()
