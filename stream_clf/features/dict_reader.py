"""Reads a dict of plain values in place, to the same effect as its JSON."""

import math

import numpy as np

from ..compiled import Bytes, Floats, IntMatrix, Ints, State, compiled, inlined, scratch
from ..compiled.foreign import (
    TYPE_OFFSET,
    Py_IncRef,
    PyDict_Next,
    PyErr_Clear,
    PyFloat_AsDouble,
    PyList_GetItem,
    PyList_SetItem,
    PyList_Size,
    PyLong_AsLongLongAndOverflow,
    PyType_IsSubtype,
    PyUnicode_AsUTF8AndSize,
    array_at,
    int_at,
    start_of,
)
from ..limits import MAX_NAME_BYTES, MAX_RECORD_BYTES
from .keys import key_of
from .roles import BY_VALUE, DROP, Roles
from .special_fields import SpecialFields
from .texts import LONGEST_DECIMAL, copy_bytes, write_decimal
from .vocabulary import Vocabulary
from .writer import EventWriter

# Reading none of these runs Python code, so nothing can change a dict while it is read.
_NUMBER_TYPES = (np.float64, bool, np.float32, np.int64, np.int32, np.uint8, np.bool_)
_NUMBER_TYPE_IDS = np.array([id(kind) for kind in _NUMBER_TYPES])
# JSON takes at most six bytes for one, so within this no limit on a record can be reached.
_MOST_BYTES = MAX_RECORD_BYTES // 8
_BYTES_OF_A_NUMBER = 8
_EVENTS_TO_REMEMBER_KEYS = 1024
_DEEPEST = 8
_DOT = ord(".")
_UNUSUAL, _NO_SLOT = -2, -1
# The words of a level of nesting, the first of which `PyDict_Next` moves on.
_NEXT, _HOLDER, _NAME_SIZE, _FIELD_KEY, _ROLE = range(5)
_POSITION, _KEY, _VALUE, _RESULT = range(0, 32, 8)


class DictReader(State):
    """A number whose feature has one of the first slots goes to `numbers`; all else is written."""

    writer: EventWriter
    numbers: Floats
    special: SpecialFields
    # Key objects that came before, by open addressing over rows of (address, slot).
    seen: IntMatrix
    is_seen: Bytes
    # A list of them, which keeps their addresses from being used again.
    kept: int
    events: int
    size: int
    dict_type: int = id(dict)
    list_type: int = id(list)
    str_type: int = id(str)
    int_type: int = id(int)
    float_type: int = id(float)
    none: int = id(None)
    number_types: Ints
    cursor: Ints = scratch(4)
    levels: IntMatrix = scratch(_DEEPEST, 5)
    name: Bytes = scratch(MAX_NAME_BYTES + 1 + LONGEST_DECIMAL)
    digits: Bytes = scratch(2 * LONGEST_DECIMAL)

    def __init__(self, roles: Roles, slots: int) -> None:
        self._kept = [None] * slots
        super().__init__(
            writer=EventWriter(),
            numbers=np.full(slots, np.nan),
            special=SpecialFields(roles.by_field()),
            seen=np.zeros((4 << slots.bit_length(), 2), np.int64),
            is_seen=np.zeros(slots, np.uint8),
            kept=id(self._kept),
            number_types=_NUMBER_TYPE_IDS,
        )

    @compiled
    def read(self, mapping: int, vocabulary: Vocabulary) -> bool:
        """Add the event's features, and return False if it holds anything unusual."""
        if type_of(mapping) != self.dict_type and not PyType_IsSubtype(
            type_of(mapping), self.dict_type
        ):
            return False
        self._forget_in_time()
        cursor, key_type = start_of(self.cursor), 0
        self.cursor[0] = self.size = 0
        while PyDict_Next(mapping, cursor + _POSITION, cursor + _KEY, cursor + _VALUE):
            key, value = int_at(cursor + _KEY), int_at(cursor + _VALUE)
            # With keys of one type, no two have the same name.
            if key_type and type_of(key) != key_type:
                return False
            key_type, place = type_of(key), self._place(key)
            is_number, number = self.number_in(value)
            if is_number and self.seen[place, 0]:
                if number == number:
                    self.numbers[self.seen[place, 1]] = number
            elif not self._add(key, value, vocabulary):
                return False
        return self.size <= _MOST_BYTES

    @compiled
    def number_in(self, value: int) -> tuple[bool, float]:
        """Whether an object is a number or None, and its value."""
        kind = type_of(value)
        if kind == self.float_type:
            return True, PyFloat_AsDouble(value)
        if kind == self.int_type:
            whole = PyLong_AsLongLongAndOverflow(value, start_of(self.cursor) + _RESULT)
            return array_at(start_of(self.cursor) + _RESULT, 1, np.int32(0))[0] == 0, float(whole)
        if kind != self.str_type:
            for i in range(len(self.number_types)):
                if kind == self.number_types[i]:
                    return True, PyFloat_AsDouble(value)
        return value == self.none, math.nan

    @compiled
    def _add(self, key: int, value: int, vocabulary: Vocabulary) -> bool:
        is_named, name = self._text_of(key, 0)
        if not is_named or len(name) > MAX_NAME_BYTES:
            return False
        field_key = key_of(name, 0, len(name))
        role = self.special.find(name, field_key, BY_VALUE)[0]
        if self._has_members(value):
            self._enter(0, value, copy_bytes(name, 0, len(name), self.name, 0), field_key, role)
            return self._add_members(vocabulary)
        slot = self._add_value(value, name, field_key, len(name), field_key, role, vocabulary)
        if slot >= 0 and not self.is_seen[slot]:
            self._remember(key, slot)
        return slot != _UNUSUAL

    @compiled
    def _add_members(self, vocabulary: Vocabulary) -> bool:
        depth = 0
        while depth >= 0:
            level = self.levels[depth]
            value, size = self._next_member(depth)
            if size > MAX_NAME_BYTES or self.size > _MOST_BYTES:
                return False
            if not value:
                depth -= 1
                continue
            name, key = self.name[:size], key_of(self.name, 0, size)
            role = self.special.find(name, key, level[_ROLE])[0]
            if self._has_members(value):
                depth += 1
                if depth == _DEEPEST:
                    return False
                self._enter(depth, value, size, key, role)
                continue
            # The strings in a list are categories of the list itself.
            is_listed = type_of(level[_HOLDER]) == self.list_type
            field_size, field_key = (
                (level[_NAME_SIZE], level[_FIELD_KEY]) if is_listed else (size, key)
            )
            if (
                self._add_value(value, name, key, field_size, field_key, role, vocabulary)
                == _UNUSUAL
            ):
                return False
        return True

    @compiled
    def _has_members(self, value: int) -> bool:
        return type_of(value) == self.dict_type or type_of(value) == self.list_type

    @compiled
    def _enter(self, depth: int, holder: int, name_size: int, field_key: int, role: int) -> None:
        level = self.levels[depth]
        level[_NEXT], level[_HOLDER], level[_ROLE] = 0, holder, role
        level[_NAME_SIZE], level[_FIELD_KEY] = name_size, field_key

    @compiled
    def _next_member(self, depth: int) -> tuple[int, int]:
        """Its value or 0, and the size of its name, which is too large if it is unusual."""
        level, cursor = self.levels[depth], start_of(self.cursor)
        holder, position, size = level[_HOLDER], level[_NEXT], level[_NAME_SIZE] + 1
        self.name[size - 1] = _DOT
        self.size += _BYTES_OF_A_NUMBER + size
        if type_of(holder) == self.list_type:
            if position >= PyList_Size(holder):
                return 0, 0
            level[_NEXT] += 1
            return PyList_GetItem(holder, position), write_decimal(position, self.name, size)
        if not PyDict_Next(holder, start_of(level), cursor + _KEY, cursor + _VALUE):
            return 0, 0
        key = int_at(cursor + _KEY)
        is_named, name = self._text_of(key, 0)
        if not is_named or type_of(key) != self.str_type or size + len(name) > MAX_NAME_BYTES:
            return 0, MAX_NAME_BYTES + 1
        return int_at(cursor + _VALUE), copy_bytes(name, 0, len(name), self.name, size)

    @inlined
    def _add_value(
        self,
        value: int,
        name: Bytes,
        key: int,
        field_size: int,
        field_key: int,
        role: int,
        vocabulary: Vocabulary,
    ) -> int:
        """Return its place in `numbers`, if any. A text's field is the start of the name."""
        is_number, number = self.number_in(value)
        if is_number and (role == DROP or number != number):
            return _NO_SLOT
        if not is_number or role != BY_VALUE:
            is_text, text = self._text_of(value, LONGEST_DECIMAL)
            if not is_text or role == DROP:
                return _NO_SLOT if is_text else _UNUSUAL
            number = self.writer.add_text(name[:field_size], field_key, role, text)
            if number != number:
                return _NO_SLOT
        slot = vocabulary.find(key)
        if 0 <= slot < len(self.numbers):
            self.numbers[slot] = number
            return slot
        self.writer.add_number(name, key, number)
        return _NO_SLOT

    @inlined
    def _text_of(self, value: int, at: int) -> tuple[bool, Bytes]:
        """Whether an object is a string or an int, and its text. Digits go to `digits[at:]`."""
        result, start, size = start_of(self.cursor) + _RESULT, 0, 0
        if type_of(value) == self.str_type:
            start = PyUnicode_AsUTF8AndSize(value, result)
            size = int_at(result)
            if not start:
                PyErr_Clear()
        elif type_of(value) == self.int_type:
            whole = PyLong_AsLongLongAndOverflow(value, result)
            if array_at(result, 1, np.int32(0))[0] == 0:
                start, size = start_of(self.digits) + at, write_decimal(whole, self.digits, at) - at
        self.size += size + _BYTES_OF_A_NUMBER
        return start != 0, array_at(start, size, np.uint8(0))

    @compiled
    def _place(self, key: int) -> int:
        mask = len(self.seen) - 1
        place = key * 0x5851F42D4C957F2D >> 36 & mask
        while self.seen[place, 0] != key and self.seen[place, 0] != 0:
            place = (place + 1) & mask
        return place

    @compiled
    def _remember(self, key: int, slot: int) -> None:
        place = self._place(key)
        self.seen[place, 0], self.seen[place, 1], self.is_seen[slot] = key, slot, 1
        Py_IncRef(key)
        PyList_SetItem(self.kept, slot, key)

    @compiled
    def _forget_in_time(self) -> None:
        """Events may come to be made of other key objects."""
        self.events += 1
        if self.events % _EVENTS_TO_REMEMBER_KEYS == 0:
            for place in range(len(self.seen)):
                self.seen[place, 0] = 0
            for slot in range(len(self.is_seen)):
                self.is_seen[slot] = 0


@compiled
def type_of(value: int) -> int:
    return int_at(value + TYPE_OFFSET)
