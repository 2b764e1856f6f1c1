"""`stream-clf merge`."""

from pathlib import Path
from typing import Any

from stream_clf.errors import UsageError

from ..options import RunOptions, path
from . import terminal
from .parser import Parser

EXAMPLES = """\
examples:
  stream-clf merge north.model south.model --save all.model
  stream-clf merge north.model south.model --base last-week.model --save all.model

Files that hold several models are merged name by name."""


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help="files that --save or a model's save wrote"
    )
    parser.add_argument("--save", required=True, metavar="FILE", help="where to write the result")
    parser.add_argument(
        "--base", metavar="FILE", help="the model that all went on from, so that it counts once"
    )
    parser.add_argument(
        "--drop-waiting",
        action="store_true",
        help="leave out the events that wait for labels; without this, one file may have any",
    )


def run(arguments: dict[str, Any]) -> int:
    from stream_clf import saved

    from ..files.output_file import writing
    from ..files.output_paths import check_outputs
    from ..saved_models import merged_files

    options = RunOptions.of({"save": arguments["save"]})
    assert options.save
    check_outputs(options)
    paths: list[Path] = list(map(path, arguments["models"]))
    if len(paths) < 2:
        raise UsageError("give at least two files to merge")
    base = None if arguments["base"] is None else path(arguments["base"])
    tree, sentences = merged_files(paths, base, arguments["drop_waiting"])
    with writing(options.save):
        saved.write(options.save, tree)
    for sentence in sentences:
        terminal.say(sentence)
    return 0
