"""Seeded synthetic streams, and ways to put them through a model."""

import numpy as np
import pytest

from stream_clf.batch import Labels, Lessons
from stream_clf.features.mappings import events_of
from stream_clf.learners import LEARNERS, learner_class

every_learner = pytest.mark.parametrize("make", [*map(learner_class, LEARNERS)], ids=LEARNERS)

WORDS = [f"{a}{b}" for a in ("ka", "lo", "mi", "nu", "pe") for b in ("ra", "se", "ti", "vo")]


def blobs(count, seed=0, classes=2, features=4, distance=2.0):
    """Gaussian classes of unit variance, whose centres depend on their number alone."""
    centres = np.linalg.qr(np.random.default_rng(99).normal(size=(features, features)))[0]
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count)
    values = rng.normal(size=(count, features)) + distance * np.sqrt(2) * centres[labels]
    names = [f"x{i}" for i in range(features)]
    rows = (dict(zip(names, row, strict=True)) for row in values.tolist())
    return list(zip(rows, labels.tolist(), strict=True))


def messy(count, seed=0):
    """Unscaled numbers, categories, prose, nulls, nesting, and late fields and classes."""
    rng = np.random.default_rng(seed)
    rows = []
    for i in range(count):
        k = int(rng.integers(3 if i > count // 3 else 2))
        event = {
            "amount": float(np.exp(rng.normal(k, 1)) * 100),
            "age": int(rng.normal(40 + 5 * k, 8)) if rng.random() < 0.9 else None,
            "city": str(rng.choice(["Oslo", "New York", "Lima"], p=np.roll([0.6, 0.3, 0.1], k))),
            "note": " ".join(rng.choice(WORDS[4 * k : 4 * k + 10], 3)),
            "device": {"mobile": bool(rng.random() < 0.3 * k), "apps": WORDS[k : k + 2]},
        }
        if i > count // 2:
            event["late"] = float(rng.normal(k))
        rows.append((event, "abc"[k]))
    return rows


def learned(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def predict_then_learn(model, rows):
    """Each event's probabilities, one event at a time."""
    probabilities = []
    for x, y in rows:
        probabilities.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    return probabilities


def replayed(model, rows):
    """The forecast of test-then-train in one batch."""
    events, order = events_of([x for x, _ in rows], model.roles), np.arange(len(rows))
    labels = Labels.of(y for _, y in rows)
    return model.run(events, Lessons(events, order, labels, np.ones(len(rows)), order + 1))


def late_accuracy(model, rows, last=1000):
    forecast = replayed(model, rows)
    assert np.isfinite(forecast.probabilities).all()
    pairs = zip(forecast.predicted[-last:], rows[-last:], strict=True)
    return np.mean([forecast.classes[k] == y for k, (_, y) in pairs])


def accuracy(model, rows):
    return np.mean(model.predict_many([x for x, _ in rows]) == np.array([y for _, y in rows]))
