"""Every learner as a citizen of river."""

import pandas as pd
import pytest
from river import (
    checks,
    drift,
    ensemble,
    evaluate,
    feature_extraction,
    metrics,
    multiclass,
    multioutput,
    preprocessing,
)
from streams import blobs, every_learner, learned, messy

import stream_clf

pytestmark = every_learner

NUMBERS = blobs(400, classes=3)
CATEGORIES = [({"app": x["device"]["apps"][0], "city": x["city"]}, y) for x, y in messy(400)]
PROSE = [(" ".join(x["device"]["apps"]) + " " + x["note"], y) for x, y in messy(400)]

SETTINGS = {
    "alone": (lambda model: model, NUMBERS),
    "scaler": (lambda model: preprocessing.StandardScaler() | model, NUMBERS),
    "one-hot": (lambda model: preprocessing.OneHotEncoder() | model, CATEGORIES),
    "sparse one-hot": (lambda m: preprocessing.OneHotEncoder(drop_zeros=True) | m, CATEGORIES),
    "bag of words": (lambda model: feature_extraction.BagOfWords() | model, PROSE),
    "polynomial": (lambda model: feature_extraction.PolynomialExtender() | model, NUMBERS),
    "rbf": (lambda m: feature_extraction.RBFSampler(0.1, n_components=5, seed=1) | m, NUMBERS),
    "one-vs-rest": (multiclass.OneVsRestClassifier, NUMBERS),
    "one-vs-one": (multiclass.OneVsOneClassifier, NUMBERS),
    "bagging": (lambda model: ensemble.BaggingClassifier(model, n_models=3, seed=1), NUMBERS),
    "retraining": (drift.DriftRetrainingClassifier, NUMBERS),
}


def test_rivers_checks_pass_with_no_skips(make):
    assert not make()._unit_test_skips()
    checks.check_estimator(make())


@pytest.mark.parametrize("setting", SETTINGS)
def test_learns_inside_river(make, setting):
    wrap, rows = SETTINGS[setting]
    assert evaluate.progressive_val_score(rows, wrap(make()), metrics.Accuracy()).get() > 0.75


def test_learns_in_a_classifier_chain(make):
    rows = [(x, {"one": y == 1, "two": y == 2}) for x, y in NUMBERS]
    chain = learned(multioutput.ClassifierChain(make()), rows)
    assert sum(chain.predict_one(x) == y for x, y in rows) > 0.75 * len(rows)


def test_batches_go_through_a_pipeline_and_keep_their_index(make):
    frame = pd.DataFrame([x for x, _ in NUMBERS], index=range(100, 500))
    labels = pd.Series([y for _, y in NUMBERS], index=frame.index)
    pipeline = preprocessing.StandardScaler() | make()
    pipeline.learn_many(frame, labels)
    assert (pipeline.predict_many(frame) == labels).mean() > 0.8
    assert (pipeline.predict_proba_many(frame).idxmax(axis=1) == labels).mean() > 0.8


def test_parameters_are_checked(make):
    with pytest.raises(stream_clf.UsageError, match="max_features must be a whole number"):
        make(max_features=0.5)
    with pytest.raises(stream_clf.UsageError, match="cannot change"):
        learned(make(), NUMBERS[:3]).scale = False
