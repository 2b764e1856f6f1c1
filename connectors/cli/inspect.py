"""`stream-clf inspect`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_clf.errors import InputError, UsageError

from . import terminal
from .parser import Parser
from .results import print_json

_MOST_LISTED = 30


def add_arguments(parser: Parser) -> None:
    parser.add_argument("path", metavar="MODEL", help="a file that --save or a model's save wrote")
    parser.add_argument(
        "--top", type=int, default=20, metavar="N", help="how many features to list (default: 20)"
    )
    parser.add_json_switch()


def run(arguments: dict[str, Any]) -> int:
    if arguments["top"] < 0:
        raise UsageError("--top takes a whole number from 0 up")
    contents = _contents(Path(arguments["path"]), arguments["top"])
    if arguments["json"]:
        print_json(contents)
    else:
        terminal.write("\n\n".join(filter(None, _paragraphs(contents, terminal.width()))))
    return 0


def _contents(path: Path, top: int) -> dict[str, Any]:
    from stream_clf.evaluation.river_model import restore_model

    from ..files.checkpoint import read_models

    def described(snapshot: Any) -> dict[str, Any]:
        try:
            description: dict[str, Any] = restore_model(snapshot).describe(top)
        except InputError as refusal:
            return {"not_opened": str(refusal).partition(";")[0]}
        return description

    tree = read_models(path)
    fields = tree.get("fields")
    return {
        "models": [{"name": name} | described(each) for name, each in tree["models"].items()],
        "fields": fields and {key: value for key, value in fields.items() if key != "usual"},
        "waiting": tree.get("labels", {}).get("waiting", 0),
    }


def _paragraphs(contents: dict[str, Any], width: int) -> Iterator[str]:
    from .tables import Column, table, wrapped

    for model in contents["models"]:
        strongest = model.pop("strongest_features", None)
        yield wrapped(_lines({"model": model.pop("name")} | model), width)
        if strongest:
            strengths = [f"{strength:.4g}" for strength in strongest.values()]
            columns = [Column("feature", list(strongest)), Column("strength", strengths, True)]
            yield table(columns, width)
    waiting = contents["waiting"] or None
    yield wrapped(_lines({"fields": contents["fields"], "events waiting": waiting}), width)


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    return (f"{k.replace('_', ' ')}: {_brief(v)}" for k, v in facts.items() if v is not None)


def _brief(value: Any, is_nested: bool = False) -> str:
    if isinstance(value, dict):
        pairs = [(key, item) for key, item in value.items() if item not in (None, ())]
        items, count = (f"{key}={_brief(item, True)}" for key, item in pairs), len(pairs)
    elif isinstance(value, list | tuple):
        items, count = (_brief(item, True) for item in value), len(value)
    else:
        is_fraction = isinstance(value, float) and not value.is_integer()
        return f"{value:.4g}" if is_fraction else str(value).removesuffix(".0")
    most = _MOST_LISTED // 5 if is_nested else _MOST_LISTED
    text = ", ".join(itertools.islice(items, most)) + (", ..." if count > most else "")
    return f"({text})" if is_nested and count > 1 else text
