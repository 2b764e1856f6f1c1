"""Turns rows of cells under known columns into events."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from stream_clf.compiled import Bytes, FloatMatrix, IntMatrix, Ints, State, compiled
from stream_clf.compiled.lanes import WIDTH
from stream_clf.features.categories import Categories
from stream_clf.features.distinct import distinct
from stream_clf.features.events import Events
from stream_clf.features.keys import field_keys
from stream_clf.features.mappings import as_json
from stream_clf.features.roles import BY_VALUE, DROP
from stream_clf.features.texts import Texts, append_bytes, captured_texts
from stream_clf.features.writer import EventWriter

# A column leaves the matrix if fewer of its cells are numbers, and for good if more are text.
_LEAST_SHARE_OF_NUMBERS, _MOST_SHARE_OF_TEXTS = 1 / 8, 1 / 16
_ROWS_SAMPLED = 64
_JSON_NUMBER = re.compile(rb"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d\d?)?")


class Table(State):
    """A reader puts numbers straight into the matrix, and `put`s every other cell.

    Which columns the matrix has follows from the block before; a number means the same in an entry.
    """

    writer: EventWriter
    names: Texts
    keys: Ints
    roles: Ints
    slots: Ints
    """Each column's place in the matrix, or -1."""
    number_counts: Ints
    """Roughly, for the columns outside the matrix."""
    text_counts: Ints
    """For those in it."""
    matrix: FloatMatrix
    captures: Ints
    """Each column's place among the captured ones, or -1."""
    captured: Bytes
    captured_size: int
    captured_before_row: int
    captured_spans: IntMatrix
    # Columns by their use.
    in_matrix: Ints
    in_entries: Ints
    """In the order of their keys, which spares a model sorting them."""
    in_capture: Ints
    categories: Categories
    """Of `in_entries`."""

    def __init__(
        self,
        names: Sequence[str],
        roles: Sequence[int],
        capture: Sequence[str],
        has_numbers: Any,
        has_matrix: bool = True,
    ) -> None:
        """`has_numbers` is a guess for each column, on which the first block is read."""
        self.column_names = list(names)
        self.capture = list(filter(set(names).__contains__, capture))
        texts = Texts.of(names)
        keys = field_keys(texts)
        places = {name: place for place, name in enumerate(self.capture)}
        captures = np.array([places.get(name, -1) for name in names], np.int64)
        column_roles = np.where(captures >= 0, DROP, np.array(roles, np.int64))
        order = np.argsort(keys, kind="stable")
        super().__init__(
            writer=EventWriter(),
            names=texts,
            keys=keys,
            roles=column_roles,
            captures=captures,
            categories=Categories(),
            in_capture=np.flatnonzero(captures >= 0),
        )
        self._by_key = order[column_roles[order] != DROP]
        self._suits_matrix = (column_roles == BY_VALUE) & has_matrix
        self._next_in_matrix = self._suits_matrix & np.asarray(has_numbers, bool)

    def start(self, most_rows: int, most_bytes: int) -> None:
        self.writer.start(most_rows)
        self.slots = np.where(self._next_in_matrix, np.cumsum(self._next_in_matrix) - 1, -1)
        self.in_matrix = np.flatnonzero(self._next_in_matrix)
        columns = self._by_key[~self._next_in_matrix[self._by_key]]
        if not np.array_equal(columns, self.in_entries):
            self.categories = Categories.of(self.names.take(columns), self.keys[columns])
            self.in_entries = columns
        self.number_counts, self.text_counts = np.zeros((2, len(self.slots)), np.int64)
        self.matrix = np.empty((most_rows + WIDTH, len(self.in_matrix)))
        self.captured_spans = np.empty((2 * len(self.capture), most_rows), np.int64)
        self.captured_size = self.captured_before_row = 0
        if len(self.captured) < most_bytes:
            self.captured = np.empty(most_bytes + most_bytes // 2, np.uint8)

    def finish(self) -> tuple[Events, dict[str, Texts]]:
        """The rows kept since `start`, and the text of their captured columns."""
        rows = self.writer.event_count
        columns, matrix = self.in_matrix, self.matrix[:rows]
        if rows:
            shares = self.number_counts / rows
            shares[columns] = 1 - np.isnan(matrix[:: rows // _ROWS_SAMPLED + 1]).mean(axis=0)
            most_texts = _MOST_SHARE_OF_TEXTS * max(rows, _ROWS_SAMPLED)
            self._suits_matrix &= self.text_counts <= most_texts
            self._next_in_matrix = self._suits_matrix & (shares >= _LEAST_SHARE_OF_NUMBERS)
            if not shares[columns].all():
                has_numbers = ~np.isnan(matrix).all(axis=0)
                columns, matrix = columns[has_numbers], matrix[:, has_numbers]
        spans = self.captured_spans[:, :rows]
        captured = captured_texts(self.capture, self.captured, spans)
        names = [self.column_names[column] for column in columns.tolist()]
        return self.writer.events().with_matrix(names, matrix), captured

    @compiled
    def put(self, column: int, text: Bytes) -> None:
        """Take any cell of the current row."""
        place, row = self.captures[column], self.writer.event_count
        if place >= 0:
            self.captured_spans[2 * place, row] = self.captured_size
            self.captured_size = append_bytes(text, 0, len(text), self.captured, self.captured_size)
            self.captured_spans[2 * place + 1, row] = self.captured_size
        elif self.roles[column] != DROP:
            self._put_feature(column, text)

    @compiled
    def _put_feature(self, column: int, text: Bytes) -> None:
        name = self.names.data[self.names.offsets[column] : self.names.offsets[column + 1]]
        entries = self.writer.entry_count
        value = self.writer.add_text(name, self.keys[column], self.roles[column], text)
        if self.slots[column] >= 0:
            self.matrix[self.writer.event_count, self.slots[column]] = value
            self.text_counts[column] += self.writer.entry_count > entries
        elif value == value:
            self.writer.add_number(name, self.keys[column], value)
            self.number_counts[column] += 1

    @compiled
    def drop_row(self) -> int:
        """Return 1 if the row is too large for an event."""
        self.captured_size = self.captured_before_row
        return self.writer.give_up()

    @compiled
    def keep_row(self) -> bool:
        """Make the row an event, unless it is too large or the writer has overflowed."""
        if not self.writer.is_whole():
            return False
        self.writer.keep_event()
        self.captured_before_row = self.captured_size
        return True


def json_objects(columns: Mapping[str, Texts], written: Sequence[list[bytes]] = ()) -> list[bytes]:
    """Rows of cells as JSON objects that read as the cells do, with any members already written."""
    members = list(written)
    for name, texts in columns.items():
        key = orjson.dumps(name) + b":"
        codes, cells = distinct(texts)
        choices = [key + _json_value(cell) if cell.strip() else b"" for cell in cells]
        members.append(np.array(choices, object)[codes].tolist())
    return [b"{%b}" % b",".join(filter(None, row)) for row in zip(*members, strict=True)]


def json_members(events: Events) -> list[bytes]:
    """Each event's features as the inside of a JSON object."""
    return [as_json(event)[1:-1] for event in events.to_dicts()]


def _json_value(cell: bytes) -> bytes:
    if _JSON_NUMBER.fullmatch(cell):
        return cell
    # Bytes that are no UTF-8 pass through, so that they stay the same category.
    return orjson.dumps(cell.decode("latin-1")).decode().encode("latin-1")
