"""JSON objects: one on each line, in an array, or spread over lines."""

import contextlib
import difflib
import json
import re
from collections.abc import Iterator

import numpy as np

from stream_clf.compiled import Bytes, Ints, kernel
from stream_clf.errors import InputError
from stream_clf.features.json_reader import PROBLEMS

from ...decoding import Parsed, causes_of, json_field_names, json_reader
from ...fields import no_such_field, with_parents
from .lines import SPACE, split_lines
from .reader import WHOLE, Mark, Piece, Span
from .text import Block, HeadTooShort, TextFile

_QUOTE, _BACKSLASH, _COMMA, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,]{}'
_ARRAY = re.compile(rb"\s*\[(?=\s*(\{|\]\s*$|$))")
_SPREAD_OBJECT = re.compile(rb'\s*\{[ \t\r]*\n\s*"')
_MEMBER = re.compile(r'\s*[{,]\s*"([^"\\]*)"\s*:\s*(\[(?=\s*\{))?')
_NAMES_OF_RECORDS = ("data", "records", "rows", "results", "events", "items")
_RECORDS_SEARCHED_FOR_NAMES = 200


class JsonFile(TextFile):
    def read_header(self, head: bytes, is_all: bool) -> int:
        array = _ARRAY.match(head)
        body_start = array.end() if array else self._wrapped_start(head)
        self._is_array, self._is_wrapped = body_start > 0, body_start > 0 and not array
        self.has_record_per_line = not self._is_array and not _SPREAD_OBJECT.match(head)
        body = np.frombuffer(head, np.uint8)[body_start:]
        starts, ends, _ = self._split(body, is_all)
        if not len(starts) and not is_all:
            raise HeadTooShort
        spans = zip(starts[:_RECORDS_SEARCHED_FOR_NAMES], ends, strict=False)
        self._names = json_field_names(body[start:end].tobytes() for start, end in spans)
        self.fields = self.fields.spelled_as(self._names)
        self._reader = json_reader(self.fields)
        absent = self.fields.absent_from(self._names) if self._names else {}
        others = with_parents(self._names).keys() - set(self.fields.captured())
        for name, option in absent.items():
            # A field may first appear late, so only a likely slip is refused at once.
            is_slip = is_all or difflib.get_close_matches(name, others, cutoff=0.8)
            if is_slip and not self._occurs(name, head):
                raise no_such_field(self.name, name, option, self._names)
            if name not in self.fields.captured():
                self.notes.append(f"its first records have no field {name!r} for {option}")
        self._unseen = {n: option for n, option in absent.items() if n in self.fields.captured()}
        return body_start

    def _wrapped_start(self, head: bytes) -> int:
        """Where the records start in a file such as {"count": 2, "data": [...]}, or 0."""
        if self.stream.location.size is None or self.name.endswith((".jsonl", ".ndjson")):
            return 0
        # Events with a list of items are no such file: several on their lines, or one with a label.
        if re.search(rb"\}[ \t\r]*\n\s*\{", head):
            return 0
        text, at, labels = head.decode("latin-1"), 0, with_parents(self.fields.label)
        with contextlib.suppress(ValueError, RecursionError):
            while (member := _MEMBER.match(text, at)) and member[1] not in labels:
                if member[2] and member[1] in _NAMES_OF_RECORDS:
                    self.notes.append(f"the records are those in {member[1]!r}")
                    return member.end()
                at = json.JSONDecoder().raw_decode(text, member.end() - bool(member[2]))[1]
        return 0

    @staticmethod
    def _occurs(name: str, head: bytes) -> bool:
        return f'"{name.rpartition(".")[2]}"'.encode() in head

    def pieces(self, span: Span, after: Mark | None) -> Iterator[Piece]:
        for piece in super().pieces(span, after):
            captured = piece.parsed.captured
            self._unseen = {n: o for n, o in self._unseen.items() if not len(captured[n].data)}
            yield piece
        for name, option in self._unseen.items() if span == WHOLE and after is None else ():
            raise no_such_field(self.name, name, option, self._names)

    def parse(self, data: Bytes, is_last: bool) -> Block:
        starts, ends, size = self._split(data, is_last)
        events, captured, problems = self._reader.read(data, starts, ends)
        return Block(Parsed(events, captured, causes_of(problems, PROBLEMS)), starts, ends, size)

    def as_json(self, data: Bytes, block: Block) -> list[bytes]:
        text, causes = data.tobytes(), block.parsed.causes
        spans = enumerate(zip(block.starts.tolist(), block.ends.tolist(), strict=True))
        return [text[start:end].strip() for record, (start, end) in spans if record not in causes]

    def _split(self, data: Bytes, is_last: bool) -> tuple[Ints, Ints, int]:
        if self.has_record_per_line:
            return split_lines(data, is_last)
        starts, ends = np.empty((2, len(data) // 2 + 1), np.int64)
        count = _split_values(data, is_last, self._is_wrapped, starts, ends)
        size = int(ends[count - 1]) if count else 0
        if is_last and self._is_array and _CLOSE_LIST not in data[size:]:
            raise InputError(f"{self.name} is cut short: its array never closes; copy it again")
        return starts[:count], ends[:count], len(data) if is_last else size


@kernel
def _split_values(data: Bytes, is_last: bool, one_array: bool, starts: Ints, ends: Ints) -> int:
    """Find the values that commas, spaces or an array's own brackets part."""
    count = depth = at = 0
    start = -1
    in_string = False
    while at < len(data):
        byte = data[at]
        if in_string:
            in_string = byte != _QUOTE
            at += byte == _BACKSLASH
        elif depth == 0 and (byte <= SPACE or byte == _COMMA or byte == _CLOSE_LIST):  # noqa: SIM109
            if start >= 0:
                starts[count], ends[count], start = start, at, -1
                count += 1
            if byte == _CLOSE_LIST and one_array:
                break
        else:
            start = at if start < 0 else start
            in_string = byte == _QUOTE
            depth += byte | 32 == _OPEN_OBJECT  # the bit makes [ and { alike
            if byte | 32 == _CLOSE_OBJECT and depth:
                depth -= 1
                if depth == 0:
                    starts[count], ends[count], start = start, at + 1, -1
                    count += 1
        at += 1
    if is_last and start >= 0:
        starts[count], ends[count] = start, len(data)
        count += 1
    return count
