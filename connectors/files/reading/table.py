"""Turns rows of cells under known columns into events."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import orjson

from stream_clf.compiled import Bytes, FloatMatrix, IntMatrix, Ints, State, compiled, inlined
from stream_clf.compiled.bytewise import first_flagged, flag_first, word_at
from stream_clf.features.distinct import distinct
from stream_clf.features.events import Events
from stream_clf.features.keys import field_keys
from stream_clf.features.mappings import as_json
from stream_clf.features.numbers import short_number
from stream_clf.features.roles import BY_VALUE, DROP
from stream_clf.features.texts import Texts, append_bytes
from stream_clf.features.writer import EventWriter

from .lines import SPACE

# A column in which fewer cells are numbers leaves the matrix.
_LEAST_SHARE_OF_NUMBERS = 1 / 8
_ROWS_SAMPLED = 64
# Added to a value, since a branch on a gap could not be predicted.
_MISSING_UNLESS = np.array([np.nan, -0.0])
_JSON_NUMBER = re.compile(rb"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d\d?)?")


class Table(State):
    """A reader puts numbers straight into the matrix, and `defer`s every other cell.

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
    matrix: FloatMatrix
    captures: Ints
    """Each column's place among the captured ones, or -1."""
    captured: Bytes
    captured_size: int
    captured_before_row: int
    captured_spans: IntMatrix
    # The current row's deferred cells.
    cells: Bytes
    cells_size: int
    cell_starts: Ints
    cell_ends: Ints
    by_rank: Ints
    """The columns that are features, in the order of their keys."""
    has_deferred: bool

    def __init__(
        self,
        names: Sequence[str],
        roles: Sequence[int],
        capture: Sequence[str],
        has_matrix: bool = True,
    ) -> None:
        self._has_matrix = has_matrix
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
            by_rank=order[column_roles[order] != DROP],
            cell_starts=np.full(len(names), -1),
            cell_ends=np.zeros(len(names), np.int64),
        )
        self._in_matrix = (column_roles == BY_VALUE) & has_matrix

    def start(self, most_rows: int, most_bytes: int) -> None:
        self.writer.start(most_rows)
        self.slots = np.where(self._in_matrix, np.cumsum(self._in_matrix) - 1, -1)
        self.number_counts = np.zeros(len(self.slots), np.int64)
        self.matrix = np.empty((most_rows, np.count_nonzero(self._in_matrix)))
        self.captured_spans = np.empty((2 * len(self.capture), most_rows), np.int64)
        self.captured_size = self.captured_before_row = 0
        if len(self.cells) < most_bytes:
            self.cells, self.captured = np.empty((2, most_bytes + most_bytes // 2), np.uint8)

    def finish(self) -> tuple[Events, dict[str, Texts]]:
        """The rows kept since `start`, and the text of their captured columns."""
        rows = self.writer.event_count
        columns, matrix = np.flatnonzero(self._in_matrix), self.matrix[:rows]
        if rows and self._has_matrix:
            shares = self.number_counts / rows
            shares[columns] = 1 - np.isnan(matrix[:: rows // _ROWS_SAMPLED + 1]).mean(axis=0)
            self._in_matrix = shares >= _LEAST_SHARE_OF_NUMBERS
            if not shares[columns].all():
                has_numbers = ~np.isnan(matrix).all(axis=0)
                columns, matrix = columns[has_numbers], matrix[:, has_numbers]
        spans = self.captured_spans[:, :rows]
        captured = {
            name: Texts.gather(self.captured, spans[2 * i], spans[2 * i + 1])
            for i, name in enumerate(self.capture)
        }
        names = [self.column_names[column] for column in columns.tolist()]
        return self.writer.events().with_matrix(names, matrix), captured

    @compiled
    def read_short_numbers(
        self, data: Bytes, at: int, separator: int, column: int
    ) -> tuple[int, int, int]:
        """Pass the cells that are empty or hold the commonest kind of number.

        Return the next cell and column, and the column after the last number or 0.
        """
        slots, numbers = self.slots, self.matrix[self.writer.event_count]
        filled, gap_size = 0, -1 if separator == SPACE else 0
        while column < len(slots) and at + 16 <= len(data) and slots[column] >= 0:
            # With the end found first, the processor starts on the next cell during this one.
            low, high = word_at(data, at), word_at(data, at + 8)
            size = first_flagged(flag_first(low, separator), flag_first(high, separator))
            is_number, value = short_number(data, at, at + size)
            if not is_number | (size == gap_size):
                break
            numbers[slots[column]] = value + _MISSING_UNLESS[int(is_number)]
            at, column = at + size + 1, column + 1
            filled = column if is_number else filled
        return at, column, filled

    @inlined
    def defer(self, column: int, data: Bytes, start: int, end: int) -> None:
        """Keep a cell's text until its row is known to be whole."""
        place = self.captures[column]
        if place >= 0:
            row = self.writer.event_count
            self.captured_spans[2 * place, row] = self.captured_size
            self.captured_size = append_bytes(data, start, end, self.captured, self.captured_size)
            self.captured_spans[2 * place + 1, row] = self.captured_size
        elif self.roles[column] != DROP:
            self.cell_starts[column] = self.cells_size
            self.cells_size = append_bytes(data, start, end, self.cells, self.cells_size)
            self.cell_ends[column] = self.cells_size
            self.has_deferred = True

    @compiled
    def drop_row(self) -> int:
        """Return 1 if the row is too large for an event."""
        for column in range(len(self.cell_starts) if self.has_deferred else 0):
            self.cell_starts[column] = -1
        self.cells_size, self.has_deferred = 0, False
        self.captured_size = self.captured_before_row
        return self.writer.give_up()

    @compiled
    def keep_row(self) -> bool:
        """Make the row an event, unless it is too large or the writer has overflowed."""
        if self.has_deferred:
            for column in self.by_rank:
                start = self.cell_starts[column]
                if start >= 0:
                    self.cell_starts[column] = -1
                    self.write_cell(column, self.cells[start : self.cell_ends[column]])
            self.cells_size, self.has_deferred = 0, False
        if not self.writer.is_whole():
            return False
        self.writer.keep_event()
        self.captured_before_row = self.captured_size
        return True

    @compiled
    def write_cell(self, column: int, text: Bytes) -> None:
        if self.roles[column] == DROP:
            return
        name = self.names.data[self.names.offsets[column] : self.names.offsets[column + 1]]
        value = self.writer.add_text(name, self.keys[column], self.roles[column], text)
        if self.slots[column] >= 0:
            self.matrix[self.writer.event_count, self.slots[column]] = value
        elif value == value:
            self.writer.add_number(name, self.keys[column], value)
            self.number_counts[column] += 1


def json_objects(columns: Mapping[str, Texts], written: Sequence[list[bytes]] = ()) -> list[bytes]:
    """Rows of cells as JSON objects that read as the cells do, with any members already written."""
    members = list(written)
    for name, texts in columns.items():
        key = orjson.dumps(name) + b":"
        codes, cells = distinct(texts)
        choices = [key + json_value(cell) if cell.strip() else b"" for cell in cells]
        members.append(np.array(choices, object)[codes].tolist())
    return [b"{%b}" % b",".join(filter(None, row)) for row in zip(*members, strict=True)]


def json_members(events: Events) -> list[bytes]:
    """Each event's features as the inside of a JSON object."""
    return [as_json(event)[1:-1] for event in events.to_dicts()]


def json_value(cell: bytes) -> bytes:
    if _JSON_NUMBER.fullmatch(cell):
        return cell
    # Bytes that are no UTF-8 pass through, so that they stay the same category.
    return orjson.dumps(cell.decode("latin-1")).decode().encode("latin-1")
