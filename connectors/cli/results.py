"""Ends a command: prints a run's result, and gives the exit status."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from stream_clf.errors import UsageError

from ..options import RunOptions
from ..stopping import Stopped
from . import terminal

if TYPE_CHECKING:
    from ..result import Result

SOME_REJECTED = 3


def has_records_on_stdout(options: RunOptions, as_json: bool) -> bool:
    is_taken = any(str(path) in ("-", "/dev/stdout") for path in options.outputs().values())
    if is_taken and as_json:
        raise UsageError("--json needs standard output for itself; name a file for the records")
    return is_taken


def show(result: "Result", as_json: bool, to_stderr: bool = False) -> int:
    if as_json:
        print_json(result)
    else:
        from .summary import summary_text

        text = summary_text(result, result.history(), terminal.width())
        terminal.write(text, to_stderr)
    return tell_findings(result)


@contextlib.contextmanager
def showing_if_stopped(as_json: bool, to_stderr: bool) -> Iterator[None]:
    """When a signal ends a run, show its figures so far, unless JSON was asked for."""
    try:
        yield
    except Stopped as stop:
        if stop.result is not None and not as_json:
            show(stop.result, as_json, to_stderr)
        raise


def tell_findings(result: "Result") -> int:
    for finding in result.findings:
        terminal.say(finding)
    return SOME_REJECTED if result["rejected"] else 0


def print_json(value: Any) -> None:
    import json

    import orjson

    from ..records.cells import json_value

    # The first pass makes NaN null; the second escapes all that a terminal might obey.
    print(json.dumps(orjson.loads(json_value(value))))
