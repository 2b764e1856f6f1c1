"""Reads labels, ids and weights from the text that files and topics hold."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal

import numpy as np
import orjson
from numpy.typing import NDArray

from ..batch import NONE, Labels, sort_key
from ..compiled import Floats, Ints, kernel
from .distinct import distinct
from .texts import Texts
from .values import MISSING_SPELLINGS, end_without_zero_fraction, read_number, trimmed

_NUMBER = re.compile(r"[+-]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})(e[+-]?\d\d?)?", re.ASCII)
_SWITCHES: dict[Hashable, int] = {None: NONE}
_SWITCHES |= dict.fromkeys((1, "yes", "y", "t"), 1) | dict.fromkeys((0, -1, "no", "n", "f"), 0)
_NO_SWITCH = 2


def canonical(text: str) -> Hashable:
    """The class that this text names, or None. `1`, `+1` and `1.0` are all the int 1.

    A JSON list, or an object of switches, gives the sorted tuple of the labels that are on.
    """
    text = unicodedata.normalize("NFC", text.strip())
    lower = text.lower()
    if not text or lower in MISSING_SPELLINGS:
        return None
    if lower in ("true", "false"):
        return lower == "true"
    if _NUMBER.fullmatch(lower):
        number = Decimal(text)
        return int(number) if number == int(number) else float(number)
    if text[0] in "[{":
        with contextlib.suppress(orjson.JSONDecodeError):
            several = orjson.loads(text)
            if isinstance(several, dict):
                several = [name for name, value in several.items() if _switch(str(value)) == 1]
            return _label_set(str(name) for name in several if name is not None)
    return text


def _label_set(names: Iterable[str]) -> tuple[Hashable, ...]:
    return tuple(sorted(set(map(canonical, names)) - {None}, key=sort_key))


def _switch(text: str) -> int:
    return _SWITCHES.get(canonical(text.lower()), _NO_SWITCH)


def read_labels(texts: Texts) -> Labels:
    codes, spellings = distinct(texts)
    # Bytes that are no UTF-8 are escaped, so that two such labels stay apart.
    labels = Labels.of(canonical(text.decode(errors="backslashreplace")) for text in spellings)
    return Labels(labels.codes[codes], labels.values)


def read_label_sets(fields: Mapping[str, Texts]) -> tuple[Labels, dict[str, NDArray[np.bool_]]]:
    """The set of fields that are on in each event; and by field, where it is neither on nor off."""
    columns = []
    for texts in fields.values():
        codes, spellings = distinct(texts)
        switches = [_switch(text.decode(errors="replace")) for text in spellings]
        columns.append(np.array(switches, np.int8)[codes])
    table = np.column_stack(columns)
    offsets = np.arange(len(table) + 1) * len(fields)
    codes, patterns = distinct(Texts(offsets=offsets, data=table.reshape(-1).view(np.uint8)))
    labels = Labels.of(
        _label_set(name for name, on in zip(fields, pattern, strict=True) if on == 1)
        if pattern.strip(b"\xff")
        else None
        for pattern in patterns
    )
    unclear = {name: column == _NO_SWITCH for name, column in zip(fields, columns, strict=True)}
    return Labels(labels.codes[codes], labels.values), unclear


def canonical_ids(texts: Texts) -> Texts:
    """Ids as text, in which 7 and 7.0 are one and a missing id is empty."""
    starts, ends = np.empty((2, len(texts)), np.int64)
    return Texts.gather(texts.data, starts, ends) if _find_ids(texts, starts, ends) else texts


@kernel
def _find_ids(texts: Texts, starts: Ints, ends: Ints) -> int:
    """Return how many bytes are to be cut."""
    cut = 0
    for i in range(len(starts)):
        start, end = trimmed(texts.data, texts.offsets[i], texts.offsets[i + 1])
        is_number, value = read_number(texts.data, start, end)
        if is_number:
            end = end_without_zero_fraction(texts.data, start, end) if value == value else start
        starts[i], ends[i] = start, end
        cut += texts.offsets[i + 1] - texts.offsets[i] - (end - start)
    return cut


def read_weights(texts: Texts) -> Floats:
    """1 where a weight is missing, and NaN where it is no finite number of at least 0."""
    weights = np.empty(len(texts))
    _read_weights(texts, weights)
    return weights


@kernel
def _read_weights(texts: Texts, weights: Floats) -> None:
    for i in range(len(weights)):
        start, end = trimmed(texts.data, texts.offsets[i], texts.offsets[i + 1])
        is_number, value = read_number(texts.data, start, end)
        if is_number and value != value:
            value = 1.0
        weights[i] = value if 0 <= value < math.inf else math.nan
