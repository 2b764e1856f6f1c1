"""Kafka's record batches (message format 2), unpacked and packed in compiled code.

kafka-python spends several microseconds on each record, more than learning from it takes.
The format is at https://kafka.apache.org/documentation/#recordbatch.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import crc32c
import numpy as np
from kafka import codec

from stream_clf.compiled import Bytes, IntMatrix, Ints, compiled, kernel
from stream_clf.errors import InputError
from stream_clf.features.texts import Texts, copy_bytes

from ..records import Fetched, Partition

_HEADER = struct.Struct(">qiibIhiqqqhii")
_LENGTH = struct.Struct(">8xi")
_MAGIC_AT, _CHECKED_FROM = 16, 21
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_DECOMPRESS = (None, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode)
_OFFSET, _TIMESTAMP, _KEY_START, _KEY_SIZE, _VALUE_START, _VALUE_SIZE = range(6)
_MOST_RECORD_OVERHEAD = 23
_MOST_BYTES = 2**24


class _Header(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    checksum: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer: int
    producer_epoch: int
    base_sequence: int
    records: int


def unpack(
    partition: Partition, log: bytes, start: int, aborted: Iterable[tuple[int, int]]
) -> tuple[Fetched, int]:
    """The committed records of a fetch from offset `start` on, and their last leader's epoch.

    `aborted` holds the first offset and the producer of each aborted transaction in `log`.
    """
    upcoming, aborting = sorted(aborted, reverse=True), set()
    bodies, layout, size, next_offset, epoch = [], list[int](), 0, start, -1
    for header, body in _batches(partition, log):
        next_offset, epoch = header.base_offset + header.last_offset_delta + 1, header.leader_epoch
        while upcoming and upcoming[-1][0] < next_offset:
            aborting.add(upcoming.pop()[1])
        if header.attributes & _CONTROL:
            # A producer has one transaction open at a time, so any marker of its ends that one.
            # Compaction may have emptied the marker, in which case its records are gone too.
            aborting.discard(header.producer)
        elif header.records and not (
            header.attributes & _TRANSACTIONAL and header.producer in aborting
        ):
            decompress = _DECOMPRESS[header.attributes & _CODEC]
            bodies.append(decompress(bytes(body)) if decompress else body)
            own_times = not header.attributes & _APPEND_TIME
            timestamp = header.base_timestamp if own_times else header.max_timestamp
            layout += len(bodies[-1]), header.records, header.base_offset, timestamp, own_times
            if (size := size + len(bodies[-1])) > _MOST_BYTES:
                break  # The rest is fetched again.
    data = np.frombuffer(b"".join(bodies), np.uint8)
    batches = np.array(layout, np.int64).reshape(-1, 5)
    table = np.empty((6, batches[:, 1].sum()), np.int64)
    if _locate_records(data, batches, table):
        raise InputError(f"{partition} holds a malformed record after offset {start}")
    table = table[:, np.searchsorted(table[_OFFSET], start) :]
    keys, values = (
        Texts.gather(data, table[at], table[at] + np.maximum(table[length], 0))
        for at, length in ((_KEY_START, _KEY_SIZE), (_VALUE_START, _VALUE_SIZE))
    )
    columns = table[_OFFSET], table[_TIMESTAMP], keys, values, table[_VALUE_SIZE] < 0
    return Fetched(partition, *columns, next_offset), epoch


def _batches(partition: Partition, log: bytes) -> Iterator[tuple[_Header, memoryview]]:
    view, at = memoryview(log), 0
    while at + _LENGTH.size <= len(view):
        end = at + _LENGTH.size + _LENGTH.unpack_from(view, at)[0]
        if end > len(view):
            return  # Brokers cut a fetch at a size, not at a batch's end.
        if view[at + _MAGIC_AT] != 2:
            raise InputError(
                f"{partition} holds records older than Kafka 0.11; use --client confluent"
            )
        header = _Header._make(_HEADER.unpack_from(view, at))
        if crc32c.crc32c(view[at + _CHECKED_FROM : end]) != header.checksum:
            raise InputError(f"{partition} is damaged at offset {header.base_offset}: bad checksum")
        yield header, view[at + _HEADER.size : end]
        at = end


@kernel
def _locate_records(data: Bytes, batches: IntMatrix, table: IntMatrix) -> int:
    """Fill a column of `table` for each record. Return 1 if one is malformed."""
    at = row = 0
    for batch in range(len(batches)):
        end = at + batches[batch, 0]
        for _ in range(batches[batch, 1]):
            size, at = _read_varint(data, at, end)
            if not 0 < size <= end - at:
                return 1
            record_end = at + size
            time_delta, at = _read_varint(data, at + 1, record_end)
            offset_delta, at = _read_varint(data, at, record_end)
            table[_OFFSET, row] = batches[batch, 2] + offset_delta
            table[_TIMESTAMP, row] = batches[batch, 3] + time_delta * batches[batch, 4]
            for part in range(_KEY_START, _VALUE_START + 1, 2):
                size, at = _read_varint(data, at, record_end)
                if size >= record_end - at:
                    return 1
                table[part, row], table[part + 1, row] = at, size
                at += max(size, 0)
            at, row = record_end, row + 1
        at = end
    return 0


@compiled
def _read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    zigzag = shift = 0
    while at < end and shift < 64:
        byte = int(np.int64(data[at]))
        zigzag |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            break
    return zigzag >> 1 ^ -(zigzag & 1), at


def pack(keys: Texts | None, values: Texts, limit: int) -> Iterator[tuple[int, memoryview]]:
    """Yield the counts and bodies of batches of at most `limit` bytes, or else of one record."""
    if keys is None:
        keys = Texts.blank(len(values))
    bounds = keys.offsets + values.offsets + _MOST_RECORD_OVERHEAD * np.arange(len(values) + 1)
    first = 0
    while first < len(values):
        last = max(first + 1, int(np.searchsorted(bounds, bounds[first] + limit, "right")) - 1)
        body = np.empty(bounds[last] - bounds[first], np.uint8)
        yield last - first, body[: _write_records(keys, values, first, last, body)].data
        first = last


@kernel
def _write_records(keys: Texts, values: Texts, first: int, last: int, body: Bytes) -> int:
    at = 0
    for i in range(first, last):
        key_size, value_size = _size(keys.offsets, i), _size(values.offsets, i)
        size = 3 + _varint_size(i - first) + _varint_size(key_size) + _varint_size(value_size)
        at = _write_varint(size + key_size + value_size, body, at)
        body[at] = body[at + 1] = 0  # No attributes, and the batch's own timestamp.
        at = _write_varint(i - first, body, at + 2)
        at = _write_varint(key_size if key_size else -1, body, at)
        at = copy_bytes(keys.data, keys.offsets[i], keys.offsets[i + 1], body, at)
        at = _write_varint(value_size, body, at)
        at = copy_bytes(values.data, values.offsets[i], values.offsets[i + 1], body, at)
        at = _write_varint(0, body, at)  # No headers.
    return at


@compiled
def _size(offsets: Ints, i: int) -> int:
    return int(offsets[i + 1] - offsets[i])


@compiled
def _varint_size(number: int) -> int:
    size = 1
    while number >> 7 * size - 1:
        size += 1
    return size


@compiled
def _write_varint(number: int, body: Bytes, at: int) -> int:
    zigzag = number << 1 ^ number >> 63
    while zigzag >= 0x80:
        body[at] = zigzag & 0x7F | 0x80
        zigzag, at = zigzag >> 7, at + 1
    body[at] = zigzag
    return at + 1
