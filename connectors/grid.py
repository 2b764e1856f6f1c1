"""Expands a model spec with several values, such as `logistic:l2=0/0.01`, into one for each.

Its marks, `/`, `..` and `@`, mean nothing to a shell.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from stream_clf.errors import UsageError
from stream_clf.features.roles import ROLE_NAMES

from .options import Named, unnamed

MAX_SETTINGS = 4096

_NUMBER = r"[-+]?(?:\d*\.)?\d+(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\.\.({_NUMBER})@(\d{{1,9}})")


def expanded(models: Iterable[Any]) -> Iterator[Any]:
    """The models that were given, with each grid's settings in its place."""
    for given in models:
        spec = unnamed(given)
        specs = _settings_of(spec) if isinstance(spec, str) else [spec]
        if len(specs) == 1:
            yield given
        elif isinstance(given, Named):
            yield from (Named(f"{given.name} {each}", each) for each in specs)
        else:
            yield from specs


def _settings_of(spec: str) -> list[str]:
    learners, _, settings = spec.partition(":")
    axes = [learners.split("/"), *map(_choices, filter(str.strip, settings.split(",")))]
    _check_size(math.prod(map(len, axes)), spec)
    return [
        ":".join(filter(None, [learner.strip(), ",".join(chosen)]))
        for learner, *chosen in itertools.product(*axes)
    ]


def _choices(setting: str) -> list[str]:
    key, has_value, text = (part.strip() for part in setting.partition("="))
    # The names of fields and classes may hold any of the marks.
    if not has_value or key.lower() in ROLE_NAMES or ":" in text:
        return [setting.strip()]
    values = [value for part in text.split("/") for value in _values(part.strip())]
    return [f"{key}={value}" for value in values]


def _values(text: str) -> list[str]:
    if ".." not in text:
        return [text]
    found = _RANGE.fullmatch(text)
    if not found or int(found[3]) < 2:
        raise UsageError(f"{text!r} is no range; write FIRST..LAST@COUNT, such as 0.001..1@4")
    first, last, count = float(found[1]), float(found[2]), int(found[3])
    _check_size(count, text)
    steps = [step / (count - 1) for step in range(1, count - 1)]
    if first > 0 and last > 0:
        between = [first ** (1 - step) * last**step for step in steps]
    else:
        between = [first + (last - first) * step for step in steps]
    are_whole = found[1].isdigit() and found[2].isdigit() and math.isfinite(first + last)
    for form in [".0f"] * are_whole + [".3g", ".6g"]:
        values = [found[1], *(format(value, form) for value in between), found[2]]
        if len(set(map(float, values))) == count:
            return values
    raise UsageError(f"the range {text} does not hold {count} different values")


def _check_size(count: int, text: str) -> None:
    if count > MAX_SETTINGS:
        raise UsageError(f"{text} gives {count:,} settings; a grid has at most {MAX_SETTINGS:,}")
