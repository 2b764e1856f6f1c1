"""Readers that wait to be used again, since making one takes longer than reading a small batch."""

import functools
from collections.abc import Hashable
from typing import Any, TypeVar

R = TypeVar("R")

_MOST_NAME_BYTES = 2**21


def take(kind: type[R], *settings: Hashable) -> R:
    try:
        reader: R = _waiting(kind, *settings).pop()  # type: ignore[arg-type]
    except IndexError:
        reader = kind(*settings)
    return reader


def put_back(reader: Any, *settings: Hashable) -> None:
    """Never after an error, which may have left its buffers half grown."""
    if len(reader.writer.names) <= _MOST_NAME_BYTES:
        _waiting(reader.__class__, *settings).append(reader)


@functools.lru_cache(maxsize=16)
def _waiting(*kind_and_settings: Any) -> list[Any]:
    return []
