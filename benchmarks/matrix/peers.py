"""For each learner and shape, the peer that does the same job: from raw events, with scaling."""

import numpy as np
from river import (
    compose,
    feature_extraction,
    forest,
    linear_model,
    multiclass,
    optim,
    preprocessing,
)
from sklearn import discriminant_analysis
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from stream_clf.learners import from_spec

from . import references

LOSSES = {"logistic": "log_loss", "hinge": "hinge", "perceptron": "perceptron"}
REFERENCES = {
    "voted-perceptron": references.Voted,
    "kernel-perceptron": references.Kernel,
    "kernel-svm": references.KernelMargin,
    "newton": references.Newton,
    "lda": references.Linear,
    "qda": references.Quadratic,
    "subspace": references.Quadratic,
}
BATCH_FITS = {
    "lda": lambda: discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr"),
    "qda": lambda: discriminant_analysis.QuadraticDiscriminantAnalysis(
        solver="eigen", shrinkage=0.1
    ),
}


def event_peer(learner, shape):
    """Its name, and a fresh model with river's protocol."""
    if learner in REFERENCES:
        ours = from_spec(learner)
        width = shape.width * 100 if shape.kind == "categorical" else shape.width
        width = min(width, ours._max_width() or 4096)
        return "NumPy", REFERENCES[learner](width, shape.classes, getattr(ours, "budget", 0))
    reader = {
        "categorical": preprocessing.OneHotEncoder(drop_zeros=True),
        "text": feature_extraction.BagOfWords(on="text"),
    }.get(shape.kind)
    if learner == "auto":
        nominal = [f"c{i}" for i in range(shape.width)] if shape.kind == "categorical" else None
        model = forest.ARFClassifier(nominal_attributes=nominal, seed=0)
        return "river", reader | model if shape.kind == "text" else model
    if learner == "logistic" and shape.classes > 2:
        model = linear_model.SoftmaxRegression()
    else:
        loss = optim.losses.Hinge() if learner == "hinge" else None
        model = (
            linear_model.Perceptron()
            if learner == "perceptron"
            else linear_model.LogisticRegression(loss=loss)
        )
        model = model if shape.classes == 2 else multiclass.OneVsRestClassifier(model)
    return "river", compose.Pipeline(reader or preprocessing.StandardScaler(), model)


def batch_peer(learner, shape, whole):
    """Its name, and a fresh `learn_many`. Given the `whole` stream at once, a batch fit counts."""
    if learner in LOSSES:
        return "scikit-learn", _partial_fit(LOSSES[learner], shape)
    if whole and learner in BATCH_FITS and shape.kind == "dense":
        return "scikit-learn", lambda X, y: BATCH_FITS[learner]().fit(np.asarray(X), y)
    name, model = event_peer(learner, shape)

    def learn_many(X, y):
        if name == "NumPy" and shape.kind == "dense" and model.width == shape.width:
            rows, learn = np.asarray(X), model.learn_row
        else:
            rows, learn = _dicts_of(X), model.learn_one
        for row, label in zip(rows, y.tolist(), strict=True):
            learn(row, label)

    return name, learn_many


def _dicts_of(table):
    if hasattr(table, "tocsr"):
        spans = zip(table.indptr, table.indptr[1:], strict=False)
        return [
            dict(zip(map(str, table.indices[a:b]), table.data[a:b], strict=True)) for a, b in spans
        ]
    if isinstance(table, np.ndarray):
        rows = [dict(zip(map(str, range(len(row))), row, strict=True)) for row in table.tolist()]
    elif hasattr(table, "iloc"):
        rows = table.to_dict("records")
    else:
        rows = table.to_dicts() if hasattr(table, "to_dicts") else table.to_pylist()
    return [{k: v for k, v in row.items() if v is not None and v == v} for row in rows]


def _partial_fit(loss, shape):
    model, classes = SGDClassifier(loss, shuffle=False), np.arange(shape.classes)
    scaler = StandardScaler(with_mean=shape.kind != "sparse")

    def features(X):
        if shape.kind == "text":
            return HashingVectorizer(n_features=2**16).transform(np.asarray(X["text"]))
        if shape.kind == "categorical":
            return FeatureHasher(2**16).transform(_dicts_of(X))
        X = X if shape.kind == "sparse" else np.asarray(X)
        scaled = scaler.partial_fit(X).transform(X)
        return np.nan_to_num(scaled, copy=False) if shape.kind == "varying" else scaled

    return lambda X, y: model.partial_fit(features(X), y, classes)
