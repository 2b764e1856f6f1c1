"""The kernel learners, against references written from the papers."""

import copy
import math

import numpy as np
import pytest
from streams import accuracy, blobs, late_accuracy, learned

from stream_clf import KernelPerceptron, KernelSVM, merge

both = pytest.mark.parametrize("make", [KernelPerceptron, KernelSVM])

KERNELS = {
    "rbf": lambda points, x: np.exp(-0.5 * ((points - x) ** 2).sum(axis=1)),
    "linear": lambda points, x: 0.5 * points @ x + 1,
    "polynomial": lambda points, x: (0.5 * points @ x + 1) ** 3,
}


def reference(rows, kernel, margin=0, stiffness=lambda *_: 1, forgetting=0, budget=math.inf):
    """Each event's scores under the multiclass kernel rule; the oldest vector makes room."""
    points, coefficients, known, scored = np.empty((0, 4)), np.empty((0, 3)), [], []
    for seen, (event, label) in enumerate(rows):
        x = np.array(list(event.values()))
        scores = kernel(points, x) @ coefficients / stiffness(seen, len(points))
        scored.append(dict(zip(known, scores, strict=False)))
        known += [label] * (label not in known)
        k = known.index(label)
        rival = max((c for c in range(max(len(known), 2)) if c != k), key=scores.__getitem__)
        coefficients = coefficients * (1 - forgetting)
        if scores[k] - scores[rival] <= margin:
            first = int(len(points) == budget)
            points = np.vstack([points[first:], x])
            coefficients = np.vstack([coefficients[first:], np.eye(3)[k] - np.eye(3)[rival]])
    return scored


def assert_follows(model, rows, expected):
    for (x, y), scores in zip(rows, expected, strict=True):
        assert model.decision_one(x) == pytest.approx(scores, rel=1e-9, abs=1e-9)
        model.learn_one(x, y)


def board(count, squares, seed=0, noise_features=0):
    values = np.random.default_rng(seed).random((count, 2 + noise_features))
    return values, (values[:, :2] * squares).astype(int).sum(axis=1) % 2


def board_accuracy(model, count, squares, **options):
    model.learn_many(*board(count, squares, **options))
    values, labels = board(2000, squares, seed=1, **options)
    return np.mean(model.predict_many(values) == labels)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("forgetting", [0, 0.01])
def test_the_perceptron_is_the_textbook_one(kernel, forgetting):
    rows = blobs(300, classes=3, distance=1.0)
    model = KernelPerceptron(kernel=kernel, gamma=0.5, scale=False, forgetting=forgetting)
    assert_follows(model, rows, reference(rows, KERNELS[kernel], forgetting=forgetting))


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_svm_takes_pegasos_steps(kernel):
    def stiffness(seen, stored):
        return math.sqrt(1 + stored / 250) / 2 + 0.01 * seen

    rows = blobs(300, classes=3, distance=1.0)
    model = KernelSVM(kernel=kernel, gamma=0.5, scale=False, learning_rate=2, l2=0.01)
    assert_follows(model, rows, reference(rows, KERNELS[kernel], 1, stiffness))


def test_removal_drops_the_oldest_of_equal_vectors():
    rows = blobs(300, classes=3, distance=1.0)
    model = KernelPerceptron(gamma=0.5, scale=False, budget=11, maintenance="remove")
    assert_follows(model, rows, reference(rows, KERNELS["rbf"], budget=11))


def test_kernel_values_go_by_feature_name():
    model = learned(KernelPerceptron(gamma=0.5, scale=False), [({"a": 1, "b": 2}, "p")])
    assert model.decision_one({"b": 2, "a": 1})["p"] == pytest.approx(1)
    model.learn_one({"a": 1, "b": 2, "c": 1}, "p")
    assert model.decision_one({"c": 1, "a": 0, "b": 0})["p"] == pytest.approx(math.exp(-3))


def test_merging_puts_one_vector_between_two_alike():
    rows = [({"x": 0.0}, "a"), ({"x": 50.0}, "b"), ({"x": 0.2}, "a")]
    model = learned(KernelSVM(gamma=1, scale=False, budget=2, learning_rate=0.1), rows)
    whole = learned(KernelSVM(gamma=1, scale=False, learning_rate=0.1), rows)
    places = sorted(vector.features["x"] for vector in model.support_vectors)
    assert places == pytest.approx([0.1, 50], abs=0.005)
    assert model.decision_one({"x": 0.5}) == pytest.approx(whole.decision_one({"x": 0.5}), rel=0.02)


def test_projection_loses_nothing_that_the_other_vectors_span():
    rows = blobs(200, features=2, distance=0.5)
    small, whole = (
        learned(KernelPerceptron(kernel="linear", gamma=1, scale=False, budget=budget), rows)
        for budget in (30, 200)
    )
    assert len(small.support_vectors) == 30 < len(whole.support_vectors)
    assert small.decision_one(rows[0][0]) == pytest.approx(whole.decision_one(rows[0][0]), abs=0.01)


def test_merging_and_projection_beat_removal():
    merging, projection, removal = (
        board_accuracy(KernelSVM(budget=40, maintenance=maintenance), 10_000, 4)
        for maintenance in ("merge", "project", "remove")
    )
    assert merging > 0.9
    assert min(merging, projection) > removal + 0.1


@both
@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_xor_is_learned(make, kernel):
    rows = [({"a": a, "b": b}, a != b) for a in (0, 1) for b in (0, 1)]
    assert accuracy(learned(make(kernel=kernel), rows * 25), rows) == 1


@both
def test_the_width_is_learned_for_each_feature(make):
    model = make()
    assert board_accuracy(model, 8000, 2, noise_features=8) > 0.93
    gammas = model.gammas
    assert min(gammas.pop("0"), gammas.pop("1")) > 5 * max(gammas.values())


@both
def test_support_vectors_and_gammas_give_the_scores_in_raw_units(make):
    rows = [({"u": 100 * x["x0"] + 7, "v": x["x1"]}, y) for x, y in blobs(500, distance=1.0)]
    model, x = learned(make(budget=20), rows), {"u": 30.0, "v": 0.4}
    score = sum(
        coefficients[1] * math.exp(-sum(g * (x[n] - at[n]) ** 2 for n, g in model.gammas.items()))
        for at, coefficients in model.support_vectors
    )
    assert model.describe()["support_vectors"] == 20
    assert model.decision_one(x)[1] == pytest.approx(score)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_reason_is_what_the_lead_would_lose_without_the_feature(kernel):
    model, x = learned(KernelSVM(kernel=kernel), blobs(300)), blobs(1, seed=1)[0][0]
    best = model.predict_one(x)

    def lead(event):
        scores = model.decision_one(event)
        return scores[best] - scores[1 - best]

    expected = {name: lead(x) - lead(x | {name: None}) for name in x}
    assert model.explain_one(x) == pytest.approx(expected)


def test_forgetting_follows_a_reversal():
    rows = [(x, y ^ (i >= 3000)) for i, (x, y) in enumerate(blobs(3300, distance=1.0))]
    steady, forgetful = (
        late_accuracy(KernelSVM(forgetting=rate, learning_rate=0.01), rows, last=200)
        for rate in (0, 0.02)
    )
    assert forgetful > steady + 0.1


@both
@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_merged_shards_keep_the_budget_and_a_curved_boundary(make, kernel):
    parts = [make(budget=50, kernel=kernel) for _ in range(4)]
    for seed, part in enumerate(parts, 2):
        part.learn_many(*board(1500, 2, seed))
    merged, (values, labels) = merge(parts), board(2000, 2, seed=1)
    assert len(merged.support_vectors) == 50
    assert np.mean(merged.predict_many(values) == labels) > 0.94


def categories(count, seed=0):
    values = np.random.default_rng(seed).integers(30, size=(count, 5)).tolist()
    return [({f"c{j}": f"v{v}" for j, v in enumerate(row)}, row[0] % 3) for row in values]


@pytest.mark.parametrize("maintenance", ["merge", "project", "remove"])
def test_sparse_events_are_scored_by_their_distances_from_the_support_vectors(maintenance):
    parts = [KernelSVM(budget=20, maintenance=maintenance) for _ in range(2)]
    model = merge(learned(part, categories(200, seed)) for seed, part in enumerate(parts))
    for x, y in categories(60, seed=2):
        present, expected = {f"{field}={v}" for field, v in x.items()}, dict.fromkeys(range(3), 0)
        gammas = model.gammas
        for features, coefficients in model.support_vectors:
            distance = sum(g * (features[n] - (n in present)) ** 2 for n, g in gammas.items())
            for label, coefficient in coefficients.items():
                expected[label] += coefficient * math.exp(-distance)
        assert model.decision_one(x) == pytest.approx(expected, rel=1e-9, abs=1e-9)
        resumed = copy.deepcopy(model)
        assert resumed.decision_one(x) == model.decision_one(x)
        model.learn_one(x, y)
    assert len(gammas) > 100


@both
def test_the_width_is_learned_from_sparse_events(make):
    gammas = learned(make(), categories(4000)).gammas
    telling, others = (
        np.median([g for name, g in gammas.items() if name.startswith("c0=") == tells])
        for tells in (True, False)
    )
    assert telling > 2 * others


def test_wide_sparse_vectors_on_a_full_budget_resume_anywhere():
    rows, model = categories(400), KernelSVM(budget=30)
    for i, (x, y) in enumerate(rows):
        model.predict_one(rows[-i][0])
        model.learn_one(x, y)
        model = copy.deepcopy(model) if i % 11 == 0 else model
    assert len(model.gammas) > 128
    assert model.support_vectors == learned(model.clone(), rows).support_vectors


@both
def test_one_wild_unscaled_event_does_not_blur_the_kernel(make):
    rows = blobs(3000)
    clean = late_accuracy(make(scale=False), rows)
    rows[1000] = dict.fromkeys(rows[1000][0], 1e6), rows[1000][1]
    assert late_accuracy(make(scale=False), rows) > clean - 0.01
