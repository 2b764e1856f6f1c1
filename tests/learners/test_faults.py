"""Inputs of the kinds that break online learners, for every learner."""

import math
import threading

import numpy as np
import pytest
from streams import accuracy, blobs, every_learner, late_accuracy, learned, predict_then_learn

import stream_clf
from stream_clf import saved

pytestmark = every_learner


def mean_accuracy(make, change):
    streams = [blobs(3000, seed) for seed in range(5)]
    changed = ([(change(i, x), y) for i, (x, y) in enumerate(rows)] for rows in streams)
    return np.mean([late_accuracy(make(), rows) for rows in changed])


@pytest.mark.parametrize("missing", [math.nan, None, "", "N/A"])
def test_a_missing_value_is_as_if_left_out(make, missing):
    rows = [({"a": 1}, "p"), ({"a": -1}, "n")] * 5
    padded = learned(make(), [(x | {"b": missing}, y) for x, y in rows])
    assert saved.dumps(padded.snapshot()) == saved.dumps(learned(make(), rows).snapshot())
    assert padded.predict_one({"a": 1, "b": missing}) == "p"


@pytest.mark.parametrize(
    "change",
    [
        lambda i, x: x | {"x0": x["x0"] * 1e4, "x1": x["x1"] * 1e-6 + 5},
        lambda i, x: x | {"at": 1.7e9 + 60 * i},
        lambda i, x: x | {"row": i},
        lambda i, x: x | {"id": f"user-{i}"},
        lambda i, x: x | {"at": f"2026-03-{1 + i // 200:02} {i // 60 % 24:02}:{i % 60:02}:00"},
    ],
    ids=["units", "epoch", "counter", "id", "timestamp"],
)
def test_units_ids_and_timestamps_do_no_harm(make, change):
    assert mean_accuracy(make, change) > mean_accuracy(make, lambda i, x: x) - 0.01


@pytest.mark.parametrize("moved", [lambda v: v + 1e3, lambda v: v * 1e3, lambda v: v / 1e3])
def test_a_real_change_of_level_is_followed(make, moved):
    def change(i, x):
        return {name: moved(value) for name, value in x.items()} if i >= 700 else x

    assert mean_accuracy(make, change) > mean_accuracy(make, lambda i, x: x) - 0.03


def test_a_field_never_learned_is_ignored(make):
    model, x = learned(make(), blobs(100)), blobs(1, seed=1)[0][0]
    assert model.predict_proba_one(x | {"new": 7, "city": "Oslo"}) == model.predict_proba_one(x)


def test_features_that_are_1_when_present_keep_their_signal(make):
    rng = np.random.default_rng(0)
    rows = [({"flag": 1} if on else {}, bool(on)) for on in [1, 1, *(rng.random(400) < 0.9)]]
    model = learned(make(), rows)
    assert (model.predict_one({"flag": 1}), model.predict_one({})) == (True, False)


def test_a_tiny_first_value_leaves_the_model_sound(make):
    model = learned(make(), [({"a": 1e-200}, 0), *[({"a": 1}, 1), ({"a": -1}, 0)] * 50])
    assert (model.predict_one({"a": 1}), model.predict_one({"a": -1})) == (1, 0)
    assert np.isfinite(list(model.decision_one({"a": 1}).values())).all()


def test_rounding_noise_is_a_constant(make):
    rows = [(x | {"c": (0.3, 0.1 + 0.2)[i % 2]}, y) for i, (x, y) in enumerate(blobs(500))]
    model, x = learned(make(), rows), rows[-1][0]
    expected = model.predict_proba_one(x | {"c": 0.3})
    assert model.predict_proba_one(x | {"c": 0.4}) == pytest.approx(expected)


def test_every_spelling_of_labels_gives_the_same_decisions(make):
    rows = blobs(150)
    expected = [list(p.values()) for p in predict_then_learn(make(), rows)][10:]
    for labels in (("0", "1"), (-1, 1), (False, True), (np.False_, np.True_), ("no", "yes")):
        model = make()
        probabilities = predict_then_learn(model, [(x, labels[y]) for x, y in rows])
        assert [list(p.values()) for p in probabilities][10:] == expected
        assert type(model.predict_one(rows[0][0])) is type(labels[0])


def test_a_lone_class_is_certain_and_a_late_one_is_learned(make):
    rows = blobs(1500, classes=3)
    model = learned(make(), [(x, y) for x, y in rows[:30] if y == 0])
    assert model.predict_proba_one(rows[0][0]) == {0: 1.0}
    learned(model, [(x, y) for x, y in rows[30:400] if y < 2] + rows[400:])
    assert model.classes == [0, 1, 2]
    assert accuracy(model, blobs(500, seed=1, classes=3)) > 0.85


def test_events_without_a_label_teach_nothing(make):
    model = learned(make(), blobs(50))
    before, xs = saved.dumps(model.snapshot()), [x for x, _ in blobs(2, seed=1)]
    learned(model, zip(xs, (None, math.nan), strict=True))
    model.learn_many(xs, np.array([np.nan, np.nan]))
    assert saved.dumps(model.snapshot()) == before


def test_probabilities_are_calibrated(make):
    rows = blobs(6000, distance=0.8)
    scored = list(zip(predict_then_learn(make(), rows), rows, strict=True))[2000:]
    confidence = np.mean([max(p.values()) for p, _ in scored])
    assert confidence == pytest.approx(
        np.mean([max(p, key=p.get) == y for p, (_, y) in scored]), abs=0.04
    )


def test_the_feature_that_decides_comes_first_in_an_explanation(make):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 3)).tolist()
    rows = [({"signal": a, "noise": b, "tag": "xy"[c > 0]}, a > 0) for a, b, c in values]
    model = learned(make(), rows)
    name, amount = next(iter(model.explain_one({"signal": 1.5, "noise": 0.5, "tag": "x"}).items()))
    assert (name, amount > 0) == ("signal", True)
    assert next(iter(model.strongest_features(1))) == "signal"


def test_threads_may_share_a_model(make):
    model, xs, answers = learned(make(), blobs(200)), [x for x, _ in blobs(3000, seed=1)], {}

    def predict(offset):
        answers[offset] = [model.predict_proba_one(x) for x in xs[offset:]]

    threads = [threading.Thread(target=predict, args=(offset,)) for offset in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert answers[0][2:] == answers[1][1:] == answers[2]


def test_a_damaged_file_is_never_a_model(make, tmp_path):
    path = tmp_path / "model"
    learned(make(), blobs(20)).save(path)
    whole = path.read_bytes()
    for at in np.linspace(0, len(whole) - 1, 12, dtype=int):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(stream_clf.InputError, match=r"damaged|not a file saved"):
                stream_clf.load(path)
