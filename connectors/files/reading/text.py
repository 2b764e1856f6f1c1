"""Reads a text file in blocks of whole records. Each text format adds its own parsing."""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from stream_clf.compiled import Bytes, Ints
from stream_clf.errors import InputError
from stream_clf.features.times import evident_date_order
from stream_clf.limits import MAX_RECORD_BYTES, TOO_LONG

from ...decoding import Parsed
from ...fields import Fields
from .lines import count_newlines
from .reader import WHOLE, FileReader, Mark, Piece, Span, holds_middle
from .streams import Stream

BLOCK_BYTES = 4 * 2**20
HEAD_BYTES = 2**18
"""How a file is written is settled from this much of it, never from a later row."""

_KEPT_OF_LONG_LINE = 1024
# Words and categories take many times the room of their text, and should stay in the cache.
_ENTRIES_PER_BLOCK = 400_000


class Block(NamedTuple):
    parsed: Parsed
    starts: Ints
    ends: Ints
    """Where each record stands in the data."""
    size: int
    """How much of the data was used. The rest comes again, with more behind it."""
    is_cut: bool = False
    """Whether whole records were left for the next block."""


class HeadTooShort(Exception):
    """The header, or the first record, goes on behind the head."""


def _is_utf8(head: bytes) -> bool:
    whole_lines = head[: head.rfind(b"\n") + 1]
    return whole_lines.decode(errors="ignore").encode() == whole_lines


class TextFile(FileReader):
    has_record_per_line = True

    def __init__(self, stream: Stream, fields: Fields, spellings: dict[str, str]) -> None:
        super().__init__(stream, fields, spellings)
        self._head, self._body_start = self._read_head()
        self._digest = xxhash.xxh3_128(self._head[: self._body_start])
        if not self._head.strip():
            self.notes.append("it is empty")
        if not _is_utf8(self._head):
            self.notes.append(
                "it is not UTF-8, so its accented letters show wrongly; save it as UTF-8"
            )
        self._done = 0
        self._line: int | None = 1 + self._head.count(b"\n", 0, self._body_start)
        self._offset = self._body_start
        self._buffer = np.frombuffer(bytearray(self._head[self._body_start :]), np.uint8)
        self._filled = len(self._buffer)
        self._left: int | None = None
        self._fitting_bytes = HEAD_BYTES
        if self.fields.time and not self.fields.date_order and self._filled:
            self._settle_date_order(self.fields.time)

    @abstractmethod
    def read_header(self, head: bytes, is_all: bool) -> int:
        """Learn from its start how the file is written. Return where its records begin."""

    @abstractmethod
    def parse(self, data: Bytes, is_last: bool) -> Block:
        """Read the whole records at the start of `data`."""

    @abstractmethod
    def as_json(self, data: Bytes, block: Block) -> list[bytes]:
        """The block's events as JSON objects."""

    def _read_head(self) -> tuple[bytes, int]:
        head = self.stream.read(HEAD_BYTES)
        if b"\0" in head[:1024] and head.count(b"\0", 0, 1024) > 2:
            raise InputError(
                f"{self.name} is no UTF-8 text: it may be a workbook, an archive, or UTF-16 "
                "without a byte-order mark; save it as UTF-8 CSV, JSON Lines or Parquet"
            )
        is_all = self.stream.location.size is not None and len(head) < HEAD_BYTES
        while True:
            try:
                return head, self.read_header(head, is_all)
            except HeadTooShort:
                if len(head) > MAX_RECORD_BYTES:
                    raise InputError(
                        f"{self.name}: its header or first record is {TOO_LONG}"
                    ) from None
                more = self.stream.read(max(len(head), HEAD_BYTES))
                head, is_all = head + more, not more

    def _settle_date_order(self, field: str) -> None:
        times = self.parse(self._buffer, False).parsed.captured.get(field)
        if times is not None and (order := evident_date_order(times)):
            self.fields = dataclasses.replace(self.fields, date_order=order)
            self.notes.append(f"dates in {field!r} are read in the order {order}")

    def pieces(self, span: Span, after: Mark | None) -> Iterator[Piece]:
        if span != WHOLE:
            if self.stream.is_plain and self.has_record_per_line:
                self._narrow_to(span)
            elif not holds_middle(span):
                return
        if after is not None:
            self._skip_to(after)
        for data, block, line, offset in self._blocks():
            yield self._piece(data, block, line, offset)

    def json_pieces(self) -> Iterator[tuple[list[bytes], Piece]]:
        for data, block, line, offset in self._blocks():
            yield self.as_json(data, block), self._piece(data, block, line, offset)

    def _piece(self, data: Bytes, block: Block, line: int | None, offset: int) -> Piece:
        locate = functools.partial(self._locate, data, block, line, offset)
        return Piece(block.parsed, locate, self._mark(), self.stream.bytes_done)

    def _mark(self) -> Mark:
        return Mark(self._done, self._digest.hexdigest())

    def _blocks(self) -> Iterator[tuple[Bytes, Block, int | None, int]]:
        """Each block, with its data and the line and the byte at which that starts."""
        is_last = False
        while True:
            data, line, offset = self._buffer[: self._filled], self._line, self._offset
            block = self.parse(data, is_last)
            self._account(data[: block.size])
            entries = len(block.parsed.events.keys)
            self._fitting_bytes = max(block.size * _ENTRIES_PER_BLOCK // (entries + 1), HEAD_BYTES)
            if not block.size and len(data) > MAX_RECORD_BYTES + 1:
                data, block = self._skip_long_line(block)
            if len(block.starts):
                yield data, block, line, offset
            self._discard(block.size)
            if block.is_cut:
                continue
            if is_last:
                return
            is_last = not self._read_more()
            if is_last and self._left is not None and self._filled:
                raise InputError(
                    f"{self.name} has a quoted line break near byte {self._offset:,}, where it "
                    "was split; compress it, or split it into files, so that each is read whole"
                )

    def _account(self, data: Bytes) -> None:
        self._digest.update(data.data)
        self._done += len(data)
        self._offset += len(data)
        if self._line is not None:
            self._line += count_newlines(data)

    def _discard(self, size: int) -> None:
        self._filled -= size
        self._buffer[: self._filled] = self._buffer[size : size + self._filled]

    def _read_more(self) -> bool:
        room = max(min(BLOCK_BYTES, self._fitting_bytes), self._filled)
        if len(self._buffer) < self._filled + room:
            self._buffer = np.concatenate(
                [self._buffer[: self._filled], np.empty(2 * room, np.uint8)]
            )
        room = room if self._left is None else min(room, self._left)
        size = self.stream.fill(self._buffer[self._filled :][:room].data) if room else 0
        self._filled += size
        if self._left is not None:
            self._left -= size
        return size > 0

    def _take(self, size: int) -> None:
        self._account(self._buffer[:size])
        self._discard(size)

    def _skip_long_line(self, empty: Block) -> tuple[Bytes, Block]:
        """Pass over a line without holding it, and reject its start."""
        if not self.has_record_per_line:
            raise InputError(f"{self.name} line {self._line}: a record is {TOO_LONG}")
        start = self._buffer[:_KEPT_OF_LONG_LINE].copy()
        while (end := self._buffer[: self._filled].tobytes().find(b"\n")) < 0:
            self._take(self._filled)
            if not self._read_more():
                break
        self._take(end + 1)
        parsed = empty.parsed._replace(causes={0: TOO_LONG})
        return start, Block(parsed, np.array([0]), np.array([len(start)]), 0)

    def _skip_to(self, mark: Mark) -> None:
        while self._done < mark.done and (self._filled or self._read_more()):
            self._take(min(self._filled, mark.done - self._done))
        if self._mark() != mark:
            raise self.changed()

    def _narrow_to(self, span: Span) -> None:
        size = (self.stream.location.size or 0) - self.stream.skipped
        start, end = (
            self._line_start(self._body_start + int(fraction * (size - self._body_start)))
            for fraction in span
        )
        self.stream.seek(start)
        self._filled, self._offset = 0, start
        self._left = end - start if end < size else None
        if start > self._body_start:
            self._line = None
        if start == end:
            self._left = 0

    def _line_start(self, offset: int) -> int:
        """The first start of a line at or after `offset`."""
        if offset == self._body_start:
            return offset
        offset -= 1
        self.stream.seek(offset)
        while (more := self.stream.read(2**16)) and b"\n" not in more:
            offset += len(more)
        return offset + more.find(b"\n") + 1

    def _locate(
        self, data: Bytes, block: Block, line: int | None, offset: int, records: list[int]
    ) -> Iterator[tuple[str, bytes]]:
        count_to = 0
        spans = block.starts[records].tolist(), block.ends[records].tolist()
        for start, end in zip(*spans, strict=True):
            if line is None:  # in a later part of a split file
                place = f"byte {self.stream.skipped + offset + start}"
            else:
                line += count_newlines(data[count_to:start])
                place, count_to = f"line {line}", start
            raw = data[
                start : end if end - start <= MAX_RECORD_BYTES else start + _KEPT_OF_LONG_LINE
            ]
            yield f"{self.name} {place}", raw.tobytes().rstrip(b"\r\n")
