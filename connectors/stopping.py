"""Turns Ctrl-C and SIGTERM into a request that a run honours between two batches."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Self


class Stopped(KeyboardInterrupt):
    """A signal ended the run early."""

    def __init__(self, signal_number: int, message: str = "stopped") -> None:
        super().__init__(message)
        self.signal_number = signal_number


class StopSignals:
    """While entered, a first signal sets `requested`, and a second raises `Stopped` at once."""

    def __init__(self) -> None:
        self.requested = 0
        """The number of the signal, or 0."""
        self._is_waiting = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Wrap a wait for input that may never come: a signal raises `Stopped` in it."""
        self._is_waiting = True
        try:
            if self.requested:
                raise Stopped(self.requested)
            yield
        finally:
            self._is_waiting = False

    def _handle(self, number: int, _: object) -> None:
        is_repeated, self.requested = bool(self.requested), number
        if is_repeated or self._is_waiting:
            raise Stopped(number)
