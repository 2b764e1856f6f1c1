"""How Python values and frames are read, as seen in a model's features."""

import collections
import datetime
import decimal
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from streams import accuracy, blobs, learned

from stream_clf import InputError, LogisticRegression, Perceptron, saved
from stream_clf.batch import Labels, Lessons
from stream_clf.features.events import Events
from stream_clf.features.frames import events_of_frame
from stream_clf.features.roles import Roles


def features_of(x, **options):
    """A first event is a tie, so a perceptron's weights become its values."""
    return learned(Perceptron(scale=False, **options), [(x, 0)]).weights[0]


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (
            {"a": " 1.5 ", "b": True, "c": np.float32(0.5), 7: 2},
            {"a": 1.5, "b": 1, "c": 0.5, "7": 2},
        ),
        ({("i", 1): decimal.Decimal("2.5"), "big": 10**30}, {"('i', 1)": 2.5, "big": 1e30}),
        ({"a": pd.NA, "b": pd.NaT, "c": np.nan, "d": "", "e": [], "f": {}}, {}),
        ({"a": {"b": [1, "x", {"c": 3}]}}, {"a.b.0": 1, "a.b=x": 1, "a.b.2.c": 3}),
        (
            {"v": np.array([4, 5]), "tags": {"y", "x"}},
            {"v.0": 4, "v.1": 5, "tags=x": 1, "tags=y": 1},
        ),
        ({"city": "New York"}, {"city=New York": 1, "city:new": 1, "city:york": 1}),
        (
            {"city": "York", "slot": "09:30", "country": "NA"},
            {"city=York": 1, "slot=09:30": 1, "country=NA": 1},
        ),
        (
            {"on": datetime.date(2026, 1, 2), "took": datetime.timedelta(minutes=1)},
            {"on=2026-01-02": 1, "took": 60},
        ),
        (collections.Counter(word=2), {"word": 2}),
    ],
)
def test_values_are_read_by_what_they_are(x, expected):
    assert features_of(x) == expected


def test_roles_override_by_field():
    x = {"zip": 1234.0, "name": "Ann", "meta": {"a": 1}, "n": 2}
    expected = {"zip=1234": 1, "name=Ann": 1, "name:ann": 1, "n": 2}
    roles = {"categorical": "zip", "text": ["name"], "drop": "meta"}
    assert features_of(x, **roles) == expected
    model = Perceptron(scale=False, **roles)
    model.learn_many(pl.DataFrame([x]), [0])
    assert model.weights[0] == expected


@pytest.mark.parametrize("kind", [dict, collections.UserDict])
def test_a_role_covers_dotted_names_as_it_does_nested_ones(kind):
    x = kind({"meta.a": 1, "metal": 2, "at.zip": 7, "at.city.name": "Oslo"})
    expected = {"metal": 2, "at.zip=7": 1, "at.city.name=Oslo": 1, "at.city.name:oslo": 1}
    assert features_of(x, drop="meta", categorical="at", text="at.city") == expected


@pytest.mark.parametrize("count", [3, 100, 1000])
def test_repeated_words_count_once_in_any_order(count):
    words = [f"w{i}" for i in range(count)] * 2
    random.Random(0).shuffle(words)
    assert features_of({"tags": words}) == {f"tags=w{i}": 1 for i in range(count)}


def test_a_mapping_changed_in_place_is_read_again():
    model, x = learned(LogisticRegression(), blobs(200)), blobs(1)[0][0]
    before = model.predict_proba_one(x)
    x["x0"] += 1
    assert model.predict_proba_one(x) != before


def test_a_wide_first_event_does_not_slow_sparse_ones():
    rows = [({f"w{i}": 1 for i in range(500)}, 0), *(({f"w{i % 2}": 1}, i % 2) for i in range(200))]
    model = learned(LogisticRegression(), rows)
    assert model._model.features.example.dense == 8
    assert accuracy(model, rows[1:]) == 1


def test_numbers_that_the_first_event_lacks_become_dense_and_keep_their_weights():
    rows = blobs(64, features=12)
    model = learned(Perceptron(), [({"x3": 1.0}, 0), *rows[1:]])
    before = model.weights
    model.learn_one(rows[0][0], model.predict_one(rows[0][0]))
    assert model._model.features.example.dense == 16
    assert model.weights[0] == pytest.approx(before[0], rel=0.2)


def test_missing_values_do_not_hide_a_small_signal_on_a_large_offset():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000).tolist()
    rows = [({"kelvin": 290 + v if rng.random() < 0.6 else None}, v > 0) for v in values]
    present = [(x, y) for x, y in rows if x["kelvin"]]
    assert accuracy(learned(LogisticRegression(), rows), present) > 0.93


def test_nullable_and_categorical_columns_read_as_their_values():
    xs = [
        {"n": 1, "b": True, "c": "x"},
        {"n": None, "b": None, "c": None},
        {"n": 3, "b": False, "c": "y"},
    ]
    expected = saved.dumps(learned(Perceptron(), zip(xs, "aba", strict=True)).snapshot())
    frames = [
        pd.DataFrame(xs).astype({"n": "Int64", "b": "boolean", "c": "category"}),
        pl.DataFrame(xs).cast({"c": pl.Categorical}),
        pa.Table.from_pylist(xs),
    ]
    for frame, labels in zip(frames, (pd.Series, pl.Series, pa.array), strict=True):
        model = Perceptron()
        model.learn_many(frame, labels(list("aba")))
        assert saved.dumps(model.snapshot()) == expected
        assert type(model.predict_proba_many(frame)) is type(frame)
        assert len(model.predict_many(frame)) == 3
        assert len(model.predict_many(frame[:0])) == 0


def test_a_frame_of_many_chunks_equals_its_array():
    values = np.random.default_rng(0).normal(size=(30_000, 40))
    from_array, from_frame = LogisticRegression(), LogisticRegression()
    from_array.learn_many(values, values[:, 0] > 0)
    from_frame.learn_many(pd.DataFrame(values), pd.Series(values[:, 0] > 0))
    assert from_frame.weights == from_array.weights
    assert (from_frame.predict_many(pd.DataFrame(values)) == from_array.predict_many(values)).all()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2)), [0, 1], "equally long"),
        (np.ones(3), [0, 1, 0], "events by features"),
        (np.ones((3, 2)), np.ones((3, 2)), "one label for each"),
        ("abc", [0, 1, 0], "not str"),
        (np.ones((2000, 1)), np.arange(2000), "1,000 classes"),
    ],
)
def test_bad_batches_are_refused_whole(X, y, message):
    model = LogisticRegression()
    with pytest.raises(InputError, match=message):
        model.learn_many(X, y)
    assert model.classes == []


def test_a_source_that_omits_zeros_keeps_their_signal():
    counts = np.random.default_rng(0).integers(0, 6, (3000, 2)).tolist()
    rows = [({k: v for k, v in zip("ab", row, strict=True) if v}, row[0] > 1) for row in counts]
    assert accuracy(learned(LogisticRegression(), rows), rows) == 1


def test_batches_with_other_columns_join_in_proportion_to_their_values():
    rng = np.random.default_rng(0)
    frames = [
        pl.DataFrame({f"a{i}": rng.random(20), f"b{i}": [1.5, None] * 10, "c": [f"w{i}"] * 20})
        for i in range(30)
    ]
    parts = [events_of_frame(frame, Roles()) for frame in frames]
    for count, width in ((2, 4), (30, 0)):
        joined = Events.concatenate(parts[:count])
        assert joined.matrix.shape == (20 * count, width)
        assert list(joined.to_dicts()) == [x for part in parts[:count] for x in part.to_dicts()]
        whole, piecewise = LogisticRegression(), LogisticRegression()
        piecewise.learn_many([x for f in frames[:count] for x in f.to_dicts()], [0, 1] * 10 * count)
        rows = np.arange(len(joined))
        lessons = Lessons(joined, rows, Labels.of([0, 1] * 10 * count), 1.0 + 0 * rows, 0 * rows)
        whole.run(joined, lessons)
        assert whole.weights == piecewise.weights
