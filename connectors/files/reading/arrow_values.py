"""Arrow's columns as text and as JSON."""

from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from stream_clf.compiled import Bytes, Ints, kernel
from stream_clf.features.binary import as_texts
from stream_clf.features.mappings import as_json
from stream_clf.features.tables import Arrow, time_strings
from stream_clf.features.texts import LONGEST_DECIMAL, Texts, write_decimal

from .table import json_objects

_TEXT_KINDS = ("string", "binary", "large_s", "large_b", "date", "time", "decimal", "null")


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_())


def is_scalar(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return is_number(kind) or str(kind).startswith(_TEXT_KINDS)


def strings_of(column: Any) -> Any:
    """A column of scalars as one of strings, which may be a dictionary's and need not be UTF-8."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return column if kind in (pa.string(), pa.large_string()) else _large_strings(column)


def _large_strings(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if "binary" in str(column.type):
        texts = as_texts(_texts_in(column.cast(pa.large_binary())))
        buffers = map(pa.py_buffer, (texts.offsets, texts.data))
        return pa.LargeStringArray.from_buffers(len(texts), *buffers)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    elif pa.types.is_timestamp(column.type):
        column = time_strings(column)
    return column.cast(pa.large_string())


def texts_of(column: Any) -> Texts:
    """Each value as text, or as JSON if it is nested. A null is empty."""
    if column.type == pa.int64() and not column.null_count:
        # The usual label and id, which are not worth importing Arrow's casts for.
        return _decimals(
            np.frombuffer(column.buffers()[1], np.int64, len(column), 8 * column.offset)
        )
    if not is_scalar(column.type):
        written = (b"" if v is None else _json_of(v) for v in _python_values(column))
        return Texts.of(text.strip(b'"') for text in written)
    return _texts_in(_large_strings(column))


def _texts_in(column: Any) -> Texts:
    """Of large strings or large binaries."""
    validity, offsets, data = column.buffers()
    texts = Texts(
        offsets=np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset),
        data=np.frombuffer(data or b"", np.uint8),
    )
    if not column.null_count:
        return texts
    bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    starts, is_valid = texts.offsets[:-1], bits[column.offset :][: len(column)]
    return Texts.gather(texts.data, starts, np.where(is_valid, texts.offsets[1:], starts))


def json_rows(table: Any) -> list[bytes]:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    scalars = {name: texts_of(column) for name, column in columns.items() if is_scalar(column.type)}
    nested = [
        [orjson.dumps(name) + b":" + _json_of(value) for value in _python_values(column)]
        for name, column in columns.items()
        if name not in scalars
    ]
    return json_objects(scalars, nested)


def json_records(table: Any) -> Texts:
    """Objects that read as those of `json_rows` do, and where polars can write them, far sooner."""
    return Arrow(pa, table).json_lines(table) or Texts.of(json_rows(table))


def _python_values(column: Any) -> list[Any]:
    return list(column.to_pylist(maps_as_pydicts="lossy"))


def _json_of(value: Any) -> bytes:
    return as_json({"": value})[len(b'{"":') : -1]


def _decimals(numbers: Ints) -> Texts:
    offsets = np.empty(len(numbers) + 1, np.int64)
    data = np.empty(LONGEST_DECIMAL * len(numbers), np.uint8)
    return Texts(offsets=offsets, data=data[: _write_decimals(numbers, offsets, data)].copy())


@kernel
def _write_decimals(numbers: Ints, offsets: Ints, data: Bytes) -> int:
    end = offsets[0] = 0
    for i in range(len(numbers)):
        end = offsets[i + 1] = write_decimal(numbers[i], data, end)
    return end
