"""Gives each feature that a model has learned a slot, and remembers its name."""

import numpy as np

from ..compiled import Bytes, Floats, Ints, State, array, compiled, inlined, kernel, scratch
from ..compiled.bytewise import prefetch
from ..compiled.lanes import WIDTH, first_equal_or_zero
from ..compiled.state import aligned_zeros
from .events import Events
from .example import SLOTS
from .keys import shown
from .texts import Texts, append_bytes

LONGEST_NAME = 200
"""Bytes kept of a name. Longer names are still told apart, by their keys."""

_KEYS_IN_A_BUCKET = WIDTH // 2


class Vocabulary(State):
    size: int
    keys: Ints = array(SLOTS)  # 0 for a slot that stands for no feature
    uses: Floats = array(SLOTS)
    name_ends: Ints = array(SLOTS)
    names: Bytes = array("name bytes", used="names_size")
    names_size: int
    unnamed: int = scratch()  # 0 whenever Python runs
    # Seven bits of each key lately turned away, and one for whether it was twice.
    # It is empty until the vocabulary has been full.
    turned_away: Bytes = array("turned away")
    # Open addressing over buckets of one cache line, about half full at most. A bucket has four
    # keys, then for each its slot plus one, times four: no key is a multiple of four.
    table: Ints = scratch(0)

    @inlined
    def find(self, key: int) -> int:
        """The slot of a key, or -1."""
        return int(self.table[self._place(key) + _KEYS_IN_A_BUCKET] >> 2) - 1

    @compiled
    def expect(self, key: int) -> None:
        """Start fetching what `find` will need for this key."""
        prefetch(self.table, key & len(self.table) - WIDTH)

    @compiled
    def expect_lesson(self, key: int, slot: int) -> None:
        """Start fetching what learning a key needs, whose slot is -1 if it is unknown."""
        prefetch(self.uses, slot)
        prefetch(self.turned_away, key >> 2 & len(self.turned_away) - 1 & slot >> 63)

    @inlined
    def _place(self, key: int) -> int:
        """Where the key stands, or would."""
        bucket = key
        while True:
            bucket &= len(self.table) - WIDTH
            within = first_equal_or_zero(self.table, bucket, key)
            if within < WIDTH:
                return bucket + within
            bucket += WIDTH

    @compiled
    def admits(self, key: int) -> bool:
        """Whether an unknown key is to get a slot. Once slots are scarce, it must come 3 times."""
        if not len(self.turned_away):
            return True
        place, mark = key >> 2 & len(self.turned_away) - 1, key >> 36 & 0xFE
        before = self.turned_away[place]
        self.turned_away[place] = mark + (before & 0xFE == mark)
        return bool(before == mark + 1)

    @compiled
    def add(self, key: int, source: int) -> int:
        """Give the next slot to a key. Until `name_new`, it has its source in place of a name."""
        slot = self.size
        self.keys[slot], self.name_ends[slot] = key, source
        self.size += 1
        self.unnamed += 1
        self.enter(slot)
        return slot

    @compiled
    def name_new(self, events: Events) -> None:
        """Copy the names of the latest slots. Each waits for memory, which many do together."""
        columns, names, first = events.columns.names, events.names, self.size - self.unnamed
        count = events.matrix.shape[1]
        for source in self.name_ends[first : self.size]:
            prefetch(names.data, names.offsets[source - count] if source >= count else 0)
        for slot in range(first, self.size):
            source = self.name_ends[slot]
            texts, index = (columns, source) if source < count else (names, source - count)
            start = texts.offsets[index]
            end = min(texts.offsets[index + 1], start + LONGEST_NAME)
            self.names_size = append_bytes(texts.data, start, end, self.names, self.names_size)
            self.name_ends[slot] = self.names_size
        self.unnamed = 0

    @compiled
    def has_room_to_name(self, more: int) -> bool:
        return self.names_size + (self.unnamed + more) * LONGEST_NAME <= len(self.names)

    @compiled
    def enter(self, slot: int) -> None:
        place = self._place(self.keys[slot])
        self.table[place], self.table[place + _KEYS_IN_A_BUCKET] = self.keys[slot], slot + 1 << 2

    def rebuild_table(self) -> None:
        size = 4 << max(len(self.keys) - WIDTH - 1, WIDTH).bit_length()
        if size == len(self.table):
            self.table.fill(0)
        else:
            self.table = aligned_zeros([size], "int64")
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
