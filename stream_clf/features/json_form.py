"""Reads JSON records that differ only in their values, as most streams' do, like a table's rows."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..compiled import Bytes, FloatMatrix, Ints, State, compiled, inlined
from ..compiled.bytewise import find_either, first_bytes, word_at
from ..compiled.lanes import WIDTH
from .json_reader import JsonReader, JsonRecords
from .json_text import QUOTE, is_null, scan_bare_value
from .keys import field_keys
from .numbers import ShortNumbers
from .roles import BY_VALUE, DROP, Roles
from .texts import Texts

# A name has the colon behind it.
_NAME_OR_VALUE = re.compile(rb'"(?:[^"\\]|\\.)*+"(\s*:)?|[-+.\w]++')
_LONGEST_RECORD = 2**18
# A form is drawn up in Python, so not often.
_RECORDS_PER_FORM = 2048
_PADDING = bytes(16)


class _Blank(NamedTuple):
    name: bytes
    role: int
    capture: int
    is_string: bool
    is_listed: bool


class Form(State):
    """A record with its values left blank. Blank `i` follows `prints[i]`, and a print ends it."""

    prints: Texts
    names: Texts
    keys: Ints
    roles: Ints
    captures: Ints
    is_listed: Ints
    slots: Ints
    """Each blank's place in the matrix, or -1."""
    numbers: ShortNumbers
    starts: Ints
    ends: Ints
    """Where the current record has the value of each place in the matrix."""

    @classmethod
    def of(cls, record: bytes, roles: Roles, capture: Sequence[str]) -> Self:
        """The record must have been read without a problem. Some have no form, and so no blanks."""
        spans = [found.span() for found in _NAME_OR_VALUE.finditer(record) if not found[1]]
        try:
            members = json.loads(record.decode(), object_pairs_hook=tuple, parse_int=float)
            blanks = list(_blanks(members, "", BY_VALUE, roles, capture))
        except ValueError:
            blanks = []
        if len({blank.name for blank in blanks}) != len(spans):  # or a name is repeated
            blanks, spans = [], []
        names = Texts.of(blank.name for blank in blanks)
        in_matrix = np.array([b.role == BY_VALUE and not b.is_string for b in blanks], bool)
        bounds = [0, *(bound for span in spans for bound in span), len(record)]
        prints = [record[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
        starts, ends = np.empty((2, np.count_nonzero(in_matrix)), np.int64)
        return cls(
            prints=Texts.of([*prints, _PADDING]),
            names=names,
            keys=field_keys(names),
            roles=[blank.role for blank in blanks],
            captures=[blank.capture for blank in blanks],
            is_listed=[blank.is_listed for blank in blanks],
            slots=np.where(in_matrix, np.cumsum(in_matrix) - 1, -1),
            numbers=ShortNumbers(len(starts)),
            starts=starts,
            ends=ends,
        )

    def columns(self) -> list[str]:
        return self.names.take(np.flatnonzero(self.slots >= 0)).to_list()

    @inlined
    def after_print(self, i: int, data: Bytes, at: int, end: int) -> int:
        """Where print `i` ends if it stands at `at`, or else -1."""
        own, start, stop = self.prints.data, self.prints.offsets[i], self.prints.offsets[i + 1]
        if stop - start > end - at:
            return -1
        while True:
            size = min(stop - start, 16)
            low, high = first_bytes(
                word_at(data, at) ^ word_at(own, start),
                word_at(data, at + 8) ^ word_at(own, start + 8),
                size,
            )
            if low | high:
                return -1
            at, start = at + size, start + size
            if start == stop:
                return at


def _blanks(
    members: Any, prefix: str, inherited: int, roles: Roles, capture: Sequence[str]
) -> Iterator[_Blank]:
    """Of a list, or of an object as a tuple of pairs."""
    is_list = isinstance(members, list)
    for key, value in enumerate(members) if is_list else members:
        name, is_nested = f"{prefix}{key}", isinstance(value, tuple | list)
        role = DROP if inherited == DROP or name in capture else roles.of(name)
        if any((name + "." * is_nested).startswith(f"{field}.") for field in capture):
            raise ValueError("only a single value can be captured from a blank")
        if is_nested:
            yield from _blanks(value, f"{name}.", role, roles, capture)
        else:
            place = capture.index(name) if name in capture else -1
            yield _Blank(name.encode(), role, place, isinstance(value, str), is_list)


class FormReader(JsonReader):
    """A record that fits the form has its numbers in a matrix. Any other is read as usual."""

    form: Form
    uses_form: bool
    matrix: FloatMatrix
    fits: int

    def __init__(
        self, roles: Roles, capture: Sequence[str] = (), keeps_order: bool = False
    ) -> None:
        """A matrix puts numbers before text, so a reader that `keeps_order` draws up no form."""
        super().__init__(roles, capture)
        self._keeps_order = keeps_order
        self._roles, self._columns, self._read_since = roles, list[str](), 0
        self.form = Form.of(b"{}", roles, self.capture)

    def read(self, data: Bytes, starts: Ints, ends: Ints) -> JsonRecords:
        width, sizes = len(self._columns), ends - starts
        # A matrix for records far smaller than the form would be out of all proportion.
        self.uses_form = len(self.form.keys) > 0 and len(starts) * width <= sizes.sum()
        self.matrix = np.empty((len(starts) + WIDTH, width * self.uses_form))
        fits_before = self.fits
        events, captured, problems = super().read(data, starts, ends)
        if self.fits > fits_before:
            events = events.with_matrix(self._columns, self.matrix[: len(events)])
        self._read_since += len(starts)
        if self._read_since >= _RECORDS_PER_FORM and not self._keeps_order:
            sound = np.flatnonzero((problems == 0) & (sizes <= _LONGEST_RECORD))
            if len(sound) and 2 * self.fits < self._read_since:
                last = data[starts[sound[-1]] : ends[sound[-1]]].tobytes()
                self.form = Form.of(last, self._roles, self.capture)
                self._columns = self.form.columns()
            self.fits = self._read_since = 0
        return JsonRecords(events, captured, problems)

    @compiled
    def _read(self, data: Bytes, start: int, end: int) -> int:
        if self.uses_form and end + 16 <= len(data) and self._fill_in(data, start, end):
            self.fits += 1
            return 0
        self._clear_record()
        for slot in range(self.matrix.shape[1]):
            self.matrix[self.writer.event_count, slot] = math.nan
        return self._flatten(data, start, end)

    @compiled
    def _fill_in(self, data: Bytes, at: int, end: int) -> bool:
        """Read the record and return True, if it fits."""
        form, record = self.form, data[:end]
        for i, slot in enumerate(form.slots):
            start = form.after_print(i, data, at, end)
            if not 0 <= start < end:
                return False
            if slot >= 0 and data[start] != QUOTE:
                closer = form.prints.data[form.prints.offsets[i + 1]]
                stop = at = find_either(record, start, closer, closer)
                if at == start:
                    return False
                is_missing = is_null(word_at(data, start)) & (at == start + 4)
                stop -= 4 * is_missing
            else:
                stop, at = start, self._read_blank(i, data, start, end)
                if at < 0:
                    return False
            if slot >= 0:
                form.numbers.note(slot, data, start, stop)
                form.starts[slot], form.ends[slot] = start, stop
        return form.after_print(len(form.slots), data, at, end) == end and self._read_numbers(data)

    @compiled
    def _read_blank(self, i: int, data: Bytes, at: int, end: int) -> int:
        form = self.form
        if form.is_listed[i] and form.roles[i] != DROP:
            return -1
        name, key = form.names.data[form.names.offsets[i] : form.names.offsets[i + 1]], form.keys[i]
        field = len(name), key
        return self._read_value(data, at, end, name, key, field, form.roles[i], form.captures[i])

    @compiled
    def _read_numbers(self, data: Bytes) -> bool:
        # The last lanes may reach into the rows to come.
        form, numbers = self.form, self.matrix[self.writer.event_count]
        if form.numbers.read(len(numbers), numbers):
            return True
        for slot in range(len(numbers)):
            if numbers[slot] != numbers[slot] and form.starts[slot] < form.ends[slot]:
                numbers[slot], stop = scan_bare_value(data, form.starts[slot], form.ends[slot])
                if stop != form.ends[slot]:
                    return False
        return True
