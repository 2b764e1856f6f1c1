import numpy as np
import pytest
from engine_streams import batch_of, run
from river import base, ensemble, linear_model, naive_bayes, preprocessing, tree

from stream_clf import InputError, LogisticRegression, UsageError
from stream_clf.engine import Engine, Settings

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(150, 3))
LABELS = MATRIX.argmax(axis=1).tolist()
WEIGHTS = RNG.integers(1, 4, 150).astype(float)
DICTS = [{f"x{j}": value for j, value in enumerate(row)} for row in MATRIX.tolist()]


class LargestFeature(base.Classifier):
    """Gives no probabilities."""

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return int(max(x, key=x.get)[1])


@pytest.mark.parametrize(
    ("model", "weighted"),
    [
        (tree.HoeffdingTreeClassifier(grace_period=20), True),
        (preprocessing.StandardScaler() | tree.HoeffdingTreeClassifier(), True),
        (preprocessing.StandardScaler() | LogisticRegression(), True),
        (linear_model.SoftmaxRegression(), False),
        (
            ensemble.VotingClassifier([naive_bayes.GaussianNB(), linear_model.SoftmaxRegression()]),
            False,
        ),
        (LargestFeature(), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_river_classifier_runs_as_it_would_in_a_loop(model, weighted):
    twin, expected = model.clone(), []
    for x, y, w in zip(DICTS, LABELS, WEIGHTS, strict=True):
        expected.append(twin.predict_one(x))
        twin.learn_one(x, y, **({"w": w} if weighted else {}))
    batch = batch_of(MATRIX, LABELS, WEIGHTS)
    result = run(Engine({"m": model.clone()}), batch)
    assert [label for label, _ in result["predictions"]["m"]] == expected
    figures = result["summary"]["models"][0]
    assert figures["counts"]["weights_ignored"] == (0 if weighted else (WEIGHTS != 1).sum())
    assert result == run(Engine({"m": model.clone()}), batch, 7)


@pytest.mark.parametrize("names", [("no", "yes"), (-1, 1), ("b", "a")])
def test_a_binary_classifier_takes_any_two_labels(names):
    def predictions(labels):
        engine = Engine({"m": linear_model.LogisticRegression()})
        return run(engine, batch_of(MATRIX, labels), 50, restart=True)["predictions"]["m"]

    sides = (MATRIX[:, 0] > 0).tolist()
    plain, named = predictions(sides), predictions([names[side] for side in sides])
    assert named[10:] == [(names[side], pytest.approx(share)) for side, share in plain[10:]]
    assert {label for label, _ in named} == {None, *names}
    with pytest.raises(UsageError, match="takes two classes"):
        predictions([*names, "third"] * 50)


def test_a_pickled_model_loads_only_when_allowed():
    engine = Engine({"m": naive_bayes.GaussianNB()})
    engine.process(batch_of(MATRIX, LABELS))
    with pytest.raises(InputError, match="allow_pickle=True"):
        Engine.restore(engine.snapshot())
    assert Engine.restore(engine.snapshot(), allow_pickle=True).summary() == engine.summary()


def test_predicting_only_scores_but_does_not_learn():
    trained = Engine({"m": LogisticRegression()}, Settings(delay=10))
    trained.process(batch_of(MATRIX, LABELS))
    engine = Engine.restore(trained.carry_over(), Settings(learn=False))
    result = run(engine, batch_of(MATRIX, LABELS))
    expected = [trained.models["m"].predict_one(x) for x in DICTS]
    assert [label for label, _ in result["predictions"]["m"]] == expected
    assert (engine.labelled, engine.models["m"].counts["learned"]) == (150, 140)


def test_a_model_may_be_replaced_by_one_with_its_classes_in_another_order():
    def log_loss(order):
        engine = Engine({"m": LogisticRegression()}, Settings(delay=20))
        engine.process(batch_of(MATRIX[:75], LABELS[:75]))
        model = naive_bayes.GaussianNB()
        for x, y in sorted(zip(DICTS, LABELS, strict=True), key=lambda pair: order * pair[1]):
            model.learn_one(x, y)
        engine.replace_models({"m": model})
        return run(engine, batch_of(MATRIX[75:], LABELS[75:]))["summary"]["models"][0]["log_loss"]

    assert log_loss(1) == pytest.approx(log_loss(-1))
