"""Parquet, a few thousand rows at a time however large its row groups are."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from stream_clf.compiled import FloatMatrix, Ints, kernel
from stream_clf.errors import InputError
from stream_clf.features.events import Events
from stream_clf.features.json_reader import PROBLEMS, JsonReader
from stream_clf.features.mappings import as_json
from stream_clf.features.roles import BY_VALUE, DROP
from stream_clf.features.tables import by_rows
from stream_clf.features.texts import Texts, offsets_of
from stream_clf.features.times import evident_date_order
from stream_clf.limits import TOO_WIDE

from ...decoding import Parsed, causes_of
from ...fields import Fields
from .reader import FileReader, Mark, Piece, Span
from .streams import Stream
from .table import Table, json_objects

_CELLS_PER_BATCH = 2**19
_ROWS_FOR_DATES = 4096
_SAMPLES, _SAMPLE_BYTES = 16, 2**14
_TEXT_KINDS = ("string", "binary", "large_s", "large_b", "date", "time", "decimal", "null")

Columns = Mapping[str, Any]


class ParquetFile(FileReader):
    def __init__(self, stream: Stream, fields: Fields, spellings: dict[str, str]) -> None:
        super().__init__(stream, fields, spellings)
        if not stream.is_plain or stream.location.size is None:
            raise InputError(f"{self.name}: Parquet cannot be piped or compressed; name the file")
        try:
            source = stream.file if stream.location.is_url else stream.location.path
            self._file = pq.ParquetFile(source, buffer_size=2**18, pre_buffer=False)
            empty = _flattened(pa.Table.from_batches([], self._file.schema_arrow))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._damaged(error) from None
        self._names = self.adopt_columns(empty.column_names)
        self._digest = self._sampled_digest(stream.location.size)
        self._sort_columns(dict(zip(self._names, empty.schema.types, strict=True)))
        if self.fields.time in self._names and not self.fields.date_order:
            for _, columns in self._batches(range(self._file.num_row_groups), _ROWS_FOR_DATES):
                order = evident_date_order(_texts(columns[self.fields.time]))
                self.fields = dataclasses.replace(self.fields, date_order=order)
                break

    def _sort_columns(self, types: Columns) -> None:
        roles = {name: self.fields.roles.of(name) for name in types}
        self._captured = [name for name in self.fields.captured() if name in types]
        features = [
            name
            for name in types
            if roles[name] != DROP
            and name not in self._captured
            and not name.startswith("__index_level_")  # what pandas adds
        ]
        self._features = features
        self._numeric = [n for n in features if roles[n] == BY_VALUE and _is_number(types[n])]
        numeric = set(self._numeric)
        self._others = [name for name in features if name not in numeric]
        self._is_flat = all(_is_scalar(types[name]) for name in self._others)
        self._table = Table(self._others, [roles[name] for name in self._others], (), False)

    def _sampled_digest(self, size: int) -> str:
        """Of the footer, with its sizes and statistics, and of samples of the rest."""
        digest, file = xxhash.xxh3_128(), self.stream.file
        for sample in range(0 if self.stream.location.is_url else _SAMPLES):
            file.seek(size * sample // _SAMPLES)
            digest.update(file.read(_SAMPLE_BYTES))
        file.seek(max(size - self._file.metadata.serialized_size - 8, 0))
        digest.update(file.read())
        return digest.hexdigest()

    def pieces(self, span: Span, after: Mark | None) -> Iterator[Piece]:
        for first, columns in self._rows(span, after):
            yield self._piece(first, columns)

    def json_pieces(self) -> Iterator[tuple[list[bytes], Piece]]:
        for first, columns in self._rows((0, 1), None):
            piece = self._piece(first, columns)
            objects = _json_rows({n: columns[n] for n in (*self._features, *self._captured)})
            yield [o for row, o in enumerate(objects) if row not in piece.parsed.causes], piece

    def _rows(self, span: Span, after: Mark | None) -> Iterator[tuple[int, Columns]]:
        """Batches of columns, each after the number of its first row."""
        if after is not None and after.digest != self._digest:
            raise self.changed()
        metadata = self._file.metadata
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        bounds = offsets_of(np.array(sizes, np.int64))
        middles = (bounds[:-1] + bounds[1:]) / 2 / max(bounds[-1], 1)
        done = after.done if after else 0
        groups = np.flatnonzero((span[0] <= middles) & (middles < span[1]) & (bounds[1:] > done))
        first = int(bounds[groups[0]]) if len(groups) else 0
        batch_rows = min(max(_CELLS_PER_BATCH // max(len(self._names), 1), 250), 30_000)
        for size, columns in self._batches(groups.tolist(), batch_rows):
            if first >= done:
                yield first, columns
            elif first + size > done:
                yield done, {name: column[done - first :] for name, column in columns.items()}
            first += size

    def _batches(self, groups: Any, rows: int) -> Iterator[tuple[int, Columns]]:
        try:
            for batch in self._file.iter_batches(rows, groups, use_threads=False) if groups else ():
                table = _flattened(pa.Table.from_batches([batch]))
                arrays = (column.chunk(0) for column in table.columns)
                yield batch.num_rows, dict(zip(self._names, arrays, strict=True))
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        cause = " ".join(str(error).split())
        return InputError(f"{self.name} is cut short, damaged or no Parquet file ({cause})")

    def _piece(self, first: int, columns: Columns) -> Piece:
        size = len(next(iter(columns.values())))
        matrix = _matrix([columns[name] for name in self._numeric], size)
        captured = {name: _texts(columns[name]) for name in self._captured}
        others = {name: columns[name] for name in self._others}
        events, _, causes = self._read_flat(others, size) if self._is_flat else self._nested(others)
        if causes:
            kept = np.delete(np.arange(size), list(causes))
            matrix, captured = matrix[kept], {n: texts.take(kept) for n, texts in captured.items()}
        parsed = Parsed(events.with_matrix(self._numeric, matrix), captured, causes)
        locate = functools.partial(self._locate, first, columns)
        bytes_done = (
            (self.stream.location.size or 0) * (first + size) // self._file.metadata.num_rows
        )
        return Piece(parsed, locate, Mark(first + size, self._digest), bytes_done)

    def _read_flat(self, columns: Columns, size: int) -> Parsed:
        if not columns:
            return Parsed(Events.dense((), np.empty((size, 0))), {}, {})
        cells = Texts.concatenate([_texts(column) for column in columns.values()])
        problems = np.zeros(size, np.int64)
        self._table.start(size, len(cells.data))
        row = 0
        while (row := _read_cells(self._table, cells, row, problems)) < size:
            self._table.writer.grow()
        return Parsed(*self._table.finish(), causes_of(problems, {1: TOO_WIDE}))

    def _nested(self, columns: Columns) -> Parsed:
        records = Texts.of(_json_rows(columns))
        read = JsonReader(self.fields.roles).read(
            records.data, records.offsets[:-1], records.offsets[1:]
        )
        return Parsed(read.events, {}, causes_of(read.problems, PROBLEMS))

    def _locate(self, first: int, columns: Columns, rows: list[int]) -> Iterator[tuple[str, bytes]]:
        raws = _json_rows({name: column.take(rows) for name, column in columns.items()})
        return zip((f"{self.name} row {first + row + 1}" for row in rows), raws, strict=True)


def _flattened(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def _is_scalar(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return _is_number(kind) or str(kind).startswith(_TEXT_KINDS)


def _matrix(columns: list[Any], size: int) -> FloatMatrix:
    by_column = np.empty((len(columns), size))
    for target, column in zip(by_column, columns, strict=True):
        validity, values = column.buffers()
        rows = slice(column.offset, column.offset + size)
        if column.type == pa.bool_():
            target[:] = _bits(values)[rows]
        else:
            target[:] = np.frombuffer(values, _dtype(column.type), rows.stop)[rows]
        if column.null_count:
            target[_bits(validity)[rows] == 0] = np.nan
    return by_rows(by_column.T)


@functools.cache
def _dtype(kind: Any) -> str:
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return f"{letter}{kind.bit_width // 8}"


def _bits(buffer: Any) -> Any:
    return np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")


def _texts(column: Any) -> Texts:
    """Each value as text, or as JSON if it is nested. A null is empty."""
    if not _is_scalar(column.type):
        written = (b"" if v is None else _json_of(v) for v in _python_values(column))
        return Texts.of(text.strip(b'"') for text in written)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    if "binary" not in str(column.type):
        column = column.cast(pa.large_string())
    column = column.cast(pa.large_binary())
    _, offsets, data = column.buffers()
    texts = Texts(
        offsets=np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset),
        data=np.frombuffer(data or b"", np.uint8),
    )
    if not column.null_count:
        return texts
    starts = texts.offsets[:-1]
    is_valid = _bits(column.buffers()[0])[column.offset :][: len(column)]
    return Texts.gather(texts.data, starts, starts + np.diff(texts.offsets) * is_valid)


def _python_values(column: Any) -> list[Any]:
    return list(column.to_pylist(maps_as_pydicts="lossy"))


def _json_of(value: Any) -> bytes:
    return as_json({"": value})[len(b'{"":') : -1]


def _json_rows(columns: Columns) -> list[bytes]:
    scalars = {name: _texts(column) for name, column in columns.items() if _is_scalar(column.type)}
    nested = [
        [orjson.dumps(name) + b":" + _json_of(value) for value in _python_values(column)]
        for name, column in columns.items()
        if name not in scalars
    ]
    return json_objects(scalars, nested)


@kernel
def _read_cells(table: Table, cells: Texts, first: int, problems: Ints) -> int:
    """Read cells that lie column after column. Stop at a row for which the writer must grow."""
    for row in range(first, len(problems)):
        for column in table.by_rank:
            cell = column * len(problems) + row
            table.write_cell(column, cells.data[cells.offsets[cell] : cells.offsets[cell + 1]])
        if not table.keep_row():
            problems[row] = table.drop_row()
            if table.writer.overflowed:
                return row
    return len(problems)
