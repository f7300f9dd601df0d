"""SIGTERM, with which schedulers ask a run to stop, heard by every host at the same step."""

import collections
import signal
import threading
from typing import Any, Self

from doob_jax.training import devices

EXIT_STATUS = 128 + signal.SIGTERM
_LAG = 2  # steps after which a vote is read, so that hosts need not wait for their devices


class StopRequest:
    """A context in which SIGTERM only sets `asked`."""

    def __init__(self) -> None:
        self.asked = False
        self._votes: collections.deque[Any] = collections.deque()
        self._listens = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> Self:
        if self._listens:
            self._before = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "asked", True))
        return self

    def __exit__(self, *_: object) -> None:
        if self._listens:
            signal.signal(signal.SIGTERM, self._before or signal.SIG_DFL)

    def poll(self) -> bool:
        """Returns whether to stop now. All hosts call it once a step, and get one answer."""
        vote = devices.on_any_host(self.asked)
        if isinstance(vote, bool):
            return vote
        self._votes.append(vote)
        return len(self._votes) > _LAG and bool(self._votes.popleft())

    def is_agreed(self) -> bool:
        """Waits for all hosts, and returns whether any has been asked."""
        return bool(devices.on_any_host(self.asked))
