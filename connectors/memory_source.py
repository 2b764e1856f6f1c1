"""Reads a data frame, or an iterable of events or of `(x, y)` pairs, as a file would be read."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import narwhals
import xxhash

from stream_clf import saved
from stream_clf.batch import Batch, Labels
from stream_clf.errors import InputError, UsageError
from stream_clf.evaluation.label_sets import as_label
from stream_clf.features.binary import as_text
from stream_clf.features.frames import events_of_frame, labels_of, table_of
from stream_clf.features.mappings import as_json
from stream_clf.features.texts import Texts
from stream_clf.saved import Tree

from .decoding import JsonDecoder, Parsed, assemble, json_field_names
from .fields import Fields

_ITEMS_PER_BATCH = 4096
_CELLS_PER_BATCH = 2**19


class MemorySource:
    """To resume, it reads the same data from its start and checks that nothing has changed."""

    bytes_done = 0
    bytes_total: int | None = None

    def __init__(self, data: Any, fields: Fields, position: Tree, is_resumable: bool) -> None:
        if table := table_of(data):
            table.names()  # refuses a repeated one in our own words
        frame = narwhals.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame):
            self._batches = _of_frame(frame, fields)
        elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
            self._batches = _of_items(iter(data), fields)
        else:
            raise UsageError(
                f"expected paths, a data frame or an iterable of events, not {type(data).__name__}"
            )
        self.notes: list[str] = []
        self._count, self._digest = 0, xxhash.xxh3_128() if is_resumable else None
        while position is not None and self.position() != position:
            if self._count >= position[0] or self.read() is None:
                raise InputError("the data have changed since the checkpoint; delete it to restart")

    def read(self, timeout: float | None = None) -> Batch | None:
        batch = next(self._batches, None)
        if batch is not None and self._digest is not None:
            self._count += 1
            labels = batch.labels.codes, repr(batch.labels.values)
            ids = None if batch.ids is None else batch.ids.snapshot()
            parts = [batch.events.snapshot(), labels, ids, batch.times, batch.weights]
            self._digest.update(saved.dumps(parts))
        return batch

    def position(self) -> Tree:
        return self._count, self._digest and self._digest.hexdigest()

    def close(self) -> None:
        pass


def _of_items(items: Iterator[Any], fields: Fields) -> Iterator[Batch]:
    decoder = JsonDecoder(fields)
    for first in itertools.count(0, _ITEMS_PER_BATCH):
        chunk = list(itertools.islice(items, _ITEMS_PER_BATCH))
        if not chunk:
            return
        pairs = [_pair(item, fields.label[0]) for item in chunk]
        records = [as_json(x) for x, _ in pairs]
        if first == 0:
            _require_fields(fields, records, has_labels=not isinstance(chunk[0], Mapping))
        batch, kept = decoder.decode(Texts.of(records), lambda i, first=first: f"item {first + i}")  # type: ignore[misc]
        # Labels come back as they were given, unless only the decoder could find them.
        if len(fields.label) == 1 and any(y is not None for _, y in pairs):
            batch.labels = Labels.of(pairs[i][1] for i in kept.tolist())
        yield batch


def _pair(item: Any, label: str) -> tuple[Mapping[Any, Any], Any]:
    x, y = item if isinstance(item, tuple | list) and len(item) == 2 else (item, None)
    if not isinstance(x, Mapping):
        raise InputError(f"expected a mapping or a (mapping, label) pair, not {item!r:.60}")
    return x, as_label(x.get(label) if x is item else y)


def _labels_in_column(column: Any) -> Labels:
    if column.dtype.is_nested() or column.dtype == narwhals.Object:
        return Labels.of(map(as_label, column.to_list()))
    return labels_of(column.to_native())


def _require_fields(fields: Fields, records: list[bytes], has_labels: bool) -> None:
    names = json_field_names(records)
    needed = dataclasses.replace(fields, needs_label=fields.needs_label and not has_labels)
    needed.spelled_as(names).require_in(names, "the data")


def _of_frame(frame: Any, fields: Fields) -> Iterator[Batch]:
    columns = {str(name): position for position, name in enumerate(frame.columns)}
    fields = fields.spelled_as(columns)
    fields.require_in(columns, "the data frame")
    roles = dataclasses.replace(fields.roles, drop=(*fields.roles.drop, *fields.captured()))
    label = fields.label[0] if len(fields.label) == 1 and fields.label[0] in columns else None
    step = max(_CELLS_PER_BATCH // max(len(columns), 1), 1024)
    for first in range(0, len(frame), step):
        rows = frame[first : first + step]
        captured = {
            name: _as_texts(rows[:, columns[name]])
            for name in fields.captured()
            if name in columns and name != label
        }

        def locate(refused: list[int], rows: Any = rows, first: int = first) -> Any:
            for row in refused:
                yield f"row {first + row}", as_json(dict(zip(columns, rows.row(row), strict=True)))

        parsed = Parsed(events_of_frame(rows.to_native(), roles), captured, {})
        batch, kept = assemble(parsed, fields, locate)
        if label is not None:
            labels = _labels_in_column(rows[:, columns[label]])
            batch.labels = Labels(labels.codes[kept], labels.values)
        yield batch


def _as_texts(column: Any) -> Texts:
    if column.dtype.is_numeric() or column.dtype in (narwhals.Datetime, narwhals.Date):
        column = column.cast(narwhals.String)  # much faster than making each value in Python
    pairs = zip(column.to_list(), column.is_null().to_list(), strict=True)
    values = ("" if is_null else value for value, is_null in pairs)
    return Texts.of([as_text(v) if isinstance(v, bytes) else str(v) for v in values])
