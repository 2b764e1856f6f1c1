"""`stream-clf publish`."""

from typing import Any

from ..kafka.options import PublishOptions
from . import terminal
from .parser import Parser
from .progress import ProgressBar
from .results import SOME_REJECTED, print_json

EXAMPLES = """\
examples:
  stream-clf publish events.csv --topic events --brokers localhost:9092
  stream-clf publish payments.jsonl.gz --topic payments --key id --partitions 4 --rate 1000 \\
      --brokers localhost:9092

exit status: 0 done, 1 failed, 2 wrong usage, 3 done but records were rejected"""


def add_arguments(parser: Parser) -> None:
    parser.add_files()
    parser.add_json_switch()
    parser.add_options(PublishOptions)


def run(arguments: dict[str, Any]) -> int:
    files, as_json = arguments.pop("files"), arguments.pop("json")
    options = PublishOptions.of(arguments)

    from ..kafka.publish import run_publisher

    with ProgressBar() as progress:
        summary = run_publisher(files, options, progress)
    if as_json:
        print_json(summary)
    else:
        print(f"published {summary['published']:,} records to {options.topic}")
    for note in summary["notes"]:
        terminal.say(note)
    return SOME_REJECTED if summary["rejected"] else 0
