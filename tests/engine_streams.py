"""Synthetic streams, and ways to run an engine over them."""

import numpy as np

from stream_clf import saved
from stream_clf.batch import NONE, Batch, Forecast, Labels
from stream_clf.engine import Engine, LateLabels
from stream_clf.features.events import Events
from stream_clf.features.texts import Texts

SECOND = 10**6


class Scripted:
    """Gives each event's own features as its probabilities, and notes what it is taught.

    Feature `n` numbers the event. `taught` has `(n, label, weight, events predicted before)`.
    """

    def __init__(self, classes):
        self.classes, self.counts = list(classes), {}
        self.predicted, self.taught = 0, []

    def run(self, events, lessons, explain=0):
        if len(lessons.rows):
            labels = [lessons.labels.values[code] for code in lessons.labels.codes]
            numbers = lessons.events.matrix[lessons.rows, 0].astype(int).tolist()
            before = (self.predicted + lessons.due).tolist()
            self.taught += zip(numbers, labels, lessons.weights.tolist(), before, strict=True)
        self.predicted += len(events)
        shares = events.matrix[:, 1:].reshape(len(events), len(self.classes)).copy()
        return Forecast(self.classes, np.where(shares.any(1), shares.argmax(1), NONE), shares)

    def snapshot(self):
        return {}


def batch_of(matrix, labels, weights=None, ids=None, times=None):
    matrix = np.array(matrix, float)
    return Batch(
        Events.dense([f"x{i}" for i in range(matrix.shape[1])], matrix),
        Labels.of(labels),
        None if weights is None else np.array(weights, float),
        None if ids is None else Texts.of(map(str, ids)),
        None if times is None else np.array(times, np.int64),
    )


def scripted_batch(shares, labels, **more):
    return batch_of(np.column_stack([np.arange(len(shares)), shares]), labels, **more)


def noisy_shares(rng, count, classes, decimals=None):
    """Probabilities, and labels drawn from them."""
    shares = rng.dirichlet(np.full(classes, 0.7), count)
    truth = (shares.cumsum(1) < rng.random((count, 1))).sum(1)
    if decimals:
        shares = shares.round(decimals)
        shares[:, -1] = np.maximum(1 - shares[:, :-1].sum(1), 0).round(decimals)
    return shares, truth


def late_labels(ids, labels, times=None):
    return LateLabels(Texts.of(map(str, ids)), Labels.of(labels), np.array(times, np.int64))


def pieces(whole, size):
    """Cut a batch or late labels. Each piece codes its labels afresh, as a reader's would."""
    for start in range(0, len(whole), size):
        rows = np.arange(start, min(start + size, len(whole)))
        values = [*whole.labels.values, None]
        labels = Labels.of(values[code] for code in whole.labels.codes[rows])
        ids = None if whole.ids is None else whole.ids.take(rows)
        times = None if whole.times is None else whole.times[rows]
        if isinstance(whole, LateLabels):
            yield LateLabels(ids, labels, times)
        else:
            weights = None if whole.weights is None else whole.weights[rows]
            yield Batch(whole.events.take(rows), labels, weights, ids, times)


def reloaded(tree, settings=None):
    return Engine.restore(saved.loads(saved.dumps(tree)), settings, allow_pickle=True)


def run(engine, batch, size=10**9, late=None, late_size=10**9, restart=False):
    """Return all that a run shows: predictions, window records, summary, history and curves."""
    labels = pieces(late, late_size) if late else iter(())
    outcomes = []
    for piece in pieces(batch, size):
        while engine.wants_labels(piece) and (more := next(labels, None)):
            engine.add_labels(more)
        outcomes.append(engine.process(piece))
        engine = reloaded(engine.snapshot()) if restart else engine
    for more in labels:
        engine.add_labels(more)
    outcomes.append(engine.finish())
    return {
        "predictions": {name: predictions(outcomes, name) for name in engine.models},
        "windows": [record for outcome in outcomes for record in outcome.windows.records()],
        "summary": engine.summary(),
        "history": engine.history(),
        "curves": engine.curves(),
    }


def predictions(outcomes, model):
    found = []
    for outcome in outcomes:
        codes, values = outcome.predictions(model)
        for code, share in zip(codes, outcome.probability(model).tolist(), strict=True):
            found.append(([*values, None][code], share if share == share else None))
    return found
