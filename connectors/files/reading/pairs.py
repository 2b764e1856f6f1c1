"""LIBSVM's and Vowpal Wabbit's text: on each line a label, then pairs of name and value."""

import dataclasses
from typing import ClassVar

import numpy as np

from stream_clf.compiled import Bytes
from stream_clf.errors import InputError, UsageError
from stream_clf.features.distinct import distinct
from stream_clf.features.roles import DROP
from stream_clf.features.special_fields import SpecialFields
from stream_clf.features.texts import Texts, captured_texts
from stream_clf.features.writer import EventWriter
from stream_clf.limits import MAX_NAME_BYTES, MAX_RECORD_BYTES

from ...decoding import Parsed, causes_of
from .lines import split_lines
from .pair_lines import CAUSES, PairLines, read_pair_lines
from .table import json_members, json_objects
from .text import HEAD_BYTES, Block, HeadTooShort, TextFile

_CAPTURED = ("label", "importance", "tag")


class LibsvmFile(TextFile):
    has_namespaces: ClassVar[bool] = False

    def read_header(self, head: bytes, is_all: bool) -> int:
        self._name_fields()
        roles = self.fields.roles.by_field() | ({} if self.has_namespaces else {"qid": DROP})
        self._lines = PairLines(
            writer=EventWriter(),
            has_namespaces=self.has_namespaces,
            reads_words=self.has_namespaces and not _counts_words(head),
            special=SpecialFields(roles),
            name=np.empty(MAX_NAME_BYTES + 32, np.uint8),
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
        starts, ends, size = split_lines(data, is_last, comment=ord("#"))
        lines, count = self._lines, len(starts)
        lines.writer.start(count)
        lines.spans = np.empty((2 * len(_CAPTURED), count), np.int64)
        longest = min(int((ends - starts).max(initial=0)), MAX_RECORD_BYTES)
        if len(lines.seen) <= longest:
            lines.seen = np.zeros(max(1 << longest.bit_length(), 64), np.int64)
        problems, done = np.zeros(count, np.int64), 0
        while (done := read_pair_lines(lines, data, starts, ends, done, problems)) < count:
            lines.writer.grow()
        spans = lines.spans[:, : lines.writer.event_count]
        captured = captured_texts(_CAPTURED, data, spans)
        if self._has_label_sets or ord(",") in captured["label"].data:
            captured["label"] = self._label_sets(captured["label"])
        parsed = Parsed(lines.writer.events(), captured, causes_of(problems, CAUSES))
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


def _counts_words(head: bytes) -> bool:
    """Whether a name stands both bare and with a value, as `a` and `a:2` do."""
    whole_lines = head.split(b"\n")[: -1 if len(head) >= HEAD_BYTES else None]
    words = set(b" ".join(line.partition(b"|")[2] for line in whole_lines).split())
    return any(word.partition(b":")[0] in words for word in words if b":" in word)
