"""ARFF, dense and sparse, as Weka, MOA and OpenML write it."""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_clf.compiled import Bytes
from stream_clf.errors import InputError
from stream_clf.features.labels import canonical
from stream_clf.features.roles import BY_VALUE, CATEGORICAL
from stream_clf.features.texts import Texts

from ...decoding import Parsed, causes_of
from ...fields import Fields, folded
from .arff_rows import CAUSES, ArffRows, read_arff_rows
from .lines import split_lines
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

    def _make_rows(self, capture: list[str]) -> ArffRows:
        roles = [self.fields.roles.of(name) for name in self._columns]
        for column, attribute in enumerate(self._attributes):
            # Codes such as {1,2,3} are categories, though they read as numbers.
            codes = {
                v for v in map(canonical, attribute.values or ()) if isinstance(v, int | float)
            }
            if roles[column] == BY_VALUE and not codes <= {0, 1} and attribute.name not in capture:
                roles[column] = CATEGORICAL
                self.publishing_notes.append(f"consume it with --categorical {attribute.name!r}")
        has_numbers = np.ones(len(roles), bool)
        has_numbers[: len(self._attributes)] = [not a.values for a in self._attributes]
        table = Table(self._columns, roles, capture, has_numbers, has_matrix=not self._is_wide)
        omitted = [attribute.omitted for attribute in self._attributes]
        captured = np.flatnonzero(table.captures[: len(omitted)] >= 0)
        return ArffRows(
            table=table,
            omitted=Texts.of(omitted),
            filled=captured if self._is_wide else np.arange(len(omitted)),
            last_seen=np.zeros(len(omitted), np.int64),
        )

    def parse(self, data: Bytes, is_last: bool) -> Block:
        starts, ends, size = split_lines(data, is_last, comment=ord("%"))
        rows, table = self._rows, self._rows.table
        most = len(starts) if self._is_wide else _CELLS_PER_BLOCK // len(self._columns) + 1
        is_cut = len(starts) > most
        if is_cut:
            starts, ends, size = starts[:most], ends[:most], int(starts[most])
        longest = int(np.diff(rows.omitted.offsets)[table.captures[: len(rows.omitted)] >= 0].sum())
        table.start(len(starts) + 1, size + len(rows.omitted.data) + longest * len(starts))
        rows.cell = np.empty(size + 1, np.uint8)
        problems, done = np.zeros(len(starts), np.int64), 0
        while (done := read_arff_rows(rows, data, starts, ends, done, problems)) < len(starts):
            table.writer.grow()
        return Block(
            Parsed(*table.finish(), causes_of(problems, CAUSES)), starts, ends, size, is_cut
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
