"""Declares an option once, for the command line and as a Python keyword."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from stream_clf.errors import UsageError, suggestion


class Option(NamedTuple):
    group: str
    metavar: str | None
    """None for a switch."""
    help: str
    convert: Callable[[Any], Any] | None
    may_change: bool


def option(
    group: str,
    metavar: str | None,
    help: str,
    default: object = None,
    *,
    convert: Callable[[Any], Any] | None = None,
    may_change: bool = False,
) -> Any:
    """A field of an `Options` class. With a default of `()` it takes several values.

    `convert` takes the command line's text or a Python value, and raises ValueError on a bad one.
    An option that `may_change` can differ between a run and the one that resumes it.
    """
    described = Option(group, metavar, help, convert, may_change)
    return dataclasses.field(default=default, metadata={"option": described})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Base of a command's options. Subclasses check how they combine in `__post_init__`."""

    def __post_init__(self) -> None:
        pass

    @classmethod
    def declared(cls) -> Iterator[tuple[str, Any, Option]]:
        """Each option's name, default and description."""
        return ((f.name, f.default, f.metadata["option"]) for f in dataclasses.fields(cls))

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From Python keywords or parsed arguments. None stands for the default."""
        known = {name: (default, option) for name, default, option in cls.declared()}
        values = {}
        for name, value in given.items():
            if name not in known:
                raise UsageError(f"there is no option {name!r}{suggestion(name, known)}")
            if value is not None:
                values[name] = _converted(name, value, *known[name])
        return cls(**values)

    def identity(self) -> dict[str, Any]:
        """The options that a resumed run must repeat, as plain data by flag."""
        return {
            flag(name): _plain(getattr(self, name))
            for name, _, option in self.declared()
            if not option.may_change
        }

    def arguments(self) -> list[str]:
        """The command-line arguments that give these options."""
        words = []
        for name, default, option in self.declared():
            if (value := getattr(self, name)) != default:
                for each in value if default == () else [value]:
                    words += [flag(name), str(each)][: 1 + bool(option.metavar)]
        return words


def first_difference(then: Mapping[str, Any], now: Mapping[str, Any]) -> tuple[str, str] | None:
    """How an option stood in each of two identities, such as "--delay 5" and "no --delay"."""
    for name in {**now, **then}:
        if then.get(name) != now.get(name):
            return _worded(name, then.get(name)), _worded(name, now.get(name))
    return None


def _worded(name: str, value: Any) -> str:
    if value is None or value is False or value == []:
        return f"no {name}"
    values = value if isinstance(value, list) else [value]
    return name if value is True else " ".join(f"{name} {each}" for each in values)


def _converted(name: str, value: Any, default: Any, option: Option) -> Any:
    convert = option.convert or (lambda each: each)
    try:
        if default != ():
            return convert(value)
        return tuple(map(convert, value if isinstance(value, list | tuple | set) else [value]))
    except (ValueError, TypeError) as error:
        shown = f"a {type(value).__name__}" if "\n" in repr(value) else repr(value)
        reason = error if isinstance(error, UsageError) else f"{shown} is no {option.metavar}"
        raise UsageError(f"{flag(name)}: {reason}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Path):
        return os.path.normpath(value)
    return value if value is None or isinstance(value, bool) else str(value)
