"""`stream-clf predict`."""

import dataclasses
from typing import Any

from ..options import ReplayOptions
from .parser import Parser
from .replay import replayed
from .results import has_records_on_stdout, show, tell_findings

EXAMPLES = """\
Predictions go to standard output as CSV, unless --predictions or --json is given.
Then any labels in the files are used to score the model."""

_OPTIONS = (
    *("format", "label", "id", "time", "weight", "date_order"),
    *("window", "positive", "threshold", "alert_rate", "explain"),
    *("predictions", "metrics", "rejects", "report"),
)


class PredictOptions(ReplayOptions):
    learns = False

    def command(self, paths: list[str]) -> list[str]:
        others = dataclasses.replace(self, load=None).arguments()
        return ["stream-clf", "predict", str(self.load), *paths, *others]


def add_arguments(parser: Parser) -> None:
    parser.add_argument("load", metavar="MODEL", help="a file that --save or a model's save wrote")
    parser.add_files()
    parser.add_json_switch()
    parser.add_options(PredictOptions, only=(*_OPTIONS, "allow_pickle"))


def run(arguments: dict[str, Any]) -> int:
    files, as_json = arguments.pop("files"), arguments.pop("json")
    if arguments["predictions"] is None and not as_json:
        arguments["predictions"] = "-"
    options = PredictOptions.of(arguments)
    is_stdout_taken = has_records_on_stdout(options, as_json)
    result = replayed(files, options)
    return tell_findings(result) if is_stdout_taken else show(result, as_json)
