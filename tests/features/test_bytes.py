"""The readers' steps of sixteen bytes, against plain Python."""

import itertools
import mmap
import random
import re

import numpy as np

from stream_clf.features.keys import field_keys
from stream_clf.features.mappings import events_of
from stream_clf.features.roles import Roles
from stream_clf.features.texts import Texts


def test_a_key_depends_on_neither_the_place_of_its_name_nor_what_follows():
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    memory[:] = np.random.default_rng(0).integers(256, size=len(memory))
    for size, start in itertools.product(range(40), range(mmap.PAGESIZE - 40, mmap.PAGESIZE + 1)):
        in_place = Texts(offsets=[start, start + size], data=memory)
        assert field_keys(in_place) == field_keys(Texts.of([in_place.raw(0)]))


def test_similar_names_have_different_keys():
    names = [f"{n:0{size}x}" for size in (5, 16, 33) for n in range(0, 2**20, 7)]
    names += [name[::-1] + "z" for name in names] + ["\0" * size for size in range(40)]
    assert len(np.unique(field_keys(Texts.of(names)))) == len(names)


def test_words_are_runs_of_letters_and_digits():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("abzAZ09éÜ @[`{/:-", [9] * 5 + [1] * 12, k=rng.randint(2, 24)))
        events = events_of([{"t": f"x{text}x"}], Roles(text=("t",)))
        words = [name[2:] for name in events.names.to_list()[1:]]
        expected = re.findall(r"\w+", f"x{text}x".lower())
        assert words == [re.sub(r"^\d{4,}$", lambda m: "#" * len(m[0]), word) for word in expected]
