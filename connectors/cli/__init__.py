"""The `stream-clf` command.

Each command is a module here, with `add_arguments(parser)` and `run(arguments) -> exit status`.
At its top it imports nothing heavy, so that `--help` is quick.
"""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from stream_clf.errors import StreamClfError, UsageError, suggestion

from . import terminal
from .parser import Parser

COMMANDS = {
    "demo": "see what late labels do to a fraud model, on a sample log",
    "replay": "predict, score and learn the events of log files",
    "consume": "predict, score and learn the events of Kafka topics, live",
    "publish": "write the records of log files to a Kafka topic",
    "predict": "predict the events of files with a saved model, without learning",
    "inspect": "show what a saved model holds",
    "merge": "combine saved models that learned from different events",
}

FAILED, WRONG_USAGE = 1, 2
_ENDED_BY_SIGNAL = 128


def main(argv: Sequence[str] | None = None) -> int:
    # BLAS's idle threads would spin on the cores that decode and learn.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
    try:
        with terminal.showing_log():
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _ENDED_BY_SIGNAL + signal.SIGPIPE
    except KeyboardInterrupt as stop:
        terminal.say(str(stop) or "stopped")
        return _ENDED_BY_SIGNAL + getattr(stop, "signal_number", signal.SIGINT.value)
    except (StreamClfError, OSError, MemoryError) as error:
        terminal.say(f"error: {_worded(error)}")
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED


def _dispatch(words: list[str]) -> int:
    name = words[0] if words else ""
    if name in COMMANDS:
        command = importlib.import_module(f".{name}", __name__)
        parser = Parser(f"stream-clf {name}", COMMANDS[name], getattr(command, "EXAMPLES", None))
        command.add_arguments(parser)
        return int(command.run(parser.parse(words[1:])))
    if name == "--version":
        from importlib.metadata import version

        print(f"stream-clf {version('stream-clf')}")
    elif name in ("", "-h", "--help", "help"):
        print(_overview(), file=sys.stdout if name else sys.stderr)
    else:
        cure = suggestion(name, COMMANDS) or f"; choose from {', '.join(COMMANDS)}"
        raise UsageError(f"there is no command {name!r}{cure}")
    return 0 if name else WRONG_USAGE


def _overview() -> str:
    commands = "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: stream-clf COMMAND [options]\n\n"
        "Predicts raw events, learns when their labels come, and shows how well it does.\n\n"
        f"commands:\n{commands}\n\n"
        "`stream-clf COMMAND --help` lists its options; `stream-clf --version` gives the version."
    )


def _worded(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)
