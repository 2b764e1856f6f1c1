"""The bounds of the learners whose cost is quadratic in the number of features."""

import pickle

import numpy as np
import pytest
from streams import accuracy, blobs, learned, replayed

import stream_clf
from stream_clf import InputError, QuadraticDiscriminant, merge

NAMES = ["LinearDiscriminant", "QuadraticDiscriminant", "NewtonLogistic", "NearestSubspace"]
quadratic = pytest.mark.parametrize("make", [getattr(stream_clf, name) for name in NAMES])


@quadratic
def test_a_rule_reads_and_keeps_no_more_than_its_cap_of_a_wider_vector(make, monkeypatch):
    monkeypatch.setattr(make, "_max_width", lambda _: 512)
    narrow = blobs(900, features=8)
    wide = [
        (x | {f"z{j}": (i * j) % 7 for j in range(i and 300)}, y) for i, (x, y) in enumerate(narrow)
    ]
    parts = [learned(make(max_width=8), wide[:1] + wide[i::2]) for i in (1, 2)]
    resumed = pickle.loads(pickle.dumps(merge(parts)))
    assert accuracy(resumed, wide) > 0.95
    assert not any(name.startswith("z") for name in resumed.explain_one(wide[5][0]))
    assert len(pickle.dumps(resumed._model.rule)) < 200_000
    expected = replayed(make(max_width=8), narrow).predicted
    assert np.mean(replayed(make(max_width=8), wide).predicted == expected) > 0.99


@quadratic
def test_features_past_the_width_share_coordinates(make):
    rows = blobs(1500, features=200, distance=8)
    assert accuracy(learned(make(max_width=64), rows[:1000]), rows[1000:]) > 0.97


@quadratic
def test_a_thousand_classes_are_learned(make):
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(1000), 4)
    X = rng.normal(size=(1000, 16))[y] + 0.05 * rng.normal(size=(4000, 16))
    model = make()
    model.learn_many(X[:3800], y[:3800])
    assert np.mean(model.predict_many(X[3800:]) == y[3800:]) > 0.8


def test_classes_that_would_not_fit_in_memory_are_refused():
    model = QuadraticDiscriminant(max_width=1024)
    with pytest.raises(InputError, match="lower max_width"):
        model.learn_many(np.zeros((100, 2)), np.arange(100))
    assert model.classes == []
