"""Gives each feature that a model has learned a slot, and remembers its name."""

import numpy as np

from ..compiled import Bytes, Floats, IntMatrix, Ints, State, array, compiled, kernel, scratch
from ..compiled.bytewise import prefetch
from ..compiled.lanes import WIDTH
from .example import SLOTS
from .keys import shown
from .texts import Texts, append_bytes

LONGEST_NAME = 200
"""Bytes kept of a name. Longer names are still told apart, by their keys."""


class Vocabulary(State):
    size: int
    keys: Ints = array(SLOTS)  # 0 for a slot that stands for no feature
    uses: Floats = array(SLOTS)
    name_ends: Ints = array(SLOTS)
    names: Bytes = array("name bytes", used="names_size")
    names_size: int
    # A byte of each key lately turned away. It is empty until the vocabulary has been full.
    turned_away: Bytes = array("turned away")
    # Open addressing over rows of a key and its slot plus one, about half full at most.
    table: IntMatrix = scratch(0, 2)

    @compiled
    def find(self, key: int) -> int:
        """The slot of a key, or -1."""
        return int(self.table[self._place(key), 1] - 1)

    @compiled
    def expect(self, key: int) -> None:
        """Start fetching what `find` will need for this key."""
        prefetch(self.table[key >> 2 & len(self.table) - 1], 0)

    @compiled
    def guess(self, key: int) -> int:
        """Most often the slot of this key, found without a branch. Fetch what learning it needs."""
        home = self.table[key >> 2 & len(self.table) - 1]
        prefetch(self.uses, home[1] - 1)
        prefetch(self.turned_away, (key >> 2 & len(self.turned_away) - 1) * (home[0] != key))
        return int(home[1] - 1)

    @compiled
    def _place(self, key: int) -> int:
        mask = len(self.table) - 1
        place = key >> 2 & mask
        while (self.table[place, 0] != key) & (self.table[place, 0] != 0):
            place = (place + 1) & mask
        return place

    @compiled
    def admits(self, key: int) -> bool:
        """Whether an unknown key is to get a slot. Once slots are scarce, it must come twice."""
        if not len(self.turned_away):
            return True
        place, mark = key >> 2 & len(self.turned_away) - 1, key >> 36 & 0xFF | 1
        is_back = self.turned_away[place] == mark
        self.turned_away[place] = mark
        return bool(is_back)

    @compiled
    def add(self, key: int, names: Texts, index: int) -> int:
        """Give the next slot to a key, whose name is `names[index]`."""
        start = names.offsets[index]
        end = min(names.offsets[index + 1], start + LONGEST_NAME)
        self.names_size = append_bytes(names.data, start, end, self.names, self.names_size)
        slot = self.size
        self.keys[slot], self.name_ends[slot] = key, self.names_size
        self.size += 1
        self.enter(slot)
        return slot

    @compiled
    def enter(self, slot: int) -> None:
        place = self._place(self.keys[slot])
        self.table[place, 0], self.table[place, 1] = self.keys[slot], slot + 1

    def rebuild_table(self) -> None:
        size = 2 << max(len(self.keys) - WIDTH - 1, WIDTH).bit_length()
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
        self.names = np.zeros(max(len(self.names), self.names_size), np.uint8)
        self.names[: self.names_size] = texts.data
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
