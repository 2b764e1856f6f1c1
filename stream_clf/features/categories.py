"""Writes a row's short categories in bulk, which takes fewer steps than one by one."""

from typing import Self

import numpy as np

from ..compiled import Bytes, Ints, State, compiled
from ..compiled.bytewise import copy_sixteen
from .keys import CATEGORY_MARK, short_token_key
from .texts import Texts
from .writer import EventWriter

_ROOM = 32
LONGEST_FIELD = _ROOM - 1


class Categories(State):
    """Field `owners[i]` has the plain category of `sizes[i]` bytes at `starts[i]`."""

    field_keys: Ints
    prefixes: Bytes
    """For each field, the start of its tokens' names, padded to `_ROOM` bytes."""
    prefix_sizes: Ints
    owners: Ints
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, fields: Texts, keys: Ints) -> Self:
        mark = bytes([CATEGORY_MARK])
        prefixes = [(fields.raw(i) + mark).ljust(_ROOM)[:_ROOM] for i in range(len(fields))]
        return cls(
            field_keys=keys,
            prefixes=np.frombuffer(b"".join(prefixes), np.uint8),
            prefix_sizes=np.diff(fields.offsets) + 1,
            owners=np.empty_like(keys),
            starts=np.empty_like(keys),
            sizes=np.empty_like(keys),
        )

    @compiled
    def write(self, data: Bytes, count: int, writer: EventWriter) -> None:
        """Add the first categories, none of whose fields is longer than `LONGEST_FIELD`."""
        entry = writer.entry_count
        at = writer.name_offsets[entry]
        if not writer.has_room(count, at + count * (_ROOM + 16)):
            return
        # One loop would run out of registers.
        for i in range(count):
            start, size, field_key = self.starts[i], self.sizes[i], self.field_keys[self.owners[i]]
            writer.keys[entry + i] = short_token_key(field_key, CATEGORY_MARK, data, start, size)
        for i in range(count):
            field = self.owners[i]
            copy_sixteen(self.prefixes, _ROOM * field, writer.names, at)
            copy_sixteen(self.prefixes, _ROOM * field + 16, writer.names, at + 16)
            at += self.prefix_sizes[field]
            copy_sixteen(data, self.starts[i], writer.names, at)
            at += self.sizes[i]
            writer.values[entry + i], writer.name_offsets[entry + i + 1] = 1.0, at
        writer.entry_count = entry + count
