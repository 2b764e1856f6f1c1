import numpy as np
import pytest
from engine_streams import Scripted, batch_of, scripted_batch

from stream_clf import LogisticRegression
from stream_clf.engine import Engine, Settings


def flags(wrong, window=200):
    engine = Engine({"m": Scripted([0, 1])}, Settings(window=window))
    batch = scripted_batch(np.eye(2)[wrong.astype(int)], [0] * len(wrong))
    drift = engine.process(batch).windows.drift[:, 0]
    return {int(window): int(drift[window]) for window in np.flatnonzero(drift)}


@pytest.mark.parametrize(("rate", "burst"), [(0.003, 1), (0.1, 1), (0.45, 1), (0.1, 10)])
def test_a_steady_stream_is_rarely_flagged(rate, burst):
    wrong = np.repeat(np.random.default_rng(0).random(400_000 // burst) < rate, burst)
    assert len(flags(wrong)) <= 1


def test_a_rise_and_a_recovery_are_each_flagged_once():
    rates = np.repeat([0.1, 0.3, 0.1], 4000)
    assert flags(np.random.default_rng(0).random(len(rates)) < rates) == {20: 1, 40: -1}


def test_learning_is_not_drift_but_a_changed_concept_is():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(60_000, 30))
    labels = matrix.sum(axis=1) + rng.normal(size=len(matrix)) > 0
    labels[50_000:] = matrix[50_000:, :15].sum(axis=1) > 0
    engine = Engine({"m": LogisticRegression()}, Settings(window=500))
    records = engine.process(batch_of(matrix, labels.tolist())).windows.records()
    flagged = [(record["start"], record["drift"]) for record in records if record["drift"]]
    assert flagged[0] == (50_000, "rise")
    assert engine.summary()["models"][0]["drift"]["rises"] == 1
