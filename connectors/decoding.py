"""Turns parsed records into a batch. Files and topics share this."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from stream_clf.batch import NONE, Batch, Labels, Reject
from stream_clf.compiled import Ints
from stream_clf.errors import InputError
from stream_clf.features.binary import as_texts
from stream_clf.features.events import Events
from stream_clf.features.json_form import FormReader
from stream_clf.features.json_reader import PROBLEMS
from stream_clf.features.labels import canonical_ids, read_label_sets, read_labels, read_weights
from stream_clf.features.texts import Texts
from stream_clf.features.times import AMBIGUOUS, read_times
from stream_clf.limits import MAX_LABEL_BYTES, MAX_NESTING

from .fields import Fields

_RECORDS_SEARCHED_FOR_NAMES = 8


class Parsed(NamedTuple):
    """Consecutive records, each of which gave an event or has a cause why not."""

    events: Events
    captured: Mapping[str, Texts]
    """By field, its text in each event."""
    causes: dict[int, str]
    """By record."""


Locate = Callable[[list[int]], Iterable[tuple[str, bytes]]]
"""Gives the place and the bytes of records, whose numbers ascend."""


def assemble(
    parsed: Parsed, fields: Fields, locate: Locate, default_times: Ints | None = None
) -> tuple[Batch, Ints]:
    """The batch, and the records that gave its events. The others are its rejects."""
    events, captured, causes = parsed.events, dict(parsed.captured), dict(parsed.causes)
    for name in {fields.id, fields.time, fields.weight} - captured.keys():
        if name is not None:
            captured[name] = Texts.blank(len(events))
    kept = np.arange(len(events) + len(causes))
    if causes:
        kept = np.delete(kept, list(causes))
    parsed_records = kept

    def refuse(field: str, wrong: NDArray[np.bool_], expected: str) -> None:
        for row in np.flatnonzero(wrong).tolist():
            text = captured[field][row].strip()
            found = repr(text[:60]) if text else "missing"
            causes.setdefault(int(kept[row]), f"{field!r} is {found}, expected {expected}")

    batch = Batch(events, Labels(np.full(len(events), NONE), []))
    label_texts = {name: captured[name] for name in fields.label if name in captured}
    if len(fields.label) > 1 and label_texts:
        batch.labels, unclear = read_label_sets(label_texts)
        for name, wrong in unclear.items():
            refuse(name, wrong, "1 or 0, as one of several labels")
    elif label_texts:
        batch.labels = read_labels(*label_texts.values())
    for name in (*label_texts, *filter(None, [fields.id])):
        if len(captured[name].data) > MAX_LABEL_BYTES:
            too_long = np.diff(captured[name].offsets) > MAX_LABEL_BYTES
            refuse(name, too_long, f"at most {MAX_LABEL_BYTES:,} bytes")
    if fields.id is not None:
        batch.ids = canonical_ids(captured[fields.id])
    if fields.weight is not None:
        batch.weights = read_weights(captured[fields.weight])
        refuse(fields.weight, np.isnan(batch.weights), "a weight of 0 or more")
    if fields.time is not None:
        batch.times, problems = read_times(captured[fields.time], fields.date_order)
        if default_times is not None:
            missing = np.diff(captured[fields.time].offsets) == 0
            batch.times[missing], problems[missing] = default_times[missing], 0
        for row in np.flatnonzero(problems == AMBIGUOUS)[:1].tolist():
            [(where, _)] = locate([int(kept[row])])
            raise InputError(
                f"{where}: {fields.time!r} is {captured[fields.time][row]!r}, in which the day or "
                "the month may come first; give --date-order dmy or --date-order mdy"
            )
        refuse(fields.time, problems != 0, "a time such as 2024-03-31T09:30:00Z or epoch seconds")
    if len(causes) > len(parsed.causes):
        rows = np.flatnonzero(~np.isin(parsed_records, list(causes)))
        batch, kept = batch.take(rows), kept[rows]
    if refused := sorted(causes):
        places = zip(refused, locate(refused), strict=True)
        batch.rejects = [Reject(where, causes[record], raw) for record, (where, raw) in places]
    return batch, kept


def causes_of(problems: Ints, described: Mapping[int, str]) -> dict[int, str]:
    records = np.flatnonzero(problems)
    pairs = zip(records.tolist(), problems[records].tolist(), strict=True)
    return {record: described[problem] for record, problem in pairs}


def json_field_names(records: Iterable[bytes]) -> list[str]:
    """The dotted names in those of the records that are JSON objects."""
    names: dict[str, Any] = {}
    for record in records:
        with contextlib.suppress(orjson.JSONDecodeError):
            value = orjson.loads(record)
            is_flat = isinstance(value, dict) and record.count(b"{") == 1
            names |= value if is_flat else dict.fromkeys(_dotted_names(value, "", MAX_NESTING))
    return list(names)


def _dotted_names(value: Any, prefix: str, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for key, member in value.items():
            yield prefix + key
            yield from _dotted_names(member, f"{prefix}{key}.", depth - 1)


def json_reader(fields: Fields) -> FormReader:
    return FormReader(fields.roles, fields.captured(), fields.keeps_order)


class JsonDecoder:
    """Decodes messages that each hold one JSON object."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._reader = json_reader(fields)
        self._names_met: list[str] = []

    def decode(
        self,
        records: Texts,
        where: Callable[[int], str],
        keys: Texts | None = None,
        times: Ints | None = None,
    ) -> tuple[Batch, Ints]:
        """The batch, and the records that gave its events.

        A record's key stands in for a missing id, and its entry in `times` for a missing time.
        """
        self._adopt_spellings(records)
        events, captured, problems = self._reader.read(
            records.data, records.offsets[:-1], records.offsets[1:]
        )
        fields, parsed = self._fields, np.flatnonzero(problems == 0)
        if keys is not None:
            fields = dataclasses.replace(fields, id=(name := fields.id or "record key"))
            captured[name] = _ids_or_keys(captured.get(name), keys, parsed)
        return assemble(
            Parsed(events, captured, causes_of(problems, PROBLEMS)),
            fields,
            lambda refused: ((where(record), records.raw(record)) for record in refused),
            None if times is None else times[parsed],
        )

    def _adopt_spellings(self, records: Texts) -> None:
        if self._fields.absent_from(self._names_met):
            first = map(records.raw, range(min(len(records), _RECORDS_SEARCHED_FOR_NAMES)))
            names = [*self._names_met, *json_field_names(first)]
            fields = self._fields.spelled_as(names)
            self._names_met = [
                n for n in (*fields.captured(), *fields.roles.by_field()) if n in names
            ]
            if fields != self._fields:
                self._fields, self._reader = fields, json_reader(fields)


def _ids_or_keys(ids: Texts | None, keys: Texts, records: Ints) -> Texts:
    if not len(keys.data) or (ids is not None and np.diff(ids.offsets).all()):
        return keys.take(records) if ids is None else ids
    starts, ends = keys.offsets[records], keys.offsets[records + 1]
    # A key written by a JSON serialiser has its quotes.
    edges = keys.data.take([starts, ends - 1], mode="clip")
    quoted = (edges == ord('"')).all(axis=0) & (ends - starts > 1)
    from_keys = as_texts(Texts.gather(keys.data, starts + quoted, ends - quoted))
    if ids is None:
        return from_keys
    rows = np.arange(len(ids)) + len(ids) * (np.diff(ids.offsets) == 0)
    return Texts.concatenate([ids, from_keys]).take(rows)
