"""ARFF, dense and sparse, as Weka, MOA and OpenML write it."""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_clf.compiled import Bytes, Ints, State, compiled, kernel
from stream_clf.errors import InputError
from stream_clf.features.labels import canonical
from stream_clf.features.numbers import scan_number
from stream_clf.features.roles import BY_VALUE, CATEGORICAL
from stream_clf.features.texts import Texts
from stream_clf.limits import MAX_RECORD_BYTES, TOO_LONG, TOO_WIDE

from ...decoding import Parsed, causes_of
from ...fields import Fields, folded
from .lines import SPACE, split_lines
from .reader import Piece
from .table import Table, json_members, json_objects
from .text import Block, HeadTooShort, TextFile

_WEIGHT = "instance weight"
# With more attributes than this, the zeros that sparse rows leave out stay out.
_MOST_COLUMNS_FILLED = 256
_CELLS_PER_BLOCK = 2**21

_WORD = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|"""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_WORD}[^\s{{]+))\s*(\S.*?)\s*", re.IGNORECASE)
_VALUE = re.compile(rf"{_WORD}[^\s,][^,]*)")
_DATA = re.compile(rb"^[ \t]*@data\b.*\n?", re.IGNORECASE | re.MULTILINE)
_FIRST_ROW = re.compile(rb"^[ \t]*([^%\s]).*\n", re.MULTILINE)
_HAS_WEIGHT = re.compile(rb"^[^%\n].*,\s*\{[\d.]+\}\s*$", re.MULTILINE)

_COMMA, _PERCENT, _OPEN, _CLOSE, _SINGLE_QUOTE, _QUOTE, _BACKSLASH = b",%{}'\"\\"
_UNESCAPED = np.arange(256, dtype=np.uint8)
_UNESCAPED[list(b"nrt")] = list(b"\n\r\t")
_WIDE, _LONG, _FEW, _MANY, _NOT_CLOSED, _BAD_INDEX = range(1, 7)
_CAUSES = {
    _WIDE: TOO_WIDE,
    _LONG: TOO_LONG,
    _FEW: "fewer values than attributes",
    _MANY: "more values than attributes",
    _NOT_CLOSED: "a quote or a brace is never closed",
    _BAD_INDEX: "a sparse value lacks the index of an attribute",
}


class _Attribute(NamedTuple):
    name: str
    values: list[str] | None
    """Those declared, if it is nominal."""
    omitted: str
    """What it is where a sparse row leaves it out."""


class ArffFile(TextFile):
    def read_header(self, head: bytes, is_all: bool) -> int:
        data = _DATA.search(head)
        first_row = data and _FIRST_ROW.search(head + b"\n" * is_all, data.end())
        if not first_row and not is_all:
            raise HeadTooShort
        self._attributes = list(self._declared(head[: data.start()])) if data else []
        if not data or not self._attributes:
            raise InputError(f"{self.name} is no ARFF file: it needs @attribute lines, then @data")
        self._choose_label()
        self._columns = self.adopt_columns([attribute.name for attribute in self._attributes])
        if _HAS_WEIGHT.search(head, data.end()):
            self.fields = dataclasses.replace(self.fields, weight=self.fields.weight or _WEIGHT)
            self._columns.append(_WEIGHT)
            self.publishing_notes.append(f"consume it with --weight '{_WEIGHT}'")
        is_sparse = first_row is not None and first_row[1] == b"{"
        self._is_wide = is_sparse and len(self._attributes) > _MOST_COLUMNS_FILLED
        self._rows = self._make_rows(self.fields.captured())
        return data.end()

    def _declared(self, header: bytes) -> Iterator[_Attribute]:
        for number, line in enumerate(header.decode(errors="backslashreplace").split("\n"), 1):
            if not line.lstrip().lower().startswith("@attribute"):
                continue
            found = _ATTRIBUTE.fullmatch(line.rstrip())
            if not found or found[2].lower().startswith("relational"):
                raise InputError(
                    f"{self.name} line {number}: an attribute needs a name and a type, "
                    "which is numeric, string, date or a list of values in braces"
                )
            name, kind = _unquoted(found[1]), found[2]
            if kind.startswith("{"):
                values = [_unquoted(v.strip()) for v in _VALUE.findall(kind[1:].rpartition("}")[0])]
                yield _Attribute(name, values, values[0] if values else "")
            else:
                yield _Attribute(name, None, "" if kind.lower().startswith(("s", "d")) else "0")

    def _choose_label(self) -> None:
        names = {folded(attribute.name): attribute.name for attribute in self._attributes}
        if self.fields.label != Fields.label or "label" in names:
            return
        nominal = [attribute.name for attribute in self._attributes if attribute.values]
        last = self._attributes[-1].name
        label = names.get("class") or (last if last in nominal else None)
        if label := label or (nominal[0] if len(nominal) == 1 else None):
            self.fields = dataclasses.replace(self.fields, label=(label,))
            self.notes.append(f"the label is {label!r}; --label names another")
            self.publishing_notes.append(f"consume it with --label {label!r}")

    def _make_rows(self, capture: list[str]) -> "_Rows":
        roles = [self.fields.roles.of(name) for name in self._columns]
        for column, attribute in enumerate(self._attributes):
            # Codes such as {1,2,3} are categories, though they read as numbers.
            codes = {
                v for v in map(canonical, attribute.values or ()) if isinstance(v, int | float)
            }
            if roles[column] == BY_VALUE and not codes <= {0, 1} and attribute.name not in capture:
                roles[column] = CATEGORICAL
                self.publishing_notes.append(f"consume it with --categorical {attribute.name!r}")
        table = Table(self._columns, roles, capture, has_matrix=not self._is_wide)
        omitted = [attribute.omitted for attribute in self._attributes]
        captured = np.flatnonzero(table.captures[: len(omitted)] >= 0)
        return _Rows(
            table=table,
            omitted=Texts.of(omitted),
            filled=captured if self._is_wide else np.arange(len(omitted)),
            last_seen=np.zeros(len(omitted), np.int64),
            is_wide=self._is_wide,
        )

    def parse(self, data: Bytes, is_last: bool) -> Block:
        starts, ends, size = split_lines(data, is_last, comment=_PERCENT)
        rows, table = self._rows, self._rows.table
        most = len(starts) if self._is_wide else _CELLS_PER_BLOCK // len(self._columns) + 1
        is_cut = len(starts) > most
        if is_cut:
            starts, ends, size = starts[:most], ends[:most], int(starts[most])
        longest = int(np.diff(rows.omitted.offsets)[table.captures[: len(rows.omitted)] >= 0].sum())
        table.start(len(starts) + 1, size + len(rows.omitted.data) + longest * len(starts))
        rows.cell = np.empty(size + 1, np.uint8)
        problems, done = np.zeros(len(starts), np.int64), 0
        while (done := _read_rows(rows, data, starts, ends, done, problems)) < len(starts):
            table.writer.grow()
        return Block(
            Parsed(*table.finish(), causes_of(problems, _CAUSES)), starts, ends, size, is_cut
        )

    def json_pieces(self) -> Iterator[tuple[list[bytes], Piece]]:
        if not self._is_wide:
            self._rows = self._make_rows(self._columns)
        return super().json_pieces()

    def as_json(self, data: Bytes, block: Block) -> list[bytes]:
        return json_objects(block.parsed.captured, [json_members(block.parsed.events)])


def _unquoted(word: str) -> str:
    is_quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "'\""
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if is_quoted else word


class _Rows(State):
    table: Table
    omitted: Texts
    filled: Ints
    """The columns that get their `omitted` value."""
    last_seen: Ints
    row_number: int
    is_wide: bool
    cell: Bytes
    cell_size: int

    @compiled
    def read_row(self, line: Bytes) -> int:
        self.row_number += 1
        at, column, count = _skip(line, 0), 0, len(self.last_seen)
        is_sparse = at < len(line) and line[at] == _OPEN
        at = _skip(line, at + is_sparse)
        while (
            at < len(line) and line[at] != _PERCENT and line[at] != (_CLOSE if is_sparse else _OPEN)
        ):
            if is_sparse:
                index, stop = scan_number(line, at, len(line))
                if not 0 <= index < count or index != int(index) or _skip(line, stop) == stop:
                    return _BAD_INDEX
                at, column = _skip(line, stop), int(index)
            if column == count:
                return _MANY
            at = self._read_cell(line, at, is_sparse)
            if at < 0:
                return _NOT_CLOSED
            self._put(column, self.cell[: self.cell_size])
            column += 1
        if not is_sparse:
            return _FEW if column < count else self._read_weight(line, at)
        if at == len(line) or line[at] != _CLOSE:
            return _NOT_CLOSED
        omitted = self.omitted
        for column in self.filled:
            if self.last_seen[column] != self.row_number:
                self._put(
                    column, omitted.data[omitted.offsets[column] : omitted.offsets[column + 1]]
                )
        return self._read_weight(line, _skip_comma(line, at + 1))

    @compiled
    def _put(self, column: int, text: Bytes) -> None:
        self.last_seen[column] = self.row_number
        if self.is_wide and self.table.captures[column] < 0:
            self.table.write_cell(column, text)
        else:
            self.table.defer(column, text, 0, len(text))

    @compiled
    def _read_weight(self, line: Bytes, at: int) -> int:
        column, has_more = len(self.last_seen), at < len(line) and line[at] != _PERCENT
        if column == len(self.table.slots):
            return _MANY if has_more else 0
        self.cell_size = 0
        if has_more and (line[at] != _OPEN or self._read_cell(line, at + 1, True) < 0):
            return _MANY
        self.table.defer(column, self.cell, 0, self.cell_size)
        return 0

    @compiled
    def _read_cell(self, line: Bytes, at: int, in_braces: bool) -> int:
        """Put a value into `cell`. Return where the next one starts, or -1."""
        quote = line[at] if at < len(line) else 0
        is_quoted = quote == _QUOTE or quote == _SINGLE_QUOTE
        at += is_quoted
        size = 0
        while at < len(line):
            byte = line[at]
            if is_quoted and byte == _BACKSLASH and at + 1 < len(line):
                at += 1
                byte = _UNESCAPED[line[at]]
            elif (is_quoted and byte == quote) or (not is_quoted and (byte == _COMMA or byte == 9 or (in_braces and byte == _CLOSE))) or (not is_quoted and byte == _PERCENT and line[at - 1] <= SPACE):
                break
            self.cell[size] = byte
            at, size = at + 1, size + 1
        self.cell_size = size
        return -1 if is_quoted and at == len(line) else _skip_comma(line, at + is_quoted)


@compiled
def _skip(line: Bytes, at: int) -> int:
    while at < len(line) and line[at] <= SPACE:
        at += 1
    return at


@compiled
def _skip_comma(line: Bytes, at: int) -> int:
    at = _skip(line, at)
    return _skip(line, at + 1) if at < len(line) and line[at] == _COMMA else at


@kernel
def _read_rows(
    rows: _Rows, data: Bytes, starts: Ints, ends: Ints, first: int, problems: Ints
) -> int:
    for record in range(first, len(starts)):
        line = data[starts[record] : ends[record]]
        problem = _LONG if len(line) > MAX_RECORD_BYTES else rows.read_row(line)
        if problem or not rows.table.keep_row():
            problems[record] = max(rows.table.drop_row(), problem)
            if rows.table.writer.overflowed:
                return record
    return len(starts)
