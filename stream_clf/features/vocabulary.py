"""Gives each feature that a model has learned a slot, and remembers its name."""

import numpy as np

from ..compiled import Bytes, Floats, IntMatrix, Ints, State, array, compiled, kernel, scratch
from ..compiled.bytewise import prefetch
from .example import SLOTS
from .keys import shown
from .texts import Texts, copy_bytes

LONGEST_NAME = 200
"""Bytes kept of a name. Longer names are still told apart, by their keys."""


class Vocabulary(State):
    size: int
    keys: Ints = array(SLOTS)  # 0 for a slot that stands for no feature
    uses: Floats = array(SLOTS)
    name_ends: Ints = array(SLOTS)
    names: Bytes = array("name bytes", used="names_size")
    names_size: int
    # Open addressing over rows of (key, slot), at most half full.
    table: IntMatrix = scratch(0, 2)

    @compiled
    def find(self, key: int) -> int:
        """The slot of a key, or -1."""
        place = self._place(key)
        return int(self.table[place, 1]) if self.table[place, 0] else -1

    @compiled
    def expect(self, key: int) -> None:
        """Start fetching what `find` will need for this key."""
        prefetch(self.table[key >> 2 & len(self.table) - 1], 0)

    @compiled
    def _place(self, key: int) -> int:
        mask = len(self.table) - 1
        place = key >> 2 & mask
        while self.table[place, 0] != key and self.table[place, 0] != 0:
            place = (place + 1) & mask
        return place

    @compiled
    def add(self, key: int, names: Texts, index: int) -> int:
        """Give the next slot to a key, whose name is `names[index]`."""
        start = names.offsets[index]
        end = min(names.offsets[index + 1], start + LONGEST_NAME)
        self.names_size = copy_bytes(names.data, start, end, self.names, self.names_size)
        slot = self.size
        self.keys[slot], self.name_ends[slot] = key, self.names_size
        self.size += 1
        self.enter(slot)
        return slot

    @compiled
    def enter(self, slot: int) -> None:
        place = self._place(self.keys[slot])
        self.table[place, 0], self.table[place, 1] = self.keys[slot], slot

    def rebuild_table(self) -> None:
        size = 2 << max(len(self.keys) - 1, 0).bit_length()
        if size == len(self.table):
            self.table.fill(0)
        else:
            self.table = np.zeros((size, 2), np.int64)
        if self.size > 1:
            _enter_all(self)

    def texts(self) -> Texts:
        return Texts(offsets=np.append(0, self.name_ends[: self.size]), data=self.names)

    def set_texts(self, texts: Texts) -> None:
        """Name the slots anew, after they were rearranged."""
        self.size, self.names_size = len(texts), len(texts.data)
        self.name_ends[: self.size] = texts.offsets[1:]
        self.names = np.append(
            texts.data, np.zeros(max(len(self.names) - self.names_size, 0), np.uint8)
        )
        self.rebuild_table()

    def name(self, slot: int) -> str:
        start = self.name_ends[slot - 1] if slot else 0
        return shown(self.names[start : self.name_ends[slot]].tobytes().decode(errors="replace"))

    def named_slots(self) -> dict[str, int]:
        names = self.texts().to_list()
        return {shown(names[slot]): slot for slot in np.flatnonzero(self.keys).tolist()}


@kernel
def _enter_all(vocabulary: Vocabulary) -> None:
    for slot in range(vocabulary.size):
        vocabulary.expect(vocabulary.keys[min(slot + 16, vocabulary.size - 1)])
        if vocabulary.keys[slot]:
            vocabulary.enter(slot)
