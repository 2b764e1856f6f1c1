import numpy as np
import pytest
from engine_streams import SECOND, Scripted, batch_of, late_labels, run, scripted_batch

from stream_clf import LogisticRegression
from stream_clf.engine import Engine, Settings


def alerts(scores, **settings):
    engine = Engine({"m": Scripted(["fraud", "legit"])}, Settings(**settings))
    batch = scripted_batch(np.column_stack([scores, 1 - scores]), ["legit"] * len(scores))
    flagged = engine.process(batch).predictions("m").codes == 0
    assert engine.summary()["models"][0]["errors"] == flagged.sum()
    return flagged


@pytest.mark.parametrize("threshold", [0.2, 0.9])
def test_a_threshold(threshold):
    scores = np.arange(11) / 10
    assert (alerts(scores, threshold=threshold) == (scores >= threshold)).all()


def test_below_the_threshold_the_likeliest_other_class_is_predicted():
    engine = Engine({"m": Scripted("abc")}, Settings(positive="b", threshold="70%"))
    outcome = engine.process(scripted_batch([[0.1, 0.6, 0.3], [0.2, 0.7, 0.1]], "ab"))
    assert outcome.predictions("m").codes.tolist() == [2, 1]
    assert outcome.probability("m").tolist() == [0.3, 0.7]


RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=100_000)


@pytest.mark.parametrize(
    "margins",
    [
        NOISE - 5,
        NOISE + np.linspace(-12, 3, len(NOISE)),
        NOISE - 4 * (np.arange(len(NOISE)) > 45_000),
        NOISE * 0,
    ],
    ids=["steady", "rising", "dropping", "tied"],
)
def test_an_alert_rate_holds_as_scores_drift(margins):
    flagged = alerts(1 / (1 + np.exp(-margins)), alert_rate="1%")
    assert flagged.mean() == pytest.approx(0.01, rel=0.02)
    assert flagged.reshape(10, -1).mean(axis=1) == pytest.approx(0.01, rel=0.25)
    if margins.any():
        assert np.median(NOISE[flagged]) > 2.3


def test_reasons_are_those_of_the_moment_of_prediction():
    matrix = RNG.normal(size=(40, 4))
    labels = (matrix[:, 2] > 0).tolist()
    engine = Engine({"m": LogisticRegression()}, Settings(explain=2, delay=3))
    engine.process(batch_of(matrix[:30], labels[:30]))
    reasons = engine.process(batch_of(matrix[30:], labels[30:])).forecasts["m"].reasons
    model, dicts = LogisticRegression(), [{f"x{j}": v for j, v in enumerate(x)} for x in matrix]
    for x, y in zip(dicts[:36], labels, strict=False):
        model.learn_one(x, y)
    expected = dict(list(model.explain_one(dicts[39]).items())[:2])
    assert reasons.names.to_list()[-2:] == list(expected)
    assert reasons.amounts[-1] == pytest.approx(list(expected.values()))


def test_silence_is_predicted_while_only_the_rare_class_has_been_seen():
    matrix, times = RNG.normal(size=(600, 2)), np.arange(600) * SECOND
    frauds = np.flatnonzero(matrix[:, 0] > 1)
    batch = batch_of(matrix, [None] * 600, ids=range(600), times=times)
    late = late_labels(frauds, ["a"] * len(frauds), times[frauds])
    settings = Settings(late_labels=True, label_timeout=300, unlabelled="b", alert_rate="5%")
    whole, cut = (
        run(Engine({"m": LogisticRegression()}, settings), batch, n, late) for n in (600, 13)
    )
    assert set(whole["predictions"]["m"][:300]) == {("b", None)}
    assert 10 <= [label for label, _ in whole["predictions"]["m"]].count("a") <= 18
    assert whole["summary"]["positive"] == "a"
    assert whole["summary"]["cold_start"] == 301 + np.argmax(matrix[:, 0] <= 1)
    assert "before any had timed out" in whole["summary"]["notes"][0]
    assert whole == cut
