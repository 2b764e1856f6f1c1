"""Reads tables of numbers and strings straight from their buffers, through Arrow's C stream."""

import ctypes
import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..compiled import Bytes, FloatMatrix, IntMatrix, Ints, State, compiled, kernel, scratch
from ..compiled.foreign import array_at, call, int_at, start_of
from ..errors import InputError
from ..limits import MAX_NAME_BYTES, MAX_RECORD_BYTES, TOO_LONG, TOO_WIDE
from . import arrow_columns as arrow
from . import spares
from .arrow_columns import bit_at, buffer_of, copy_numbers, text_at, validity_of, whole_at
from .events import Columns, Events, columns_named
from .roles import BY_VALUE, CATEGORICAL, DROP, Roles
from .texts import LONGEST_DECIMAL, write_decimal
from .writer import EventWriter

_DONE, _OVERFLOWED, _BROKEN, _TOO_LONG, _TOO_WIDE = range(5)
_PROBLEMS = {_TOO_LONG: TOO_LONG, _TOO_WIDE: TOO_WIDE}
_ROWS_PER_TILE = 32
# A text may yield many features.
_MOST_ROWS_OF_TEXT = 2048
_PLAIN = 0  # in place of the kind of a dictionary's indices or of its texts
_HAS_METADATA = ord("?")

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Layout(State):
    numbers: IntMatrix  # position, kind
    texts: IntMatrix  # position, kind of whole number, kind of text, role
    text_fields: Columns

    def __init__(self, numbers: dict[str, Any], texts: dict[str, Any]) -> None:
        self.names = tuple(numbers)
        # In the order of their keys, an event's categories need no sorting.
        by_key = sorted(zip(columns_named(tuple(texts)).keys.tolist(), texts, strict=True))
        super().__init__(
            numbers=np.array(list(numbers.values()), np.int64).reshape(-1, 2),
            texts=np.array([texts[name] for _, name in by_key], np.int64).reshape(-1, 4),
            text_fields=columns_named(tuple(name for _, name in by_key)),
        )


class _Reader(State):
    stream: int
    schema: Ints = scratch(arrow.SCHEMA_WORDS)
    description: Bytes
    batch: Ints = scratch(arrow.ARRAY_WORDS)
    next_in_batch: int
    filled: int
    writer: EventWriter
    digits: Bytes = scratch(LONGEST_DECIMAL)

    def __init__(self) -> None:
        super().__init__(writer=EventWriter(), description=np.empty(1024, np.uint8))

    @compiled
    def note(self, text: int, size: int) -> int:
        """Append a C string, with its zero, to as much of the description as fits."""
        byte = 1
        while byte:
            byte = array_at(text, 1, np.uint8(0))[0] if text else 0
            self.description[min(size, len(self.description) - 1)] = byte
            text, size = text + 1, size + 1
        return size

    @compiled
    def write_texts(self, layout: _Layout, children: int, row: int) -> int:
        """Return how many bytes they have."""
        names, size = layout.text_fields.names, 0
        for i in range(len(layout.texts)):
            column = int_at(children + 8 * layout.texts[i, 0])
            whole_kind, text_kind, role = layout.texts[i, 1], layout.texts[i, 2], layout.texts[i, 3]
            at = row + int_at(column + arrow.OFFSET)
            if validity_of(column) and not bit_at(validity_of(column), at):
                continue
            if whole_kind:
                at = whole_at(buffer_of(column, 1), whole_kind, at)
            if whole_kind and text_kind:
                column = int_at(column + arrow.DICTIONARY)
                at += int_at(column + arrow.OFFSET)
                if validity_of(column) and not bit_at(validity_of(column), at):
                    continue
            if text_kind:
                start, length = text_at(column, text_kind, at)
                text = array_at(start, length, np.uint8(0))
            else:
                text = self.digits[: write_decimal(at, self.digits, 0)]
            size += len(text)
            if size > MAX_RECORD_BYTES:
                break
            name, key = (
                names.data[names.offsets[i] : names.offsets[i + 1]],
                layout.text_fields.keys[i],
            )
            self.writer.add_number(name, key, self.writer.add_text(name, key, role, text))
        return size


def chunks_in(table: Any, count: int, roles: Roles, cells: int) -> Iterator[Events] | None:
    """Read `count` rows in chunks of about `cells`. None if some column is of another type."""
    reader, capsule = spares.take(_Reader), table.__arrow_c_stream__()
    reader.stream = _pointer_in(capsule, b"arrow_array_stream")
    while (size := _describe(reader)) > len(reader.description):
        reader.description = np.empty(size, np.uint8)
    layout = _layout_of(reader.description[:size].tobytes(), roles) if size else None
    return None if layout is None else _chunks(reader, capsule, layout, count, cells)


def _chunks(
    reader: _Reader, capsule: Any, layout: _Layout, count: int, cells: int
) -> Iterator[Events]:
    """The stream lasts as long as its capsule."""
    writer, width, has_texts = reader.writer, len(layout.numbers), len(layout.texts)
    step = max(cells // max(width, 1), 2 * _ROWS_PER_TILE)
    if has_texts and cells < sys.maxsize:
        step = min(step, _MOST_ROWS_OF_TEXT)
    try:
        for first in range(0, count, step):
            matrix, reader.filled = np.empty((min(step, count - first), width)), 0
            if has_texts:
                writer.start(len(matrix))
            while (outcome := _fill(reader, layout, matrix)) == _OVERFLOWED:
                writer.grow()
            if outcome == _BROKEN:
                raise InputError("the table could not be read as an Arrow stream")
            if outcome != _DONE:
                raise InputError(f"event {first + reader.filled} is refused: {_PROBLEMS[outcome]}")
            if has_texts:
                events = writer.events()
                events.columns, events.matrix = columns_named(layout.names), matrix
            yield events if has_texts else Events.dense(layout.names, matrix)
    finally:
        if release := int(reader.batch[arrow.RELEASE_ARRAY // 8]):
            call(release, start_of(reader.batch), 0)
    spares.put_back(reader)


@functools.lru_cache(maxsize=16)
def _layout_of(description: bytes, roles: Roles) -> _Layout | None:
    parts = description.split(b"\0")[:-1]
    names = [name.decode(errors="replace") for name in parts[::3]]
    if len(set(names)) < len(names) or max(map(len, parts)) > MAX_NAME_BYTES:
        return None
    numbers, texts = {}, {}
    for position, name in enumerate(names):
        own, inner = (part.decode() for part in parts[3 * position + 1 : 3 * position + 3])
        role, whole = roles.of(name), arrow.WHOLE_KINDS.get(own)
        if role == DROP or own == "n":
            continue
        if own in arrow.NUMBER_KINDS and not inner and role == BY_VALUE:
            numbers[name] = position, arrow.NUMBER_KINDS[own]
        elif own in arrow.TEXT_KINDS and not inner:
            texts[name] = position, _PLAIN, arrow.TEXT_KINDS[own], role
        elif whole and inner in arrow.TEXT_KINDS:
            texts[name] = position, whole, arrow.TEXT_KINDS[inner], role
        elif whole and own != "L" and not inner and role == CATEGORICAL:
            texts[name] = position, whole, _PLAIN, role
        else:
            return None
    return _Layout(numbers, texts)


@kernel
def _describe(reader: _Reader) -> int:
    """Note each field's name, format and dictionary's format. Return the size that this takes."""
    schema, size = start_of(reader.schema), 0
    if np.int32(call(int_at(reader.stream + arrow.GET_SCHEMA), reader.stream, schema)):
        return 0
    for i in range(int_at(schema + arrow.FIELD_COUNT)):
        field = int_at(int_at(schema + arrow.FIELDS) + 8 * i)
        size = reader.note(int_at(field + arrow.NAME), size)
        size = reader.note(int_at(field + arrow.FORMAT), size)
        dictionary = int_at(field + arrow.FIELD_DICTIONARY)
        if not dictionary and int_at(field + arrow.METADATA):
            # It may be an extension type, whose values mean something else.
            reader.description[min(size, len(reader.description) - 1)] = _HAS_METADATA
            size += 1
        size = reader.note(int_at(dictionary + arrow.FORMAT) if dictionary else 0, size)
    call(int_at(schema + arrow.RELEASE_SCHEMA), schema, 0)
    return size


@kernel
def _fill(reader: _Reader, layout: _Layout, matrix: FloatMatrix) -> int:
    """Read on until the matrix is full, and the writer has as many events."""
    batch, writer = start_of(reader.batch), reader.writer
    while reader.filled < len(matrix):
        if not int_at(batch + arrow.RELEASE_ARRAY):
            failure = np.int32(call(int_at(reader.stream + arrow.GET_NEXT), reader.stream, batch))
            if failure or not int_at(batch + arrow.RELEASE_ARRAY):
                return _BROKEN
            reader.next_in_batch = 0
        left = int_at(batch + arrow.LENGTH) - reader.next_in_batch
        tile = matrix[reader.filled : reader.filled + min(left, _ROWS_PER_TILE)]
        children = int_at(batch + arrow.CHILDREN)
        first = int_at(batch + arrow.OFFSET) + reader.next_in_batch
        for i in range(len(layout.numbers)):
            column = int_at(children + 8 * layout.numbers[i, 0])
            at = first + int_at(column + arrow.OFFSET)
            copy_numbers(column, layout.numbers[i, 1], at, tile, i)
        for row in range(first, first + len(tile)):
            if len(layout.texts):
                if reader.write_texts(layout, children, row) > MAX_RECORD_BYTES:
                    return _TOO_LONG
                if not writer.is_whole():
                    return _TOO_WIDE if writer.give_up() else _OVERFLOWED
                writer.keep_event()
            reader.filled, reader.next_in_batch = reader.filled + 1, reader.next_in_batch + 1
        if len(tile) == left:
            call(int_at(batch + arrow.RELEASE_ARRAY), batch, 0)
    return _DONE
