"""`stream-clf demo`: what late labels do to a fraud model's figures."""

import contextlib
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_clf.errors import UsageError
from stream_clf.replay_data import FOLDER, samples  # type: ignore[import-not-found]

from ..options import ReplayOptions
from . import replay, terminal
from .parser import Parser

if TYPE_CHECKING:
    from ..result import Result

_SHARED = "--id id --time time --window 3d --threshold 0.25"
_INSTANT = ["payments_labelled.csv.gz", _SHARED]
_HONEST = [
    "payments.csv.gz",
    _SHARED,
    "--labels payment_labels.csv.gz --label-timeout 5d --unlabelled ok",
    "--report report.html",
]


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        default="stream-clf-demo",
        metavar="FOLDER",
        help="where to put the sample logs and the report (default: stream-clf-demo)",
    )


def run(arguments: dict[str, Any]) -> int:
    folder = Path(arguments["folder"])
    _copy_samples(folder)
    _tell(
        "Here are 45 days of synthetic card payments, as raw as a log has them, with a little "
        f"fraud. The files are in {folder}/, where you can repeat each command."
    )
    with contextlib.chdir(folder):
        _tell("1. The usual test learns each label right after predicting its payment.")
        instant = _shown(_INSTANT)
        _tell(
            "2. In life, fraud is reported days later in another log, and most honest payments are "
            "never mentioned. This run waits for each label as a live model would."
        )
        honest = _shown(_HONEST)
    _tell(_moral(instant["models"][0], honest["models"][0]))
    terminal.write(f"The report of the second run: {terminal.printable(folder / 'report.html')}")
    terminal.write("Your own log:  stream-clf replay FILE --label FIELD")
    return 0


def _copy_samples(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for sample in (*samples(), FOLDER / "README.md"):
        copy = folder / sample.name
        if copy.exists() and copy.read_bytes() != sample.read_bytes():
            raise UsageError(f"{copy} is not the demo's; name another folder: stream-clf demo NAME")
    for sample in (*samples(), FOLDER / "README.md"):
        (folder / sample.name).write_bytes(sample.read_bytes())


def _shown(lines: list[str]) -> "Result":
    from .summary import scores_text

    terminal.write("$ stream-clf replay " + " \\\n    ".join(lines) + "\n")
    parser = Parser("stream-clf replay", "replay")
    replay.add_arguments(parser)
    arguments = parser.parse(" ".join(lines).split())
    files, _ = arguments.pop("files"), arguments.pop("json")
    result = replay.replayed(files, ReplayOptions.of(arguments))
    terminal.write(scores_text(result, result.history(), terminal.width()) + "\n")
    return result


def _moral(instant: dict[str, Any], honest: dict[str, Any]) -> str:
    return (
        f"With instant labels, average precision is {instant['average_precision']:.2f}, and alerts "
        f"catch {instant['recall']:.0%} of the fraud. With the real delays it is "
        f"{honest['average_precision']:.2f}, and they catch {honest['recall']:.0%}. Instant labels "
        "let a model learn a burst of fraud from its first payments; in life, the burst is over "
        "before anyone reports it."
    )


def _tell(paragraph: str) -> None:
    terminal.write(textwrap.fill(terminal.printable(paragraph), min(terminal.width(), 100)) + "\n")
