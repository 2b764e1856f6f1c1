"""AutoClassifier, and the members that exist only for it."""

import copy

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from streams import WORDS, blobs, learned

from stream_clf import AutoClassifier, LogisticRegression, merge
from stream_clf.batch import Labels, Lessons
from stream_clf.features.events import Events
from stream_clf.learners import DEFAULT, from_spec
from stream_clf.learners.alarm import Alarm
from stream_clf.learners.neighbours import WINDOW
from stream_clf.learners.trees import ROOM


def forecast(model, values, labels, delay=0):
    count = len(labels)
    events = Events.dense([str(j) for j in range(values.shape[1])], values)
    order, coded = np.arange(count), Labels.of(labels.tolist())
    due = np.minimum(order + 1 + delay, count)
    return model.run(events, Lessons(events, order, coded, np.ones(count), due))


def error(model, values, labels, delay=0, last=2000):
    result = forecast(model, values, labels, delay)
    return np.mean(np.array(result.classes)[result.predicted[-last:]] != labels[-last:])


def normal(count, features, seed=0):
    return np.random.default_rng(seed).normal(size=(count, features))


def rules(count, seed=0):
    values = np.exp(2 * normal(count, 10, seed))
    return values, (values[:, 0] > 1) & (values[:, 1] < 0.5) | (values[:, 2] < 0.1)


def runs_of_labels(count=12_000, length=30):
    labels = np.repeat(np.random.default_rng(1).integers(3, size=count // length), length)
    return normal(count, 6) + np.eye(3, 6)[labels], labels


def most_trusted(model):
    return max(model.trust, key=model.trust.get)


def test_it_is_the_default():
    assert isinstance(from_spec(DEFAULT), AutoClassifier)


def test_thresholds_on_skewed_numbers_go_to_the_trees():
    model = AutoClassifier()
    assert error(model, *rules(8000)) < 0.03
    assert most_trusted(model) == "trees"
    assert set(model.strongest_features(3)) == {"0", "1", "2"}


def test_a_curved_boundary_among_irrelevant_features_goes_to_the_kernel():
    model, values = AutoClassifier(), normal(8000, 20)
    assert error(model, values, (values[:, :3] ** 2).sum(axis=1) > 2.4) < 0.04
    assert "kernel" in most_trusted(model)
    assert model.describe()["trust"] == model.trust


def test_a_linear_boundary_costs_little_against_logistic_regression():
    values = normal(8000, 30)
    labels = values @ normal(1, 30, seed=1)[0] + normal(8000, 1, seed=2)[:, 0] > 0
    linear = error(LogisticRegression(), values, labels)
    assert error(AutoClassifier(), values, labels) < linear + 0.01


def test_a_reversal_after_a_long_calm_is_followed():
    values = normal(41_000, 4)
    labels = (values[:, 0] * values[:, 1] > 0) ^ (np.arange(len(values)) >= 40_000)
    assert error(AutoClassifier(), values, labels, last=500) < 0.06


def test_the_alarm_rings_for_a_jump_in_mistakes_but_not_for_chance():
    draws, alarm = np.random.default_rng(0).random(20_200), Alarm()
    assert not any(alarm.rings(draw < 0.1, 1) for draw in draws[:20_000])
    assert any(alarm.rings(draw < 0.4, 1) for draw in draws[20_000:])


def test_a_handful_of_mistakes_is_no_alarm():
    alarm = Alarm()
    assert not any(alarm.rings(wrong, 1) for wrong in [False] * 5000 + [True] * 6)


def test_the_previous_label_is_not_echoed():
    values, labels = runs_of_labels()
    assert np.mean(labels[1:] != labels[:-1]) < 0.03
    assert error(AutoClassifier(), values, labels, last=8000) > 0.25


@pytest.mark.parametrize("delay", [100, 1000])
def test_late_labels_leave_it_as_good_as_its_linear_member(delay):
    auto, linear = (
        error(model, *runs_of_labels(), delay, last=8000)
        for model in (AutoClassifier(), LogisticRegression())
    )
    assert auto < linear + 0.02


def test_probabilities_of_a_rare_class_are_calibrated():
    values = normal(30_000, 5)
    truth = 1 / (1 + np.exp(6 - 1.5 * values[:, 0] - values[:, 1] ** 2 / 2))
    labels = np.random.default_rng(1).random(len(truth)) < truth
    results = (
        forecast(model, values, labels) for model in (AutoClassifier(), LogisticRegression())
    )
    ours, linear = (result.probabilities[10_000:, result.classes.index(True)] for result in results)
    labels, truth = labels[10_000:], truth[10_000:]
    assert ours.mean() == pytest.approx(labels.mean(), rel=0.15)
    assert log_loss(labels, ours) < min(log_loss(labels, linear), 1.15 * log_loss(labels, truth))
    assert roc_auc_score(labels, ours) > roc_auc_score(labels, linear)


def test_weights_count_relative_to_each_other():
    values = normal(6000, 3)
    labels = values[:, 0] + normal(6000, 1, seed=1)[:, 0] > 2

    def positives(model, weights=1.0):
        model.learn_many(values, labels, weights)
        return model.predict_many(values).mean()

    plain = positives(AutoClassifier())
    assert positives(AutoClassifier(), 1e6) == pytest.approx(plain, abs=0.005)
    assert positives(AutoClassifier(), 1 + 10 * labels) > 3 * plain
    assert positives(AutoClassifier(class_weight="balanced")) > 3 * plain


def test_members_rest_where_they_do_not_suit():
    wide, many = AutoClassifier(), AutoClassifier()
    wide.learn_many(normal(50, 300), np.arange(50) % 2)
    many.learn_many(normal(50, 3), np.arange(50))
    assert set(AutoClassifier().trust) - set(wide.trust) == {"neighbours"}
    assert set(AutoClassifier().trust) - set(many.trust) == {"trees"}


def test_distances_on_text_follow_the_size_of_an_event():
    rng = np.random.default_rng(0)
    words = [first + second for first in WORDS for second in WORDS]
    rows = [({"note": " ".join(rng.choice(words, 5))}, i % 2) for i in range(1500)]
    model = learned(AutoClassifier(), rows)._model
    assert model.rule.kernel.metric.width <= 64 < 300 < model.features.example.width
    assert not model.rule.suits_neighbours(model.features)


@pytest.mark.parametrize("member", ["kernel", "averaged kernel", "neighbours", "trees"])
def test_a_member_s_reason_is_what_the_lead_would_lose_without_the_feature(member):
    model, x = learned(AutoClassifier(), blobs(600, distance=0.7)), blobs(1, seed=2)[0][0]
    model._model.rule.stack.trust[:5] = [name == member for name in model.trust]
    best = model.predict_one(x)

    def lead(event):
        scores = model.decision_one(event)
        bent = scores[best] - scores[1 - best]
        return bent / (1 - abs(bent) / 20)

    expected = {name: lead(x) - lead(x | {name: None}) for name in x}
    assert any(expected.values())
    assert dict.fromkeys(x, 0) | model.explain_one(x) == pytest.approx(expected, abs=1e-9)


def test_the_neighbours_vote_as_documented():
    rows, x = blobs(WINDOW + 50, distance=0.7), blobs(1, seed=1)[0][0]
    model = learned(AutoClassifier(scale=False), rows)
    model._model.rule.neighbours.recency = 0.0
    learned(model, more := blobs(20, seed=3, distance=0.1))
    model.predict_one(x)
    rule, window = model._model.rule, (rows + more)[-WINDOW:]
    coordinates = model._model.features.named_coordinates()
    weights = rule.neighbours.metric.weights[[coordinates[name] for name in x]]
    points = np.array([list(event.values()) for event, _ in window])
    distances = (points - list(x.values())) ** 2 @ weights
    says = (1 + distances) ** -8 * np.arange(WINDOW, 0, -1.0) ** -rule.neighbours.recency
    share = says[[y == model.classes[0] for _, y in window]].sum() / says.sum()
    assert rule.by_neighbours.probabilities[0] == pytest.approx(0.99 * share + 0.005)


def test_full_trees_start_again_and_stay_accurate():
    model, values = AutoClassifier(budget=2), normal(160_000, 3)
    labels = np.sin(4 * values[:, 0]) * np.sin(4 * values[:, 1]) > 0
    sizes = []
    for part in np.split(np.arange(len(labels)), 20):
        wrong = error(model, values[part], labels[part])
        sizes.append(model._model.rule.trees.sizes.copy())
    assert np.max(sizes) < ROOM
    assert (np.diff(sizes, axis=0) < 0).any()
    assert wrong < 0.1


def test_trees_survive_a_merge_of_models_that_met_features_in_other_orders():
    values, labels = rules(12_000)
    parts = [AutoClassifier(), AutoClassifier()]
    parts[1].learn_one({"other": 1.0, "9": 1.0}, True)
    for shard, part in enumerate(parts):
        part.learn_many(values[shard::2], labels[shard::2])
    merged, (values, labels) = merge(parts), rules(2000, seed=1)
    assert np.mean(merged.predict_many(values) != labels) < 0.05
    assert error(copy.deepcopy(merged), values, labels) < 0.04
