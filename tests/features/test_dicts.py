"""Dicts that are read in place give what their JSON gives."""

import collections
import enum
import gc
import json
import math
import random
import sys
import threading
import weakref

import numpy as np
import pytest
from streams import blobs, learned

from stream_clf import InputError, LogisticRegression, saved

Size = enum.IntEnum("Size", "SMALL LARGE")

NUMBERS = [0, -7, 2**53 + 1, -(2**63), 2**63, 10**400, 0.1, -0.0, 1e300, 1 / 3, True, False]
NUMBERS += [None, math.nan, math.inf, np.float32(0.1), np.float64(2.5), np.int64(3), np.True_]
TEXTS = ["", " 1.5 ", "1e3", "N/A", "true", "5.0", "a", "é ü", 'q"\\\0', "New York", "\ud800"]
OTHERS = [[1, "x"], {"b": 2}, Size.LARGE, np.str_("s"), b"raw"]
KEYS = ["a", "a.b", "", "é", 'q"', "kind", "note", "gone", "gone.too", "7", "\ud800"]


def state(model):
    return saved.dumps(model.snapshot())


def as_log(model, rows):
    """A mapping that is no dict travels as JSON."""
    return learned(model, [(collections.UserDict(x), y) for x, y in rows])


@pytest.mark.parametrize("keys", [KEYS, [7, -3, 0, -(2**63), 2**70], [7, "7", 1.5]])
@pytest.mark.parametrize(
    "roles", [{}, {"categorical": ["kind", 7], "text": "note", "drop": "gone"}]
)
def test_any_values_are_read_as_in_a_log(keys, roles):
    rng, values = random.Random(0), (NUMBERS + TEXTS) * 2 + OTHERS + [1.5, 2] * 20
    rows = [
        (
            {key: rng.choice(values) for key in rng.sample(keys, rng.randrange(4))},
            rng.random() < 0.5,
        )
        for _ in range(3000)
    ]
    expected = as_log(LogisticRegression(**roles), rows)
    assert state(learned(LogisticRegression(**roles), rows)) == state(expected)


def nested(rng, depth):
    members = [
        nested(rng, depth - 1) if depth and rng.random() < 0.6 else rng.choice(NUMBERS + TEXTS)
        for _ in range(rng.choice([0, 1, 1, 2, 3, 12] if depth < 2 else [1, 2]))
    ]
    return (
        members if rng.random() < 0.4 else {rng.choice(["a", "b", "a.b", "0"]): m for m in members}
    )


@pytest.mark.parametrize("roles", [{}, {"categorical": ["a", "b.b"], "text": "a.0", "drop": "b"}])
def test_nested_values_are_read_as_in_a_log(roles):
    rng = random.Random(0)
    rows = [({key: nested(rng, i % 12) for key in ("a", "b", "a.b")}, i % 2) for i in range(2000)]
    expected = as_log(LogisticRegression(**roles), rows)
    assert state(learned(LogisticRegression(**roles), rows)) == state(expected)


@pytest.mark.parametrize("size", [1, 2500])
def test_a_list_of_dicts_is_read_as_a_log(size):
    rng, roles = random.Random(0), {"text": "note", "drop": "gone"}
    values = [v for v in NUMBERS + TEXTS[:-1] if not (type(v) is int and v >= 2**63)]
    xs = [{key: rng.choice(values) for key in rng.sample(KEYS[:6], 3)} for _ in range(size)]
    for batch in (xs, [*xs, {"a": {"b"}}], xs):
        model, labels = LogisticRegression(**roles), [i % 3 for i in range(len(batch))]
        model.learn_many(batch, labels, np.ones(len(batch)))
        expected = as_log(LogisticRegression(**roles), zip(batch, labels, strict=True))
        assert state(model) == state(expected)


def test_keys_that_are_made_afresh_for_each_event_are_not_mistaken():
    rows, model = blobs(2500, features=6), LogisticRegression()
    for i, (x, y) in enumerate(rows):
        model.learn_one(
            json.loads(json.dumps(x, sort_keys=True)) if i % 2 else dict(reversed(x.items())), y
        )
    assert state(model) == state(as_log(LogisticRegression(), rows))


ENDLESS = {}
ENDLESS["again"] = [ENDLESS]
LONG_NAMES = [{"n" * 1025: 1}, {"n" * 1000: {"n" * 24: 1}}, {"n" * 1023: [1]}]


@pytest.mark.parametrize("x", [*LONG_NAMES, ENDLESS, {"gone": " " * 2**24}, "text", None])
def test_what_a_log_refuses_is_refused(x):
    model = learned(LogisticRegression(drop="gone"), blobs(5))
    with pytest.raises(InputError, match="refused"):
        model.predict_one(x)


def test_calls_leak_no_references():
    label, key = "".join(["la", "bel"]), "".join(["ke", "y"])
    model = learned(LogisticRegression(), [({key: 1.0}, label), ({key: -1.0}, "other")] * 150)

    def counts_after_calls():
        for _ in range(3000):
            assert model.predict_one({key: 1.0}) is label
            chance = model.predict_proba_one({key: 1.0})[label]
        return sys.getrefcount(label), sys.getrefcount(key), sys.getrefcount(chance)

    assert counts_after_calls() == counts_after_calls()
    assert counts_after_calls()[2] == 2


def test_a_dropped_model_is_freed_at_once():
    model = learned(LogisticRegression(), [*blobs(9), ({"a": {"b"}}, 0)])
    inner = weakref.ref(model._model)
    gc.disable()
    try:
        del model
        assert inner() is None
    finally:
        gc.enable()


def test_threads_take_turns_while_another_changes_their_event():
    model, x = LogisticRegression(), {"a": 1.0}

    def learn():
        for i in range(3000):
            model.learn_one(x, i % 3)
            model.learn_many(np.ones((3, 2)), [0, 1, 2])

    threads = [threading.Thread(target=learn) for _ in range(2)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        x[f"key{len(x)}"] = f"text {len(x)}"
        if len(x) > 20:
            x.clear()
    assert model.counts["learned"] == 2 * 3000 * 4
