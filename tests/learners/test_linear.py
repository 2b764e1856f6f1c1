"""The linear learners against plain NumPy, and what they show of themselves."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression as BatchLogistic
from streams import accuracy, blobs, late_accuracy, learned, messy

from stream_clf import LinearSVM, LogisticRegression, Perceptron, UsageError, VotedPerceptron, saved
from stream_clf.compiled import kernel
from stream_clf.learners import from_spec
from stream_clf.learners.rule import CLASSES, Verdict


def problem(classes, count=400, noise=1.0):
    """Rows with a trailing 1 for the intercept; classes first appear in order."""
    rng = np.random.default_rng(classes)
    labels = np.append(np.arange(classes), rng.integers(classes, size=count - classes))
    values = noise * rng.normal(size=(count, 11)) + rng.normal(size=(classes, 11))[labels] / 2
    return np.column_stack([values, np.ones(count)]), labels


def coefficients(model):
    rows = [[w[str(j)] for j in range(11)] + [model.intercept[k]] for k, w in model.weights.items()]
    return np.array(rows)


def perceptron_history(rows, labels):
    """The weights after each event."""
    weights, history = np.zeros((labels.max() + 1, rows.shape[1])), []
    for i, (x, y) in enumerate(zip(rows, labels, strict=True)):
        scores = (weights @ x)[: max(i + 1, 2)]
        rival = max((k for k in range(len(scores)) if k != y), key=scores.__getitem__)
        if scores[y] <= scores[rival]:
            weights[y] += x
            weights[rival] -= x
        history.append(weights.copy())
    return np.array(history)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("averaged", "forgetting"), [(False, 0), (True, 0), (True, 0.5)])
def test_perceptron_matches_the_reference(classes, averaged, forgetting):
    rows, labels = problem(classes)
    model = Perceptron(scale=False, averaged=averaged, forgetting=forgetting)
    model.learn_many(rows[:, :-1], labels)
    history = perceptron_history(rows, labels)
    ages = (1 - forgetting) ** np.arange(len(rows))[::-1]
    expected = np.average(history, axis=0, weights=ages) if averaged else history[-1]
    np.testing.assert_allclose(coefficients(model), expected, atol=1e-9)


def test_perceptron_keeps_novikoffs_bound():
    rng = np.random.default_rng(0)
    values, normal = rng.uniform(-1, 1, (20_000, 5)), np.full(5, 5**-0.5)
    values = values[abs(values @ normal) > 0.1]
    model = Perceptron(scale=False, fit_intercept=False)
    model.learn_many(values, values @ normal > 0)
    assert 0 < model.mistakes <= (np.linalg.norm(values, axis=1).max() / 0.1) ** 2


def test_a_tie_goes_to_the_class_seen_first():
    rows = [({"a": 1}, "first"), ({"b": 1}, "second")]
    assert learned(Perceptron(scale=False, fit_intercept=False), rows).predict_one({}) == "first"


@pytest.mark.parametrize("classes", [2, 4])
def test_voting_is_exact_under_the_bound(classes):
    rows, labels = problem(classes)
    model = VotedPerceptron(scale=False, voters=len(rows))
    model.learn_many(rows[:, :-1], labels)
    history = perceptron_history(rows, labels)
    assert len(model.votes) == 1 + np.diff(history, axis=0).any(axis=(1, 2)).sum()
    for x in rows[:50]:
        votes = np.bincount((history @ x).argmax(axis=1), minlength=classes) / len(rows)
        assert list(model.decision_one(dict(enumerate(x[:-1]))).values()) == pytest.approx(votes)


@pytest.mark.parametrize("voters", [1, 2, 5])
def test_bounded_voters_keep_every_vote_and_the_mean(voters):
    rows, labels = problem(3)
    model = VotedPerceptron(scale=False, voters=voters)
    model.learn_many(rows[:, :-1], labels)
    assert (len(model.votes), sum(model.votes)) == (voters, len(rows))
    expected = perceptron_history(rows, labels).mean(axis=0)
    np.testing.assert_allclose(coefficients(model), expected, atol=1e-9)


def ftrl(rows, labels, slopes_of, l1, l2):
    """McMahan et al.'s Algorithm 1 with penalties that grow with time, on one or more rows."""
    count = labels.max() + 1
    z, n = np.zeros((count, 12)), np.full((count, 12), 0.25**2)
    penalised = np.append(np.ones(11), 0)

    def weights(t):
        shrunk = np.maximum(abs(z) - t * l1 * penalised, 0)
        return -np.sign(z) * shrunk / (np.sqrt(n) + t * l2 * penalised)

    for t, (x, y) in enumerate(zip(rows, labels, strict=True)):
        if t == 2 and count > 2:  # the third class arrives: the first two share out one row
            half = weights(t)[1] / 2
            n[0] = n[1]
            z[1] = -half * (np.sqrt(n[1]) + t * l2 * penalised) - np.sign(half) * t * l1 * penalised
            z[0] = -z[1]
        known, w = min(max(t + 1, 2), count), weights(t)
        slopes = np.zeros(count)
        slopes[:known] = slopes_of((w @ x)[:known], y)
        slopes[0] *= known > 2
        gradient, rate = np.outer(slopes, x), 1.5 / np.sqrt((rows[: t + 1] ** 2).sum(1).mean())
        grown = n + (gradient / rate) ** 2
        z += gradient - (np.sqrt(grown) - np.sqrt(n)) * w
        n = grown
    w = weights(len(rows))
    return w if count > 2 else np.array([-w[1], w[1]]) / 2


def logistic_slopes(scores, y):
    return np.exp(scores) / np.exp(scores).sum() - (np.arange(len(scores)) == y)


def hinge_slopes(scores, y):
    rival = max((k for k in range(len(scores)) if k != y), key=scores.__getitem__)
    one_hot = np.eye(len(scores))
    return (one_hot[rival] - one_hot[y]) * (scores[y] - scores[rival] < 1)


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.01, 0.1)])
@pytest.mark.parametrize(
    ("make", "slopes"), [(LogisticRegression, logistic_slopes), (LinearSVM, hinge_slopes)]
)
def test_gradient_learners_match_the_reference(make, slopes, classes, l1, l2):
    rows, labels = problem(classes)
    model = make(scale=False, l1=l1, l2=l2, learning_rate=1.5)
    model.learn_many(rows[:, :-1], labels)
    np.testing.assert_allclose(coefficients(model), ftrl(rows, labels, slopes, l1, l2), atol=1e-9)


def test_l2_leads_to_the_batch_optimum_with_a_free_intercept():
    rows, labels = problem(2, count=60_000)
    keep = (labels == 0) | (np.arange(len(labels)) % 4 == 1)
    values, labels = rows[keep, :-1], labels[keep]
    model = LogisticRegression(scale=False, l2=0.1)
    model.learn_many(values, labels)
    batch = BatchLogistic(C=1 / (0.1 * len(labels))).fit(values, labels)
    expected = np.append(batch.coef_, batch.intercept_)
    np.testing.assert_allclose(2 * coefficients(model)[1], expected, atol=0.05)


@pytest.mark.parametrize("make", [LogisticRegression, LinearSVM])
def test_l1_gives_noise_exact_zeros(make):
    values = np.random.default_rng(0).normal(size=(20_000, 30))
    model = make(l1=0.02)
    model.learn_many(values, values[:, 0] > values[:, 1])
    assert {name for name, weight in model.weights[True].items() if weight} == {"0", "1"}


@pytest.mark.parametrize("class_weight", ["balanced", {1: 30}])
def test_class_weights_favour_the_rare_class(class_weight):
    rows = [(x, y) for i, (x, y) in enumerate(blobs(12_000, distance=1)) if y == 0 or i % 30 == 0]
    rare = [(x, y) for x, y in blobs(1000, seed=1, distance=1) if y == 1]
    weighted = learned(LogisticRegression(class_weight=class_weight), rows)
    assert (
        accuracy(weighted, rare) > 0.75 > 0.5 > accuracy(learned(LogisticRegression(), rows), rare)
    )


@pytest.mark.parametrize("make", [LogisticRegression, VotedPerceptron])
def test_forgetting_follows_a_reversal(make):
    rows = [(x, y if i < 20_000 else 1 - y) for i, (x, y) in enumerate(blobs(20_320))]
    assert late_accuracy(make(forgetting=0.01), rows, 300) > late_accuracy(make(), rows, 300) + 0.01


@pytest.mark.parametrize("make", [LogisticRegression, LinearSVM, Perceptron])
def test_weights_by_name_give_the_scores_and_the_explanation(make):
    model = learned(make(), messy(600))
    x, features = {"amount": 250, "age": 44, "late": 1, "device.mobile": 1}, {"city=Oslo": 1}
    scores = model.decision_one(x | {"city": "Oslo"})
    for label, weights in model.weights.items():
        linear = sum(weights[name] * value for name, value in (x | features).items())
        assert scores[label] == pytest.approx(model.intercept[label] + linear)
    second, first = sorted(scores, key=scores.get)[-2:]
    lead = model.weights[first]["city=Oslo"] - model.weights[second]["city=Oslo"]
    assert model.explain_one(x | {"city": "Oslo"})["city=Oslo"] == pytest.approx(lead)


def test_extreme_scores_give_exact_probabilities():
    model = learned(LogisticRegression(scale=False), [({"a": 1}, "p"), ({"a": -1}, "n")])
    assert model.predict_proba_one({"a": 1e4}) == {"p": 1, "n": 0}
    assert model.predict_proba_one({"a": -1e4}) == {"p": 0, "n": 1}
    model.learn_one({"a": 0}, "third")
    model._model.rule.intercepts[:] = -800, -801, -802
    assert list(model.predict_proba_one({}).values()) == pytest.approx(
        [0.6652, 0.2447, 0.09], abs=1e-4
    )


def test_an_example_exactly_on_the_hinge_margin_causes_no_step():
    by_row, by_batch = (LinearSVM(scale=False, fit_intercept=False) for _ in range(2))
    for model in (by_row, by_batch):
        learned(model, [({"a": 1}, "p"), ({"b": 1}, "n")])
    before = by_row.weights
    x = {"a": 0.5 / before["p"]["a"]}
    assert by_row.decision_one(x) == {"p": 0.5, "n": -0.5}
    by_row.learn_one(x, "p")
    by_batch.learn_many([x], ["p"])
    assert by_row.weights == by_batch.weights == before


def test_mutation_takes_effect_and_a_clone_can_keep_what_was_learned():
    model = learned(LogisticRegression(), blobs(50))
    frozen = model.clone(include_attributes=True)
    frozen.mutate({"learning_rate": 1e-12})
    x = blobs(1, seed=3)[0][0]
    before = model.predict_proba_one(x)
    assert learned(frozen, [(x, 0), (x, 1)]).weights[0] == pytest.approx(model.weights[0], rel=0.1)
    assert learned(model, [(x, 0), (x, 1)]).predict_proba_one(x) != pytest.approx(before, rel=0.1)


def test_specs_are_parsed_and_mistakes_named():
    model = from_spec("Logistic: learning-rate=0.5, scale=False, class_weight=1:10+ok:2, drop=a+b")
    assert (model.learning_rate, model.scale, model.drop) == (0.5, False, ["a", "b"])
    assert model.class_weight == {1: 10, "ok": 2}
    for spec, message in {
        "logistc": "'logistic'",
        "hinge:l22=1": "'l2'",
        "hinge:l2=x": "a number",
    }.items():
        with pytest.raises(UsageError, match=message):
            from_spec(spec)


def test_a_full_vocabulary_takes_what_recurs_and_turns_away_what_does_not():
    model = LogisticRegression(max_features=64)
    for number in range(200):
        model.learn_one({"id": f"a{number}"}, number % 2)
    for name in ["once"] + ["twice"] * 2 + ["thrice"] * 3:
        model.learn_one({"id": name}, 1)
    assert model.weights[1]["id=thrice"] > 0
    assert "id=twice" not in model.weights[1]
    assert "id=once" not in model.weights[1]
    assert model.counts["features_dropped"] + len(model.weights[1]) == 206


def rare_features(classes, count=900):
    """Rows as `problem` has them, in which all but two features are mostly 0, and as dicts."""
    rows, labels = problem(classes, count)
    rows[:, 2:11] *= np.random.default_rng(0).random((count, 9)) < 0.08
    return rows, labels, [{j: v for j, v in enumerate(row[:-1].tolist()) if v} for row in rows]


@pytest.mark.parametrize("classes", [2, 5, 8, 19])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.001, 0.01)])
@pytest.mark.parametrize(
    ("make", "slopes"), [(LogisticRegression, logistic_slopes), (LinearSVM, hinge_slopes)]
)
def test_rare_features_match_the_reference_in_either_layout(make, slopes, classes, l1, l2):
    rows, labels, events = rare_features(classes)
    model = make(scale=False, l1=l1, l2=l2, learning_rate=1.5)
    learned(model, zip(events, labels.tolist(), strict=True))
    np.testing.assert_allclose(coefficients(model), ftrl(rows, labels, slopes, l1, l2), atol=1e-9)


@pytest.mark.parametrize(
    "spec", ["logistic", "logistic:l1=0.001", "hinge", "perceptron:averaged=true"]
)
def test_room_for_classes_to_come_changes_no_bit(spec):
    """A batch makes room for all of its classes at once, and so changes the layout early."""
    _, labels, events = rare_features(19)
    labels = np.minimum(labels, np.arange(len(labels)) // 40 + 1).tolist()
    events = [x | {"words": f"a{y} b{i % 7}"} for i, (x, y) in enumerate(zip(events, labels))]  # noqa: B905
    single, batched = learned(from_spec(spec), zip(events, labels, strict=True)), from_spec(spec)
    batched.learn_many(events, labels)
    assert saved.dumps(batched.snapshot()) == saved.dumps(single.snapshot())


@kernel
def best_but(verdict, excluded):
    return verdict.best_but(excluded)


@pytest.mark.parametrize("classes", [2, 15, 16, 17, 50])
def test_the_best_class_is_the_first_of_equals(classes):
    verdict, rng = Verdict(classes=classes), np.random.default_rng(classes)
    verdict.resize(CLASSES, classes)
    for _ in range(300):
        verdict.scores[:] = scores = rng.choice([-np.inf, *range(rng.integers(30))], classes)
        excluded = int(rng.integers(-1, classes))
        others = (k for k in range(classes) if k != excluded)
        assert best_but(verdict, excluded) == max(others, key=scores.__getitem__)
        assert verdict.scores.tolist() == scores.tolist()
