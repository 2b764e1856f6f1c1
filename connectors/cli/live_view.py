"""Shows a running consumer: a table on a terminal, and otherwise a line now and then."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..kafka.status import Status
from .terminal import printable, say

_SECONDS_PER_LINE = 10.0
_METRICS = ("accuracy", "balanced_accuracy", "log_loss", "roc_auc", "average_precision")


@contextlib.contextmanager
def watching(may_draw: bool) -> Iterator[Callable[[Status], None]]:
    if not (may_draw and sys.stderr.isatty()):
        yield _Lines()
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(file=sys.stderr, highlight=False, markup=False, emoji=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda status: live.update(_picture(status), refresh=True)


class _Lines:
    def __init__(self) -> None:
        self._due = time.monotonic() + _SECONDS_PER_LINE

    def __call__(self, status: Status) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_PER_LINE
            models = (
                f"{model}: " + ", ".join(f"{m} {figures[m]:.4f}" for m in _METRICS if m in figures)
                for model, figures in status.windows.items()
            )
            say("; ".join([_counts(status), *models, *filter(None, [status.trouble])]))


def _counts(status: Status) -> str:
    counts = f"{status.events:,} events, {status.rate:,.0f}/s, lag {sum(status.lags.values()):,}"
    optional = {n: getattr(status, n) for n in ("labelled", "waiting", "rejected", "commits")}
    return counts + "".join(f", {count:,} {name}" for name, count in optional.items() if count)


def _picture(status: Status) -> Any:
    from rich import box
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    parts: list[Any] = [Text(_counts(status), style="bold")]
    if status.windows:
        shown = [m for m in _METRICS if any(m in figures for figures in status.windows.values())]
        table = Table("last window", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for metric in shown:
            table.add_column(metric.replace("_", " "), justify="right")
        for model, figures in status.windows.items():
            cells = (f"{figures[m]:.4f}" if m in figures else "-" for m in shown)
            table.add_row(Text(printable(model)), *cells)
        parts.append(table)
    if status.trouble:
        parts.append(Text(printable(status.trouble), style="red"))
    return Group(*parts)
