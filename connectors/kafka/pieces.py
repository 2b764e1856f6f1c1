"""Decodes fetched records as events or as labels."""

import logging
import re
from typing import TYPE_CHECKING

import numpy as np
import orjson

from stream_clf.batch import Reject
from stream_clf.errors import InputError
from stream_clf.features.texts import Texts

from ..decoding import JsonDecoder, json_field_names
from ..fields import Fields, no_such_field
from .interleave import Piece
from .options import ConsumeOptions
from .records import Fetched

if TYPE_CHECKING:
    from .avro import AvroReader

log = logging.getLogger(__name__)

_RECORDS_SEARCHED_FOR_FIELDS = (1, 1000)  # The first is usually enough.
_BARE_LABEL = re.compile(rb'\s*(?:("(?:[^"\\]|\\.)*")|([\w.+-]{1,64}))\s*')
_STAND_INS = {"--time": "timestamps", "--id": "keys"}
_AVRO_HINT = "not JSON; if it is Avro, give --schema-registry or --avro-schema"


class Decoder:
    """`is_new` says that no run has read these topics yet, so the fields may be mistyped."""

    def __init__(
        self, options: ConsumeOptions, fields: Fields, avro: "AvroReader | None", is_new: bool
    ) -> None:
        self._labels_topic, self._avro = options.labels_topic, avro
        self._uses_keys = options.has_own_ids or fields.id is not None
        self._needs_times = options.settings().needs_times
        self._fields = {False: fields, True: fields.of_labels(options.labels_time)}
        self._decoders = {is_labels: JsonDecoder(f) for is_labels, f in self._fields.items()}
        self._unchecked = set(self._fields) if is_new else set()
        self.missing_label: InputError | None = None
        """Why nothing is learned, for as long as no record has had the label's field."""

    def __call__(self, fetched: Fetched) -> Piece:
        tombstones, size = fetched.offsets[fetched.tombstones], len(fetched.values.data)
        if len(tombstones):
            fetched = fetched.rows(np.flatnonzero(~fetched.tombstones))
        is_labels = fetched.partition.topic == self._labels_topic
        values, causes = self._avro.to_json(fetched.values) if self._avro else (fetched.values, {})
        if is_labels:
            values = _with_bare_labels_wrapped(values, fetched.keys, self._fields[True].label[0])
        if is_labels in self._unchecked:
            self._check_fields(is_labels, fetched, values)
        stamps = fetched.timestamps * 1000
        batch, kept = self._decoders[is_labels].decode(
            values,
            lambda record: f"{fetched.partition} offset {fetched.offsets[record]}",
            fetched.keys if self._uses_keys else None,
            stamps if is_labels else None,
        )
        if batch.labels.values and (is_labels or not self._labels_topic):
            self.missing_label = None
        times = stamps[kept] if batch.times is None else batch.times
        if self._needs_times:
            batch.times = times
        refused = np.delete(np.arange(len(values)), kept) if batch.rejects else kept[:0]
        batch.rejects = [
            _as_fetched(reject, fetched.values.raw(record), causes.get(record))
            for reject, record in zip(batch.rejects, refused.tolist(), strict=True)
        ]
        keys = fetched.keys.take(kept) if batch.rejects else fetched.keys
        offsets = fetched.offsets[kept], fetched.offsets[refused], tombstones
        return Piece(batch, keys, times, *offsets, fetched.next_offset, size)

    def _check_fields(self, is_labels: bool, fetched: Fetched, values: Texts) -> None:
        """A topic's first records need not show every field, so only a lack of times stops it."""
        for count in _RECORDS_SEARCHED_FOR_FIELDS:
            names = json_field_names(map(values.raw, range(min(len(values), count))))
            fields = self._fields[is_labels].spelled_as(names)
            if names and not fields.absent_from(names):
                break
        if not names:
            return
        self._unchecked.remove(is_labels)
        has_keys = len(fetched.keys.data) > 0
        for name, option in fields.absent_from(names).items():
            error = no_such_field(f"topic {fetched.partition.topic}", name, option, names)
            if option == "--time" and not is_labels:
                raise error
            if option == "--label":
                self.missing_label = error
            if option == "--time" or (option == "--id" and has_keys and not is_labels):
                log.warning(f"so far, {error} (record {_STAND_INS[option]} stand in)")
            elif option != "--id" or not has_keys:
                log.warning(f"so far, {error}")


def _as_fetched(reject: Reject, raw: bytes, cause: str | None) -> Reject:
    is_unread_avro = raw[:1] == b"\0" and raw == reject.raw
    return Reject(reject.where, cause or (_AVRO_HINT if is_unread_avro else reject.cause), raw)


def _with_bare_labels_wrapped(values: Texts, keys: Texts, field: str) -> Texts:
    """A record whose key is the id may hold just the label, such as `1` or `fraud`."""
    starts = values.offsets[:-1]
    if (values.data[starts[starts < len(values.data)]] == ord("{")).all():
        return values

    def wrapped(record: int) -> bytes:
        bare = _BARE_LABEL.fullmatch(values.raw(record)) if keys.raw(record) else None
        if not bare or bare[2] == b"null":
            return values.raw(record)
        return b"{%b:%b}" % (orjson.dumps(field), bare[1] or b'"%b"' % bare[2])

    return Texts.of(map(wrapped, range(len(values))))
