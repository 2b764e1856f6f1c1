"""Multi-label accuracy beside river's per-label logistic regression, test then train.

python -m benchmarks.multilabel FILE.csv[.gz] PREFIX

The fields whose names start with PREFIX are the labels, as 0 or 1; the others are numbers.
"""

import sys

import polars as pl
from river import linear_model, preprocessing

from stream_clf import AutoClassifier, LogisticRegression
from stream_clf.batch import Batch, Labels
from stream_clf.engine import Engine
from stream_clf.features.events import Events

from .harness import Results

RIVER = "river"


def main(path, prefix):
    frame = pl.read_csv(path)
    names = [name for name in frame.columns if name.startswith(prefix)]
    rows = frame.select(names).iter_rows(named=True)
    labels = Labels.of(tuple(sorted(name for name in row if row[name])) for row in rows)
    features = frame.drop(names).cast(pl.Float64)
    peer = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    engine = Engine({"auto": AutoClassifier(), "logistic": LogisticRegression(), RIVER: peer})
    engine.process(Batch(Events.dense(features.columns, features.to_numpy(order="c")), labels))
    *ours, theirs = engine.summary()["models"]
    results = Results()
    for model in ours:
        for metric, bound in (("hamming_loss", "at_most"), ("micro_f1", "at_least")):
            figures = (
                f"{model[metric]:.4f}",
                f"{theirs[metric]:.4f}",
                model[metric] / theirs[metric],
            )
            results.add(f"{model['name']}: {metric}", *figures, **{bound: 1})
    results.exit()


if __name__ == "__main__":
    main(*sys.argv[1:])
