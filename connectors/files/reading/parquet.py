"""Parquet, a few thousand rows at a time however large its row groups are."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from stream_clf.errors import InputError
from stream_clf.features.arrow_reader import chunks_in
from stream_clf.features.events import Events
from stream_clf.features.json_reader import PROBLEMS, JsonReader
from stream_clf.features.roles import BY_VALUE, DROP
from stream_clf.features.texts import offsets_of
from stream_clf.features.times import evident_date_order

from ...decoding import Parsed, causes_of
from ...fields import Fields
from .arrow_values import is_number, is_scalar, json_records, json_rows, strings_of, texts_of
from .reader import FileReader, Mark, Piece, Span
from .streams import Stream

# Each column of a batch has a fixed cost, so wide files get larger batches.
_CELLS_PER_BATCH, _MOST_CELLS = 2**20, 2**22
_FEWEST_ROWS, _MOST_ROWS = 2**12, 2**16
_ROWS_FOR_DATES = 4096
_SAMPLES, _SAMPLE_BYTES = 16, 2**14


class ParquetFile(FileReader):
    batches_ahead = 5  # pages are decoded in bursts

    def __init__(self, stream: Stream, fields: Fields, spellings: dict[str, str]) -> None:
        super().__init__(stream, fields, spellings)
        if not stream.is_plain or stream.location.size is None:
            raise InputError(f"{self.name}: Parquet cannot be piped or compressed; name the file")
        try:
            source = stream.file if stream.location.is_url else stream.location.path
            self._file = pq.ParquetFile(source, buffer_size=2**14, pre_buffer=False)
            empty = _flattened(pa.Table.from_batches([], self._file.schema_arrow))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._damaged(error) from None
        self._names = self.adopt_columns(empty.column_names)
        self._digest = self._sampled_digest(stream.location.size)
        self._has_structs = any(map(pa.types.is_struct, self._file.schema_arrow.types))
        self._is_renamed = self._names != empty.column_names
        self._sort_columns(empty.schema)
        if self.fields.time in self._names and not self.fields.date_order:
            for table in self._batches(range(self._file.num_row_groups), _ROWS_FOR_DATES):
                order = evident_date_order(texts_of(table[self.fields.time]))
                self.fields = dataclasses.replace(self.fields, date_order=order)
                break

    def _sort_columns(self, schema: Any) -> None:
        types = dict(zip(self._names, schema.types, strict=True))
        roles = {name: self.fields.roles.of(name) for name in types}
        self._captured = [name for name in self.fields.captured() if name in types]
        self._features = [
            name
            for name in types
            if roles[name] != DROP
            and name not in self._captured
            and not name.startswith("__index_level_")  # what pandas adds
        ]
        numeric = {n for n in self._features if roles[n] == BY_VALUE and is_number(types[n])}
        self._numeric = [name for name in self._features if name in numeric]
        self._others = [name for name in self._features if name not in numeric]
        self._is_flat = all(is_scalar(types[name]) for name in self._others)
        # Columns that the reader of Arrow's buffers takes as they are need no step in Python.
        self._are_numbers_plain = not any(
            field.metadata or field.type == pa.float16() for field in schema
        )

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
        for first, table in self._rows(span, after):
            yield self._piece(first, table)

    def json_pieces(self) -> Iterator[tuple[list[bytes], Piece]]:
        for first, table in self._rows((0, 1), None):
            piece = self._piece(first, table)
            objects = json_rows(table.select([*self._features, *self._captured]))
            yield [o for row, o in enumerate(objects) if row not in piece.parsed.causes], piece

    def _rows(self, span: Span, after: Mark | None) -> Iterator[tuple[int, Any]]:
        """Record batches, each after the number of its first row."""
        if after is not None and after.digest != self._digest:
            raise self.changed()
        metadata = self._file.metadata
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        bounds = offsets_of(np.array(sizes, np.int64))
        middles = (bounds[:-1] + bounds[1:]) / 2 / max(bounds[-1], 1)
        done = after.done if after else 0
        groups = np.flatnonzero((span[0] <= middles) & (middles < span[1]) & (bounds[1:] > done))
        first = int(bounds[groups[0]]) if len(groups) else 0
        rows = np.clip(_CELLS_PER_BATCH // max(len(self._names), 1), _FEWEST_ROWS, _MOST_ROWS)
        batch_rows = int(min(rows, _MOST_CELLS // max(len(self._names), 1) + 1))
        for table in self._batches(groups.tolist(), batch_rows):
            if first + len(table) > done:
                yield max(first, done), table.slice(done - first) if done > first else table
            first += len(table)

    def _batches(self, groups: Any, rows: int) -> Iterator[Any]:
        try:
            for batch in self._file.iter_batches(rows, groups) if groups else ():
                if self._has_structs:
                    [batch] = _flattened(pa.Table.from_batches([batch])).to_batches()
                yield batch.rename_columns(self._names) if self._is_renamed else batch
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        cause = " ".join(str(error).split())
        return InputError(f"{self.name} is cut short, damaged or no Parquet file ({cause})")

    def _piece(self, first: int, table: Any) -> Piece:
        size, (events, causes) = len(table), self._events(table)
        captured = {name: texts_of(table[name]) for name in self._captured}
        if causes:
            kept = np.delete(np.arange(size), list(causes))
            captured = {name: texts.take(kept) for name, texts in captured.items()}
        locate = functools.partial(self._locate, first, table)
        mark = Mark(first + size, self._digest)
        bytes_done = (self.stream.location.size or 0) * mark.done // self._file.metadata.num_rows
        return Piece(Parsed(events, captured, causes), locate, mark, bytes_done)

    def _events(self, table: Any) -> tuple[Events, dict[int, str]]:
        """The rows that can be read, and the causes why others cannot."""
        if self._is_flat:
            # A row that is too large is found below, where it can be rejected alone.
            with contextlib.suppress(InputError):
                return self._read(table, self._others), {}
        records = json_records(table.select(self._others))
        events, _, problems = JsonReader(self.fields.roles).read(
            records.data, records.offsets[:-1], records.offsets[1:]
        )
        matrix = self._read(table, []).matrix[problems == 0]
        return events.with_matrix(self._numeric, matrix), causes_of(problems, PROBLEMS)

    def _read(self, table: Any, texts: list[str]) -> Events:
        """The numeric columns, and these others."""
        if not self._numeric and not texts:
            return Events.dense((), np.empty((len(table), 0)))
        chosen = table.select(self._numeric)
        if texts or not self._are_numbers_plain:
            columns = [c.cast("f8") if c.type == pa.float16() else c for c in chosen.columns]
            columns += (strings_of(table[name]) for name in texts)
            chosen = pa.RecordBatch.from_arrays(columns, self._numeric + texts)
        chunks = chunks_in(chosen, len(table), self.fields.roles, sys.maxsize)
        assert chunks is not None
        [events] = chunks
        return events

    def _locate(self, first: int, table: Any, rows: list[int]) -> Iterator[tuple[str, bytes]]:
        places = (f"{self.name} row {first + row + 1}" for row in rows)
        return zip(places, json_rows(table.take(rows)), strict=True)


def _flattened(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table
