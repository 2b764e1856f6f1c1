"""Errors that users can mend. Each message is one line that names the cause and the cure."""

from collections.abc import Iterable


class StreamClfError(Exception):
    """The work cannot go on."""


class UsageError(StreamClfError, ValueError):
    """An option or parameter is wrong."""


class InputError(StreamClfError, ValueError):
    """An event, an input file or a saved file cannot be used."""


def suggestion(mistyped: str, names: Iterable[str]) -> str:
    """Return "; did you mean 'x'?" for the nearest of `names`, or "" if none is near."""
    import difflib

    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(mistyped.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
