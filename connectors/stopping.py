"""Turns Ctrl-C and SIGTERM into a request that a run honours between two batches."""

import signal
import threading
from typing import Any, Self


class Stopped(KeyboardInterrupt):
    """A signal ended the run early. `result` has the figures up to there, if they are known."""

    def __init__(self, signal_number: int, message: str = "stopped", result: Any = None) -> None:
        super().__init__(message)
        self.signal_number, self.result = signal_number, result


def stop_message(events: int, resumes: bool) -> str:
    return f"stopped after {events:,} events" + "; the same command resumes" * resumes


class StopSignals:
    """While entered, a first signal sets `requested`, and a second raises `Stopped` at once."""

    def __init__(self) -> None:
        self.requested = 0
        """The number of the signal, or 0."""
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        is_repeated, self.requested = bool(self.requested), number
        if is_repeated:
            raise Stopped(number)
