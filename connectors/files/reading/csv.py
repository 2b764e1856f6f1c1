"""CSV and TSV, as spreadsheets, databases and programs save them."""

from collections.abc import Iterator

import numpy as np

from stream_clf.compiled import Bytes
from stream_clf.errors import InputError
from stream_clf.features.categories import LONGEST_FIELD
from stream_clf.features.numbers import ShortNumbers
from stream_clf.features.roles import DROP, TEXT
from stream_clf.limits import TOO_LONG, TOO_WIDE

from ...decoding import Parsed
from .csv_cells import LONG, NOT_CLOSED, Cells
from .csv_header import Header, find_header
from .csv_numbers import NumberStyle
from .csv_rows import END, OUTCOME, START, WIDE, CsvRows, read_rows
from .lines import count_newlines
from .reader import Piece
from .table import Table, json_objects
from .text import Block, HeadTooShort, TextFile

_CAUSES = {NOT_CLOSED: "a quote is never closed", LONG: TOO_LONG, WIDE: TOO_WIDE}
_SEPARATOR_NAMES = {";": "semicolons", "|": "bars", " ": "spaces"}


class CsvFile(TextFile):
    def read_header(self, head: bytes, is_all: bool) -> int:
        lines = head.split(b"\n")[: None if is_all else -1]
        header = find_header(lines, self.fields.captured())
        if not is_all and (header is None or not header.body or self._may_be_title(header, head)):
            raise HeadTooShort
        if header is None:
            raise InputError(f"{self.name} is empty; it needs a header and rows")
        names, is_numbered = self._names(header)
        self._columns = self.adopt_columns(names)
        last_line = header.row.first_line if is_numbered else header.row.next_line
        line = b"" if is_numbered else b"\n".join(lines[header.row.first_line : last_line])
        literal = [
            i
            for i, name in enumerate(self._columns)
            if name in (*self.fields.label, self.fields.id)
        ]
        style, note = NumberStyle.of(header.body, len(names), header.separator, literal)
        self.notes += [note] if note else []
        table = self._table(self.fields.captured(), style)
        has_short_name = np.diff(table.names.offsets) <= LONGEST_FIELD
        self._rows = CsvRows(
            table=table,
            has_categories=(table.roles != TEXT) & (style.is_numeric == 0) & has_short_name,
            short_numbers=ShortNumbers(len(names)),
            cells=Cells(separator=ord(header.separator)),
            least_cells=max(i for i, name in enumerate(names, 1) if name),
            header=np.frombuffer(line.removesuffix(b"\r"), np.uint8),
            style=style,
        )
        self.has_record_per_line = "\n" not in "".join(map("".join, header.body))
        if header.separator in _SEPARATOR_NAMES:
            self.notes.append(f"fields are separated by {_SEPARATOR_NAMES[header.separator]}")
        if header.has_title:
            self.notes.append(f"the header is on line {header.row.first_line + 1}")
        return min(sum(map(len, lines[:last_line])) + last_line, len(head))

    def _may_be_title(self, header: Header, head: bytes) -> bool:
        """A pipe may not have brought the real header yet."""
        is_brief = len(header.body) < 8 and len(head) < 2**12
        return is_brief and self.fields.needs_label and not header.is_named

    def _names(self, header: Header) -> tuple[list[str], bool]:
        """The columns' names, and whether they are numbers, for want of a header."""
        cells, label = header.row.cells, self.fields.label
        positions = [str(position) for position in range(1, len(cells) + 1)]
        numbers = sum(cell.lstrip("+-").replace(".", "", 1).isdigit() for cell in cells)
        counts_up = cells in (positions, ["0", *positions[:-1]])
        is_header = counts_up or (set(label) <= set(cells) and numbers == len(label))
        if label and set(label) <= set(positions) and not is_header:
            self.notes.append("it has no header, so its columns are numbered from 1")
            return positions, True
        if (
            not (header.is_named or is_header)
            and self.fields.needs_label
            and numbers > len(cells) / 2
        ):
            raise InputError(
                f"{self.name} seems to have no header; add one, or give the label's column by "
                f"its number, as in --label {len(cells)}"
            )
        for position, name in enumerate(cells):
            if not name and any(row[position] for row in header.body if len(row) > position):
                self.notes.append(f"column {position + 1} has no name and is left out")
        return [" ".join(cell.splitlines()) for cell in cells], False

    def _table(self, capture: list[str], style: NumberStyle) -> Table:
        roles = [self.fields.roles.of(name) if name else DROP for name in self._columns]
        return Table(self._columns, roles, capture, style.is_numeric)

    def parse(self, data: Bytes, is_last: bool) -> Block:
        rows, table = self._rows, self._rows.table
        lines = count_newlines(data) + 1
        table.start(min(lines, len(data) // rows.least_cells + 1) + 1, 2 * len(data) + 8)
        rows.cells.is_last, rows.at, rows.count = is_last, 0, 0
        rows.records = np.empty((3, lines), np.int64)
        rows.cells.reserve(len(data))
        rows.choose_point()
        while read_rows(rows, data):
            table.writer.grow()
        records = rows.records[:, : rows.count]
        refused = np.flatnonzero(records[OUTCOME])
        causes = map(self._cause, records[OUTCOME, refused].tolist())
        parsed = Parsed(*table.finish(), dict(zip(refused.tolist(), causes, strict=True)))
        return Block(parsed, records[START], records[END], rows.at)

    def _cause(self, outcome: int) -> str:
        fields = f"{outcome} field{'s' * (outcome != 1)}"
        return _CAUSES.get(outcome) or f"{fields}, but the header has {self._rows.least_cells}"

    def json_pieces(self) -> Iterator[tuple[list[bytes], Piece]]:
        self._rows.table = self._table([name for name in self._columns if name], self._rows.style)
        return super().json_pieces()

    def as_json(self, data: Bytes, block: Block) -> list[bytes]:
        return json_objects(block.parsed.captured)
