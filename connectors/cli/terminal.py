"""Messages on standard error, in which users' text cannot steer the terminal."""

import contextlib
import logging
import shutil
import sys
from collections.abc import Iterator


def printable(value: object) -> str:
    """Control characters, line breaks among them, become their escapes."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    write(f"stream-clf: {printable(message)}", to_stderr=True)


def write(text: str, to_stderr: bool = False) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def width() -> int:
    return shutil.get_terminal_size((120, 24)).columns


@contextlib.contextmanager
def showing_log() -> Iterator[None]:
    """Say what the `stream_clf` loggers report at level INFO and above."""
    logger, handler = logging.getLogger("stream_clf"), _Saying()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Saying(logging.Handler):
    _has_told_of_compiling = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "stream_clf.compiling":
            say(record.getMessage())
        elif not self._has_told_of_compiling:
            self._has_told_of_compiling = True
            say("compiling for this machine; only a first use waits for this")
