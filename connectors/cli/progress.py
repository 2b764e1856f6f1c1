"""A progress bar on standard error, for runs on a terminal that last long enough to need one."""

import sys
import time
from typing import Any, Self

_FIRST_SHOWN_AFTER, _SHOWN_EVERY = 0.5, 0.2


class ProgressBar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _FIRST_SHOWN_AFTER
        self._first: tuple[float, int] | None = None
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def __call__(self, events: int, share_done: float | None) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = now, events
        elif now >= self._due and sys.stderr.isatty():
            self._due = now + _SHOWN_EVERY
            rate = (events - self._first[1]) / (now - self._first[0])
            self._show(f"{events:,} events, {rate:,.0f}/s", share_done)

    def _show(self, description: str, share_done: float | None) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            self._bar = Progress(
                console=console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._bar.add_task(description, total=None if share_done is None else 1)
            self._bar.start()
        [task] = self._bar.task_ids
        self._bar.update(task, description=description, completed=share_done, refresh=True)
