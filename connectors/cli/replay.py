"""`stream-clf replay`."""

from typing import TYPE_CHECKING, Any

from ..options import ReplayOptions
from .parser import Parser
from .progress import ProgressBar
from .results import has_records_on_stdout, show, showing_if_stopped

if TYPE_CHECKING:
    from ..result import Result

EXAMPLES = """\
examples:
  stream-clf replay events.csv --label churned --model logistic --model lda
  stream-clf replay payments.jsonl.gz --id id --time time --window 1d \\
      --labels chargebacks.csv --label-timeout 7d --unlabelled ok

exit status: 0 done, 1 failed, 2 wrong usage, 3 done but records were rejected"""


def add_arguments(parser: Parser) -> None:
    parser.add_files()
    parser.add_json_switch()
    parser.add_options(ReplayOptions)


def run(arguments: dict[str, Any]) -> int:
    files, as_json = arguments.pop("files"), arguments.pop("json")
    options = ReplayOptions.of(arguments)
    to_stderr = has_records_on_stdout(options, as_json)
    with showing_if_stopped(as_json, to_stderr):
        return show(replayed(files, options), as_json, to_stderr)


def replayed(files: list[str], options: ReplayOptions) -> "Result":
    from ..replay import run_replay

    with ProgressBar() as progress:
        return run_replay(files, options, progress)
