"""Models that a caller gives learn in place, also when copies of them did the work elsewhere."""

from collections.abc import Mapping
from typing import Any


def taken_on(given: Mapping[str, Any], returned: Mapping[str, Any]) -> dict[str, Any]:
    """Make a caller's models what their copies have become."""
    return {name: _taken_on(given[name], copy) for name, copy in returned.items()}


def _taken_on(own: Any, copy: Any) -> Any:
    if own is copy or type(own) is not type(copy):  # A multi-label stream has models of its own.
        return copy
    if hasattr(own, "__setstate__"):
        own.__setstate__(copy.__getstate__())
    else:
        vars(own).update(vars(copy))
    return own
