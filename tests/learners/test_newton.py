import copy

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from streams import blobs, late_accuracy, learned

from stream_clf import NewtonLogistic, merge


def table(count, classes=2):
    """Correlated features in unequal units, with labels drawn from a softmax."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(count, 8))
    logits = causes @ rng.normal(size=(8, classes)) * 0.7 + rng.gumbel(size=(count, classes))
    X = (causes + causes[:, :1] + 5) * np.geomspace(0.1, 100, 8)
    return X, logits.argmax(axis=1)


def fitted(model, X, y):
    model.learn_many(X, y)
    return model


def loss(model, X, y):
    return log_loss(y, model.predict_proba_many(X)[:, np.argsort(model.classes)])


@pytest.mark.parametrize("drift", [0, 0.01])
def test_two_classes_follow_the_iterated_kalman_filter(drift):
    rows, weights = blobs(300, distance=0.7), np.random.default_rng(0).uniform(0.5, 2, 300)
    model = NewtonLogistic(scale=False, prior_variance=0.5, drift=drift)
    # The filter is for the difference of the two classes' weights, whose variances add.
    mean, covariance = np.zeros(5), np.eye(5)
    for (x, y), w in zip(rows, weights, strict=True):
        model.learn_one(x, y, w)
        v = np.array([1, *x.values()])
        covariance += 2 * drift * np.eye(5)
        known = mean @ v, w * v @ covariance @ v, y
        p = expit(brentq(lambda a, a0, s, y: a - a0 - s * (y - expit(a)), -99, 99, known))
        mean += w * (y - p) * covariance @ v
        covariance = np.linalg.inv(np.linalg.inv(covariance) + w * p * (1 - p) * np.outer(v, v))
    found = [model.intercept[1], *(model.weights[1][name] for name in x)]
    assert 2 * np.array(found) == pytest.approx(mean, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 5])
def test_one_pass_and_merges_reach_the_batch_loss(classes):
    X, y = table(12_000, classes)
    X, y, test = X[:8000], y[:8000], (X[8000:], y[8000:])
    batch = LogisticRegression(C=1e4, solver="newton-cholesky").fit(X, y)
    best = log_loss(test[1], batch.predict_proba(test[0]))
    assert loss(fitted(NewtonLogistic(), X, y), *test) < 1.01 * best
    merged = NewtonLogistic()
    for shards in np.arange(8000).reshape(4, 8, -1):
        merged = merge([fitted(copy.deepcopy(merged), X[s], y[s]) for s in shards], base=merged)
    assert loss(merged, *test) < 1.015 * best


def test_weights_are_in_the_features_own_units():
    X, y = table(500, 3)
    model = fitted(NewtonLogistic(), X, y)
    x = {str(i): value for i, value in enumerate(X[0])}
    for k, score in model.decision_one(x).items():
        assert score == pytest.approx(
            model.intercept[k] + sum(model.weights[k][n] * x[n] for n in x)
        )


def test_drift_follows_a_swap_of_classes():
    rows = [(x, y ^ (i >= 4000)) for i, (x, y) in enumerate(blobs(5500, distance=0.8))]
    assert late_accuracy(NewtonLogistic(drift=1e-3), rows) > 0.75
    assert late_accuracy(NewtonLogistic(), rows) < 0.5


@pytest.mark.parametrize("seed", range(10))
def test_huge_unscaled_values_leave_the_filter_sound(seed):
    rows = [({name: 1e9 * value for name, value in x.items()}, y) for x, y in blobs(3000, seed)]
    assert late_accuracy(learned(NewtonLogistic(scale=False), rows[:10]), rows) > 0.93
