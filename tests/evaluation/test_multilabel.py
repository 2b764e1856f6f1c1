import copy

import numpy as np
import pytest
from engine_streams import SECOND, batch_of, late_labels, run
from river import linear_model, multioutput
from sklearn import metrics

import stream_clf
from stream_clf import InputError, LogisticRegression, MultiLabelClassifier, UsageError
from stream_clf.engine import Engine, Settings, merged_summary

RNG = np.random.default_rng(0)
NAMES = ["d", "a", "c", "b"]
MATRIX = RNG.normal(size=(240, 4))
ON = MATRIX + RNG.normal(size=MATRIX.shape) / 2 > 0.3
ON[:70, 2] = False
SETS = [tuple(sorted(np.array(NAMES)[row].tolist())) for row in ON]
DICTS = [{f"x{j}": value for j, value in enumerate(row)} for row in MATRIX.tolist()]


def trained(rows=range(240)):
    model = MultiLabelClassifier(LogisticRegression())
    for row in rows:
        model.learn_one(DICTS[row], dict(zip(NAMES, ON[row], strict=True)))
    return model


def test_each_label_has_the_model_that_it_would_have_had_alone():
    model, alone = trained(), LogisticRegression()
    for x, on in zip(DICTS, ON[:, 2].tolist(), strict=True):
        alone.learn_one(x, on)
    x = {"x0": 2, "x1": -2, "x2": 1, "x3": -1}
    assert model.predict_proba_one(x)["c"] == pytest.approx(alone.predict_proba_one(x))
    assert [name for name, _ in model.rank_one(x)] == ["d", "c", "b", "a"]
    assert model.predict_one(x) == {"a": False, "b": False, "c": True, "d": True}


def test_saving_copying_and_merging(tmp_path):
    model = trained()
    model.save(tmp_path / "model")
    for twin in (stream_clf.load(tmp_path / "model"), copy.deepcopy(model)):
        assert twin.rank_one(DICTS[0]) == model.rank_one(DICTS[0])
    assert model.clone().labels == []
    merged = stream_clf.merge([trained(range(70)), trained(range(70, 240))])
    agreed = [merged.predict_one(x)[n] == model.predict_one(x)[n] for x in DICTS for n in NAMES]
    assert np.mean(agreed) > 0.9


def test_the_engine_predicts_as_the_model_does_and_scores_as_scikit_learn():
    weights = RNG.exponential(size=240)
    engine = Engine({"m": LogisticRegression()}, Settings(window=120))
    result = run(engine, batch_of(MATRIX, SETS, weights))
    model, said = MultiLabelClassifier(LogisticRegression()), []
    for x, y, w in zip(DICTS, SETS, weights, strict=True):
        said.append([model.predict_one(x).get(name, False) for name in NAMES])
        model.learn_one(x, y, w)
    said, ours = np.array(said), [labels or () for labels, _ in result["predictions"]["m"]]
    assert [[name in labels for name in NAMES] for labels in ours] == said.tolist()
    records = [*result["windows"], result["summary"]["models"][0]]
    for record, rows in zip(records, [slice(120), slice(120, 240), slice(240)], strict=True):
        given = {"y_true": ON[rows], "y_pred": said[rows], "sample_weight": weights[rows]}
        assert record["hamming_loss"] == pytest.approx(metrics.hamming_loss(**given))
        assert record["micro_f1"] == pytest.approx(metrics.f1_score(**given, average="micro"))
        assert record["macro_f1"] == pytest.approx(metrics.f1_score(**given, average="macro"))
    exact = metrics.accuracy_score(ON[120:], said[120:], sample_weight=weights[120:])
    assert records[1]["accuracy"] == pytest.approx(exact)
    last_label = metrics.hamming_loss(
        ON, np.vstack([ON[:1] & False, ON[:-1]]), sample_weight=weights
    )
    assert result["summary"]["baselines"][1]["hamming_loss"] == pytest.approx(last_label)
    assert merged_summary([engine, engine])["models"][0]["micro_f1"] == records[2]["micro_f1"]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (LogisticRegression(), {"delay": 9, "threshold": 0.3}),
        (LogisticRegression(), {"late_labels": True, "explain": 2}),
        (MultiLabelClassifier(linear_model.LogisticRegression()), {}),
    ],
)
def test_cuts_and_restarts_change_nothing(model, settings):
    times, late = np.arange(100) * SECOND, None
    batch = batch_of(MATRIX[:100], [None, None, *SETS[2:100]], ids=range(100), times=times)
    if "late_labels" in settings:
        late = late_labels(range(100), SETS[:100], times + 5 * SECOND)

    def result(size, **more):
        engine = Engine({"m": model.clone()}, Settings(window=30, **settings))
        return run(engine, batch, size, late, size, **more)

    whole = result(999)
    assert whole["summary"]["models"][0]["hamming_loss"] < 0.4
    assert whole == result(2) == result(33, restart=True)


def test_mistakes_are_named():
    engine = Engine({"m": LogisticRegression()})
    engine.process(batch_of(MATRIX[:2], "ab"))
    with pytest.raises(InputError, match="later ones a list"):
        engine.process(batch_of(MATRIX, SETS))
    with pytest.raises(UsageError, match="--threshold"):
        Engine({"m": MultiLabelClassifier()}, Settings(alert_rate=0.1))
    with pytest.raises(UsageError, match="each one is to be learned by"):
        Engine({"m": multioutput.ClassifierChain(linear_model.LogisticRegression())})


def test_one_of_rivers_models_can_be_described():
    model = MultiLabelClassifier(linear_model.LogisticRegression())
    model.learn_one(DICTS[0], ["a"])
    assert model.describe()["learner"] == "LogisticRegression, one for each label"
