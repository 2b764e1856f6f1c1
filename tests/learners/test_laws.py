"""The five laws, for every learner."""

import copy
import math
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from streams import (
    accuracy,
    blobs,
    every_learner,
    late_accuracy,
    learned,
    messy,
    predict_then_learn,
    replayed,
)

import stream_clf
from stream_clf import saved

pytestmark = every_learner


def state(model):
    return saved.dumps(model.snapshot())


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_batches_of_any_size_give_the_model_of_single_events(make, size):
    rows = messy(300, seed=size)
    weights = np.random.default_rng(size).choice([0, 0.5, 1, 3], len(rows))
    single, batched = make(), make()
    for (x, y), w in zip(rows, weights, strict=True):
        single.learn_one(x, y, w)
    for start in range(0, len(rows), size):
        xs, ys = zip(*rows[start : start + size], strict=True)
        batched.learn_many(xs, ys, weights[start : start + size])
    assert state(batched) == state(single)


@pytest.mark.parametrize("rows", [messy(400), blobs(400)], ids=["messy", "numbers"])
def test_test_then_train_in_a_batch_equals_single_events(make, rows):
    single, batched = make(), make()
    expected = predict_then_learn(single, rows)
    forecast = replayed(batched, rows)
    assert forecast.probabilities.tolist() == [
        [probabilities.get(label, 0) for label in forecast.classes] for probabilities in expected
    ]
    assert state(batched) == state(single)


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_every_kind_of_frame_gives_the_same_model(make, frame_of):
    rows = [({"late": None} | x, y) for x, y in messy(150)]
    xs, ys = map(list, zip(*rows, strict=True))
    model = make()
    model.learn_many(frame_of(xs), ys)
    assert state(model) == state(learned(make(), rows))


@pytest.mark.parametrize("matrix_of", [np.array, np.asfortranarray, sparse.csr_array])
def test_matrices_give_the_model_of_their_cells(make, matrix_of):
    rng = np.random.default_rng(0)
    values, ys = rng.normal(size=(200, 12)), rng.integers(3, size=200)
    values[rng.random(values.shape) < 0.3] = 0
    keeps_zeros = matrix_of is not sparse.csr_array
    xs = [{i: v for i, v in enumerate(row) if v or keeps_zeros} for row in values.tolist()]
    model = make()
    model.learn_many(matrix_of(values), ys)
    assert state(model) == state(learned(make(), zip(xs, ys.tolist(), strict=True)))


def test_key_order_does_not_matter(make):
    rows, rng = messy(200) + [(x, "abc"[y]) for x, y in blobs(100)], random.Random(0)
    shuffled = [(dict(rng.sample(list(x.items()), len(x))), y) for x, y in rows]
    assert state(learned(make(), shuffled)) == state(learned(make(), rows))


def test_reading_changes_nothing(make, tmp_path):
    rows, strangers = messy(300), [x for x, _ in messy(300, seed=1)]
    model = make()
    for i, ((x, y), stranger) in enumerate(zip(rows, strangers, strict=True)):
        for event in (x, stranger | {f"new{i}": 1e9, "amount": math.inf})[:: (-1) ** i]:
            model.predict_one(event)
            model.decision_one(event)
        if i % 25 == 0:
            model.explain_one(stranger)
            model.predict_proba_many(strangers[:5])
            model.describe()
            model.save(tmp_path / "model")
        model.learn_one(x, y)
    undisturbed = learned(make(), rows)
    assert state(model) == state(undisturbed)
    assert (model.predict_proba_many(strangers) == undisturbed.predict_proba_many(strangers)).all()


def test_saving_after_every_event_equals_going_on(make, tmp_path):
    rows, model, probabilities = messy(100), make(), []
    for i, row in enumerate(rows):
        probabilities += predict_then_learn(model, [row])
        if i % 3 == 0:
            model.save(tmp_path / "model")
            model = stream_clf.load(tmp_path / "model")
        else:
            model = copy.deepcopy(model) if i % 3 == 1 else pickle.loads(pickle.dumps(model))
    uninterrupted = make()
    assert probabilities == predict_then_learn(uninterrupted, rows)
    assert state(model) == state(uninterrupted)


def test_another_process_carries_on(make, tmp_path):
    rows = messy(900)
    learned(make(), rows[:777]).save(tmp_path / "model")
    script = (
        "import pickle, sys, stream_clf; model = stream_clf.load(sys.argv[1]); "
        "model.learn_many(*zip(*pickle.load(sys.stdin.buffer))); model.save(sys.argv[1])"
    )
    command = [sys.executable, "-c", script, tmp_path / "model"]
    subprocess.run(command, input=pickle.dumps(rows[777:]), check=True)
    assert state(stream_clf.load(tmp_path / "model")) == state(learned(make(), rows))


def mean_late_accuracy(make, change):
    """Over a few streams, since one stream's luck moves a perceptron by a point."""
    streams = (change(blobs(3000, seed)) for seed in range(5))
    return np.mean([late_accuracy(make(), rows) for rows in streams])


@pytest.mark.parametrize("at", [0, 3, 1000])
def test_one_wild_event_leaves_later_accuracy_intact(make, at):
    clean = mean_late_accuracy(make, list)
    for wild in (math.nan, math.inf, -1e308, 1e50, -1e6, 1e3):

        def spoil(rows, wild=wild):
            rows[at] = dict.fromkeys(rows[at][0], wild), rows[at][1]
            return rows

        assert mean_late_accuracy(make, spoil) > clean - 0.01, wild


def test_what_is_skipped_or_clipped_is_counted(make):
    model = learned(make(), blobs(300))
    before = model.counts
    learned(model, [({"x0": math.inf, "x1": 1e308, "x2": 1e6, "x3": 0.0}, 0)])
    learned(model, [({"x0": -math.inf, "other": math.inf, "text": "a"}, 1)])
    assert model.counts["values_skipped"] == before["values_skipped"] + 4
    assert model.counts["values_clipped"] == before["values_clipped"] + 1


@pytest.mark.parametrize("weight", [1e-300, 1e308])
def test_extreme_weights_leave_probabilities_finite(make, weight):
    model = make()
    for i, (x, y) in enumerate(blobs(120, classes=3)):
        model.learn_one(x, y, weight if i % 40 == 0 else 1)
        assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)


def test_a_refused_event_changes_nothing(make):
    model, deep = learned(make(), messy(50)), {}
    before = state(model)
    for _ in range(100):
        deep = {"inner": deep}
    for x, w in (({"a": 1}, -1), ({"a": 1}, math.nan), (deep, 1), ([1], 1), ({"n" * 2000: 1}, 1)):
        with pytest.raises(stream_clf.InputError):
            model.learn_one(x, "new class", w)
        with pytest.raises(stream_clf.InputError):
            model.learn_many([{"a": 2}, x], ["new class", "a"], [1, w])
    assert state(model) == before


def test_endless_ids_words_and_keys_fit(make):
    model, sizes, rng = make(max_features=4096), [], np.random.default_rng(0)
    for period in range(6):
        rows = blobs(2000, seed=period)
        for i, (x, _) in enumerate(rows, 2000 * period):
            words = f"word{rng.integers(3000 * period, 3000 * period + 3000)}x and{i}x"
            # A full vocabulary takes only what comes three times.
            x |= {"id": f"id{i // 3:06}", f"key{i // 3:06}": 1.5, "note": words}
        for start in range(0, 2000, 250):
            model.learn_many(*zip(*rows[start : start + 250], strict=True))
            sizes.append(len(state(model)))
    assert model.counts["features_dropped"] > 0
    assert max(sizes[24:]) < 1.2 * max(sizes[:24])
    assert accuracy(model, blobs(1000, seed=9)) > 0.85
