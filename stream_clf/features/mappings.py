"""Python mappings as events. Any but plain dicts travel as JSON, as in a log."""

import decimal
import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import orjson

from ..compiled import Ints, State, kernel
from ..compiled.foreign import Py_IncRef, PyList_GetItem
from ..errors import InputError
from ..limits import MAX_NESTING
from . import spares
from .binary import as_text
from .dict_reader import DictReader
from .events import Events
from .json_reader import PROBLEMS, JsonReader
from .roles import Roles
from .texts import Texts
from .vocabulary import Vocabulary

_EVENTS_PER_TURN = 1024  # then other threads get the GIL
_MISSING_TYPES = ("NAType", "NaTType")
_FLOAT_TYPES, _FINITE_TYPES = (float, np.floating), (str, int)


class _DictsReader(State):
    """Reads many dicts as events, all of whose features are entries."""

    reader: DictReader
    no_features: Vocabulary
    end: int
    is_unusual: bool

    def __init__(self, roles: Roles) -> None:
        super().__init__(reader=DictReader(roles, 0), no_features=Vocabulary())
        self.writer = self.reader.writer
        self.no_features.rebuild_table()

    def read(self, mappings: Sequence[Any]) -> Events | None:
        """None if any of them holds something unusual."""
        listed, writer, read_on = list(mappings), self.writer, _read_dicts.as_builtin(self)
        writer.start(len(listed))
        self.is_unusual = writer.overflowed = False
        while writer.event_count < len(listed):
            self.end = min(writer.event_count + _EVENTS_PER_TURN, len(listed))
            read_on(listed)
            if self.is_unusual:
                return None
            if writer.overflowed:
                writer.grow()
        return writer.events()


@kernel
def _read_dicts(dicts: _DictsReader, given: Ints) -> int:
    reader, writer = dicts.reader, dicts.reader.writer
    while writer.event_count < dicts.end:
        mapping = PyList_GetItem(given[0], writer.event_count)
        dicts.is_unusual = not reader.read(mapping, dicts.no_features)
        if dicts.is_unusual or writer.overflowed:
            writer.discard_event()
            break
        writer.keep_event()
    Py_IncRef(reader.none)
    return reader.none


def events_of(mappings: Iterable[Mapping[Any, Any]], roles: Roles, first: int = 0) -> Events:
    """Read mappings that all have to be usable. A refusal numbers them from `first`."""
    if isinstance(mappings, list | tuple):
        reader = spares.take(_DictsReader, roles)
        events = reader.read(mappings)
        spares.put_back(reader, roles)
        if events is not None:
            return events
    return events_of_json(Texts.of(map(as_json, mappings)), roles, first)


def events_of_json(lines: Texts, roles: Roles, first: int) -> Events:
    reader = spares.take(JsonReader, roles)
    records = reader.read(lines.data, lines.offsets[:-1], lines.offsets[1:])
    if len(lines.data) < 2**16:
        spares.put_back(reader, roles)
    if records.problems.any():
        row = int(np.flatnonzero(records.problems)[0])
        raise refusal(records.problems[row], f"event {first + row}")
    return records.events


def refusal(problem: int, which: str = "the event") -> InputError:
    return InputError(f"{which} is refused: {PROBLEMS[problem].replace('JSON object', 'mapping')}")


def as_json(mapping: Mapping[Any, Any]) -> bytes:
    try:
        text = orjson.dumps(mapping, _plain)
        # orjson writes an infinity as null, but it has to be counted.
        if text.find(b"null") < 0 or not _has_infinity(mapping):
            return text
    except TypeError:
        pass
    return orjson.dumps(_simplified(mapping, 0))


def cell_texts(values: list[Any]) -> list[str | None]:
    """Texts that read as these values do. It raises TypeError if any is nested."""
    plain = orjson.loads(as_json({"": values}))[""]
    if any(isinstance(value, list | dict) for value in plain):
        raise TypeError("a nested value has no text")
    return [v if v is None or isinstance(v, str) else orjson.dumps(v).decode() for v in plain]


def _has_infinity(value: Any) -> bool:
    """Where it cannot tell, it says yes."""
    if isinstance(value, _FLOAT_TYPES):
        return math.isinf(value)
    if value is None or isinstance(value, _FINITE_TYPES):
        return False
    if isinstance(value, Mapping | list | tuple):
        return any(map(_has_infinity, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Sized | decimal.Decimal)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.name.endswith("[ns]"):  # which would become plain numbers
            value = value.astype(value.dtype.name.replace("[ns]", "[us]"))
        return float(value) if isinstance(value, np.floating) else value.tolist()
    if isinstance(value, float | decimal.Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, bytes):
        return as_text(value)
    if type(value).__name__ == "Series" and hasattr(value, "to_dict"):
        return value.to_dict()  # a row of a pandas frame
    if type(value).__name__ in _MISSING_TYPES:
        return None
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _simplified(value: Any, depth: int) -> Any:
    """What orjson refuses or loses, put right: other keys, huge integers, broken text, infinity."""
    if depth > MAX_NESTING:
        raise InputError(f"the event is refused: nested more than {MAX_NESTING} deep")
    if type(value) is float:
        return str(value) if math.isinf(value) else value
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_simplified(str(key), 0): _simplified(v, depth + 1) for key, v in value.items()}
    if isinstance(value, list):
        return [_simplified(item, depth + 1) for item in value]
    if isinstance(value, int):
        return value if abs(value) < 2**63 else str(value) if abs(value) < 10**300 else "inf"
    return None if value is None else _simplified(_plain(value), depth)
