"""Packs what travels between a command and its workers, so that Dask need not look inside."""

import pickle
from collections.abc import Mapping
from typing import Any

from stream_clf.errors import UsageError


def packed(contents: Any) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(contents))
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(f"a model cannot be sent to the workers: {error}") from None


def unpacked(parcel: bytes) -> Any:
    return pickle.loads(parcel)


def taken_on(given: Mapping[str, Any], returned: Mapping[str, Any]) -> dict[str, Any]:
    """Make a caller's models what their copies have become, since models learn in place."""
    return {name: _taken_on(given[name], copy) for name, copy in returned.items()}


def _taken_on(own: Any, copy: Any) -> Any:
    if own is copy or type(own) is not type(copy):  # A multi-label stream has models of its own.
        return copy
    if hasattr(own, "__setstate__"):
        own.__setstate__(copy.__getstate__())
    else:
        vars(own).update(vars(copy))
    return own
