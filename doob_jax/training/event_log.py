"""A TensorBoard log that is written at once, so that a failed write is an error like any other."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog


class EventLog:
    """Continues a run's log after step `first`, and hides any later steps that it had."""

    def __init__(self, folder: Path, first: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._writer = EventsWriter(str(folder.absolute() / "events"))
        self._write(first + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, summaries: Iterable[Any]) -> None:
        """Writes what the functions of `tensorboardX.summary` return."""
        for summary in summaries:
            self._write(step, summary=summary)

    def close(self) -> None:
        """Closes the file, which is written already."""
        with contextlib.suppress(OSError):
            self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        try:
            self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
            self._writer.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._folder)) from error
