"""LIBSVM's and Vowpal Wabbit's text: on each line a label, then pairs of name and value."""

import dataclasses
from typing import ClassVar

import numpy as np

from stream_clf.compiled import Bytes, IntMatrix, Ints, State, compiled, kernel
from stream_clf.errors import InputError, UsageError
from stream_clf.features.distinct import distinct
from stream_clf.features.keys import EMPTY_HASH, field_hashes, hash_byte, number_key
from stream_clf.features.numbers import scan_number
from stream_clf.features.roles import BY_VALUE, DROP
from stream_clf.features.texts import Texts
from stream_clf.features.writer import EventWriter
from stream_clf.limits import LONG_NAME, MAX_NAME_BYTES, MAX_RECORD_BYTES, TOO_LONG, TOO_WIDE

from ...decoding import Parsed, causes_of
from .lines import SPACE, split_lines
from .table import json_members, json_objects
from .text import Block, HeadTooShort, TextFile

_BAR, _COLON, _HASH, _APOSTROPHE, _DOT = b"|:#'."
_CAPTURED = ("label", "importance", "tag")
_WIDE, _LONG, _LONG_NAME, _NO_BAR, _BAD_LABEL, _BAD_PAIR = range(1, 7)
_CAUSES = {
    _WIDE: TOO_WIDE,
    _LONG: TOO_LONG,
    _LONG_NAME: LONG_NAME,
    _NO_BAR: "no | before the features",
    _BAD_LABEL: "expected a class, an importance and a tag before the first |; costs are not read",
    _BAD_PAIR: "expected name:number",
}


class LibsvmFile(TextFile):
    has_namespaces: ClassVar[bool] = False

    def read_header(self, head: bytes, is_all: bool) -> int:
        self._name_fields()
        roles = self.fields.roles.by_field() | ({} if self.has_namespaces else {"qid": DROP})
        self._lines = _Lines(
            writer=EventWriter(),
            has_namespaces=self.has_namespaces,
            special_hashes=field_hashes(Texts.of(roles))[0],
            special_roles=np.array(list(roles.values()), np.int64),
            name=np.empty(MAX_NAME_BYTES + 2, np.uint8),
        )
        self._has_label_sets = False
        block = self.parse(np.frombuffer(head, np.uint8), is_all)
        if not len(block.starts) and not is_all:
            raise HeadTooShort
        labels, importances, tags = (block.parsed.captured[name].data for name in _CAPTURED)
        self._has_label_sets = ord(",") in labels
        if len(importances):
            self.publishing_notes.append("consume it with --weight importance")
        if len(tags):
            self.fields = dataclasses.replace(self.fields, id="tag")
            self.publishing_notes.append("consume it with --id tag")
            if is_all and self.fields.needs_label and not len(labels):
                raise InputError(
                    f"{self.name} has tags but no labels; a label needs a space before |"
                )
        return 0

    def _name_fields(self) -> None:
        fields, is_vw = self.fields, self.has_namespaces
        allowed = {"label", *fields.optional, *(_CAPTURED if is_vw else ())}
        for name in set(fields.captured()) - allowed:
            known = "label, importance and tag" if is_vw else "label"
            raise UsageError(f"{self.name} has no field {name!r}; beside features it has {known}")
        weight = "importance" if is_vw else fields.weight
        self.fields = dataclasses.replace(fields, label=("label",), weight=weight)

    def parse(self, data: Bytes, is_last: bool) -> Block:
        starts, ends, size = split_lines(data, is_last, comment=_HASH)
        lines, count = self._lines, len(starts)
        lines.writer.start(count)
        lines.spans = np.empty((2 * len(_CAPTURED), count), np.int64)
        longest = min(int((ends - starts).max(initial=0)), MAX_RECORD_BYTES)
        if len(lines.seen) <= longest:
            lines.seen = np.zeros(max(1 << longest.bit_length(), 64), np.int64)
        problems, done = np.zeros(count, np.int64), 0
        while (done := _read_lines(lines, data, starts, ends, done, problems)) < count:
            lines.writer.grow()
        spans = lines.spans[:, : lines.writer.event_count]
        captured = {
            name: Texts.gather(data, spans[2 * i], spans[2 * i + 1])
            for i, name in enumerate(_CAPTURED)
        }
        if self._has_label_sets or ord(",") in captured["label"].data:
            captured["label"] = self._label_sets(captured["label"])
        parsed = Parsed(lines.writer.events(), captured, causes_of(problems, _CAUSES))
        return Block(parsed, starts, ends, size)

    def _label_sets(self, labels: Texts) -> Texts:
        """Labels such as 1,3 as JSON lists."""
        codes, spellings = distinct(labels)
        return Texts.of(
            b'["%b"]' % text.replace(b",", b'","')
            if b"," in text or (text and self._has_label_sets)
            else text
            for text in spellings
        ).take(codes)

    def as_json(self, data: Bytes, block: Block) -> list[bytes]:
        return json_objects(block.parsed.captured, [json_members(block.parsed.events)])


class VowpalWabbitFile(LibsvmFile):
    has_namespaces = True


class _Lines(State):
    writer: EventWriter
    has_namespaces: bool
    special_hashes: Ints
    special_roles: Ints
    spans: IntMatrix
    name: Bytes
    seen: Ints
    """A hash table of the line's entries, each plus `line_mark`, which spares clearing it."""
    line_mark: int

    @compiled
    def read_line(self, data: Bytes, start: int, end: int) -> int:
        self.line_mark += 1 << 24
        at = self._read_label(data, start, end)
        if at < 0:
            return -at
        prefix, prefix_hash, prefix_role, scale = 0, EMPTY_HASH, BY_VALUE, 1.0
        while at < end:
            byte = data[np.uint64(at)]
            if byte <= SPACE:
                at += 1
                continue
            if byte == _HASH and not self.has_namespaces:
                break
            is_namespace = byte == _BAR and self.has_namespaces
            if is_namespace:
                at, prefix, prefix_hash, prefix_role = at + 1, 0, EMPTY_HASH, BY_VALUE
            at, size, name_hash = self._read_name(data, at, end, prefix, prefix_hash)
            if size > MAX_NAME_BYTES:
                return _LONG_NAME
            role = prefix_role
            for i in range(len(self.special_hashes)):
                role = self.special_roles[i] if self.special_hashes[i] == name_hash else role
            value, first, is_number = 1.0, at, True
            if at < end and data[np.uint64(at)] == _COLON:
                first = at + 1
                value, stop = scan_number(data, first, end)
                at = _word_end(data, stop, end)
                is_number = first < stop == at
            if at == first and not (self.has_namespaces and is_number):
                return _BAD_PAIR
            if is_namespace:
                if not is_number:
                    return _BAD_PAIR
                scale, prefix_role = value, role
                if size:
                    self.name[size] = _DOT
                    prefix, prefix_hash = size + 1, hash_byte(name_hash, _DOT)
            elif role != DROP:
                if not is_number or (role != BY_VALUE and at > first):
                    entries = self.writer.entry_count
                    value = self.writer.add_text(self.name[:size], name_hash, role, data[first:at])
                    if (
                        role == BY_VALUE
                        and self.writer.entry_count > entries
                        and not self.has_namespaces
                    ):
                        return _BAD_PAIR
                self._add(size, name_hash, value * scale)
        return 0

    @compiled
    def _read_name(
        self, data: Bytes, at: int, end: int, size: int, name_hash: int
    ) -> tuple[int, int, int]:
        while at < end and size <= MAX_NAME_BYTES:
            byte = data[np.uint64(at)]
            if byte <= SPACE or byte == _COLON or (byte == _BAR and self.has_namespaces):
                break
            self.name[np.uint64(size)] = byte
            at, size, name_hash = at + 1, size + 1, hash_byte(name_hash, byte)
        return at, size, name_hash

    @compiled
    def _add(self, size: int, name_hash: int, value: float) -> None:
        """The values of a feature that a line repeats add up."""
        writer, key, mask = self.writer, number_key(name_hash), len(self.seen) - 1
        first, slot = writer.starts[writer.event_count], key >> 2 & mask
        while self.seen[slot] >= self.line_mark:
            entry = first + self.seen[slot] - self.line_mark
            if writer.keys[entry] == key:
                writer.values[entry] += value
                return
            slot = (slot + 1) & mask
        entry = writer.entry_count
        writer.add_number(self.name[:size], name_hash, value)
        if writer.entry_count > entry:
            self.seen[slot] = self.line_mark + entry - first

    @compiled
    def _read_label(self, data: Bytes, at: int, end: int) -> int:
        """Capture what stands before the features. Return where they start, or minus a problem."""
        event, words = self.writer.event_count, 0
        for row in range(len(self.spans)):
            self.spans[row, event] = 0
        while True:
            while at < end and data[at] <= SPACE:
                at += 1
            stop = _word_end(data, at, end)
            if stop == at:
                return -_NO_BAR if self.has_namespaces and at == end else at
            is_tag = data[at] == _APOSTROPHE or (stop < end and data[stop] == _BAR)
            part = 2 if is_tag and self.has_namespaces else words if words < 2 else 3
            for position in range(at, stop if part != 2 else at):
                if data[position] == _COLON:
                    return -_BAD_LABEL if self.has_namespaces else at
            if part == 1 and np.isnan(scan_number(data, at, stop)[0]):
                part = 2
            if part < 3:  # a third number is the base prediction, of no use here
                self.spans[2 * part, event] = at + (data[at] == _APOSTROPHE)
                self.spans[2 * part + 1, event] = stop
            if not self.has_namespaces:
                return stop
            at, words = stop, words + 1


@compiled
def _word_end(data: Bytes, at: int, end: int) -> int:
    while at < end and data[np.uint64(at)] > SPACE and data[np.uint64(at)] != _BAR:
        at += 1
    return at


@kernel
def _read_lines(
    lines: _Lines, data: Bytes, starts: Ints, ends: Ints, first: int, problems: Ints
) -> int:
    writer = lines.writer
    for record in range(first, len(starts)):
        start, end = starts[record], ends[record]
        problem = _LONG if end - start > MAX_RECORD_BYTES else lines.read_line(data, start, end)
        if problem or not writer.is_whole():
            problems[record] = max(writer.give_up(), problem)
            if writer.overflowed:
                return record
        else:
            writer.keep_event()
    return len(starts)
