"""LDA, QDA and the nearest subspace, against scikit-learn and NumPy."""

import copy

import numpy as np
import pandas as pd
import pytest
from river import linear_model, preprocessing
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from streams import accuracy, blobs, late_accuracy, learned, messy, replayed

from stream_clf import LinearDiscriminant, NearestSubspace, QuadraticDiscriminant, merge

DISCRIMINANTS = [LinearDiscriminant, QuadraticDiscriminant]
either = pytest.mark.parametrize("make", DISCRIMINANTS)
all_three = pytest.mark.parametrize("make", [*DISCRIMINANTS, NearestSubspace])
scaled_or_not = pytest.mark.parametrize("scale", [True, False])
with_peer = pytest.mark.parametrize(
    ("make", "peer"),
    [
        (LinearDiscriminant, LinearDiscriminantAnalysis),
        (QuadraticDiscriminant, QuadraticDiscriminantAnalysis),
    ],
)


def table(count, seed=0, features=5):
    """Three overlapping classes, bounded so that nothing is clipped, in very unequal units."""
    rng = np.random.default_rng(seed)
    y = np.append([0, 1, 2], rng.choice(3, count - 3, p=[0.5, 0.3, 0.2]))
    mixing = np.eye(features) + np.random.default_rng(9).normal(size=(3, features, features)) / 9
    X = np.einsum("ij,ijk->ik", rng.uniform(-2, 2, (count, features)), mixing[y])
    X += np.eye(3, features)[y]
    return (X + 20) * np.geomspace(1e-2, 1e2, features), y


def fitted(model, X, y, w=1.0):
    model.learn_many(X, y, w)
    assert model.counts["values_clipped"] == 0
    return model


def matrix_of(nested):
    return pd.DataFrame(nested).T.sort_index().sort_index(axis=1).to_numpy()


@with_peer
@pytest.mark.parametrize(("scale", "features"), [(True, 5), (False, 5), (False, 35)])
def test_without_shrinkage_every_prediction_is_the_batch_model_of_all_before(
    make, peer, scale, features
):
    X, y = table(80 * features, features=features)
    rows = [(dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)]
    probabilities = replayed(make(shrinkage=0, scale=scale), rows).probabilities
    for count in range(12 * features, len(y), 3 * features + 2):
        batch = peer(tol=1e-12).fit(X[:count], y[:count])
        assert probabilities[count] == pytest.approx(batch.predict_proba(X[[count]])[0], abs=1e-7)


@with_peer
def test_wine_sorted_by_class_gives_the_batch_model(make, peer):
    X, y = load_wine(return_X_y=True)
    model, batch = fitted(make(shrinkage=0, scale=False), X, y), peer().fit(X, y)
    assert model.predict_proba_many(X) == pytest.approx(batch.predict_proba(X), abs=1e-7)


def test_lda_shows_what_it_learned_by_name():
    X, y = table(500)
    model = fitted(LinearDiscriminant(shrinkage=0), X, y)
    batch = LinearDiscriminantAnalysis(store_covariance=True).fit(X, y)
    assert matrix_of(model.means) == pytest.approx(batch.means_)
    assert matrix_of(model.covariance) == pytest.approx(batch.covariance_)
    assert matrix_of(model.weights) == pytest.approx(batch.coef_)
    assert list(model.intercept.values()) == pytest.approx(batch.intercept_)
    assert list(model.priors.values()) == pytest.approx(batch.priors_)
    scores = model.decision_one(dict(enumerate(X[0])))
    assert list(scores.values()) == pytest.approx(batch.decision_function(X[:1])[0])


@either
@pytest.mark.parametrize(("shrinkage", "forgetting"), [(0.3, 0), (1, 0), (0, 0.02), (0.1, 0.01)])
def test_weights_shrinkage_and_forgetting_follow_their_definitions(make, shrinkage, forgetting):
    X, y = table(333)
    w = np.random.default_rng(0).uniform(0.5, 3, len(y))
    model = fitted(make(shrinkage=shrinkage, forgetting=forgetting), X, y, w)
    w *= (1 - forgetting) ** np.arange(len(y))[::-1]
    priors = np.bincount(y, w) / w.sum()
    own = [np.cov(X[y == k].T, aweights=w[y == k], bias=True) for k in range(3)]
    pooled, densities = np.tensordot(priors, own, 1), []
    for k in range(3):
        covariance = pooled if make is LinearDiscriminant else own[k]
        covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(pooled.diagonal())
        apart = X[0] - np.average(X[y == k], axis=0, weights=w[y == k])
        distance = apart @ np.linalg.solve(covariance, apart)
        densities.append(np.exp(-distance / 2) / np.sqrt(np.linalg.det(2 * np.pi * covariance)))
    expected = priors * densities / (priors @ densities)
    assert model.predict_proba_many(X[:1])[0] == pytest.approx(expected)
    if make is QuadraticDiscriminant:
        found = model.log_likelihoods_one(dict(enumerate(X[0])))
        assert list(found.values()) == pytest.approx(np.log(densities))
        assert matrix_of(model.covariances[2]) == pytest.approx(own[2])


def test_shrinkage_can_be_changed_after_learning():
    X, y = table(200)
    model = fitted(LinearDiscriminant(), X, y)
    model.mutate({"shrinkage": 0.5})
    expected = fitted(LinearDiscriminant(shrinkage=0.5), X, y).predict_proba_many(X)
    assert model.predict_proba_many(X) == pytest.approx(expected)


@all_three
@scaled_or_not
def test_classes_with_no_variance_are_told_apart(make, scale):
    points = {"A": [(0, 5), (1, 5), (2, 5)], "B": [(10, 1), (11, 3), (12, 2)]}
    rows = [({"u": u, "v": v}, label) for label in points for u, v in points[label]]
    assert learned(make(scale=scale), rows).predict_proba_one({"u": 1, "v": 5})["A"] > 0.5
    pair = learned(make(scale=scale), [({"a": 2}, "lo"), ({"a": 8}, "hi")])
    assert (pair.predict_one({"a": 2.5}), pair.predict_one({"a": 7})) == ("lo", "hi")
    assert learned(make(scale=scale), rows[:3]).predict_proba_one({"u": 9}) == {"A": 1.0}


@either
@scaled_or_not
def test_variance_is_over_the_number_of_events(make, scale):
    rows = [({"a": a}, label) for a, label in zip([-3, -1, -1, 1, 1, 3], "AABBCC", strict=True)]
    probabilities = learned(make(shrinkage=0, scale=scale), rows).predict_proba_one({"a": 0})
    assert list(probabilities.values()) == pytest.approx([0.1065, 0.7870, 0.1065], abs=1e-4)


@either
@scaled_or_not
@pytest.mark.parametrize("shrinkage", [None, 0])
def test_constant_and_duplicated_columns_survive_long_forgetting(make, scale, shrinkage):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1_000_000)
    useful = rng.normal(4 * y)
    X = np.column_stack([useful, useful, np.full(len(y), 7.1), np.arange(len(y)) == 5])
    model = make(forgetting=0.01, scale=scale, shrinkage=shrinkage)
    model.learn_many(X, y)
    assert np.isfinite(model.predict_proba_many(X[:5000])).all()
    assert np.mean(model.predict_many(X[:5000]) == y[:5000]) > 0.965


@all_three
def test_forgetting_follows_a_swap_of_classes(make):
    rows = [(x, y ^ (i >= 2000)) for i, (x, y) in enumerate(blobs(3500))]
    assert late_accuracy(make(forgetting=0.01), rows) > 0.95 > 0.6 > late_accuracy(make(), rows)


@all_three
def test_a_useful_number_that_comes_late_is_learned(make):
    noise = np.random.default_rng(0).normal(size=6000).tolist()
    rows = [
        (x | ({"late": 1000 + 6 * y + noise[i]} if i > 4000 else {}), y)
        for i, (x, y) in enumerate(blobs(6000, distance=0.3))
    ]
    assert late_accuracy(make(), rows) > 0.98


def decisions(model, events):
    return matrix_of({i: model.decision_one(x) for i, x in enumerate(events)})


@all_three
@scaled_or_not
@pytest.mark.parametrize("shared", [0, 500])
def test_eight_shards_merge_exactly(make, scale, shared):
    X, y = table(2100)
    towns = np.random.default_rng(0).geometric(0.3, len(y)) + y
    rows = [
        (dict(enumerate(x)) | {"town": f"t{town}"}, label)
        for x, town, label in zip(X.tolist(), towns, y.tolist(), strict=True)
    ]
    base = learned(make(scale=scale), rows[:shared])
    parts = [learned(copy.deepcopy(base), rows[shared + i : 2000 : 8]) for i in range(8)]
    merged, whole = merge(parts, base=base), learned(make(scale=scale), rows[:2000])
    assert merged.counts["values_clipped"] == whole.counts["values_clipped"] == 0
    events = [x for x, _ in rows[2000:]]
    for _ in range(2):
        assert decisions(merged, events) == pytest.approx(decisions(whole, events), abs=1e-9)
        chances = (pd.DataFrame(map(m.predict_proba_one, events)) for m in (merged, whole))
        assert (next(chances) - next(chances)).abs().to_numpy().max() < 1e-9
        for model in (merged, whole):
            learned(model, rows[2000:])


@all_three
def test_a_change_of_level_in_some_parts_leaves_the_merge_sound(make):
    rows = blobs(3000)
    moved = [(x | {"x0": x["x0"] + 1000}, y) for x, y in rows[1000:]]
    base = learned(make(), rows[:1000])
    parts = [learned(copy.deepcopy(base), part) for part in (moved[:1000], moved[1000:1010])]
    assert accuracy(merge(parts, base=base), moved[1010:]) > 0.96


@pytest.mark.parametrize("make", [QuadraticDiscriminant, NearestSubspace])
def test_the_reasons_add_up_to_the_lead_in_distance(make):
    model, x = learned(make(), blobs(300)), blobs(1, seed=1)[0][0]
    scores, best = model.decision_one(x), model.predict_one(x)
    if make is QuadraticDiscriminant:
        scores = {k: scores[k] - model.decision_one(model.means[k])[k] for k in scores}
    assert sum(model.explain_one(x).values()) == pytest.approx(scores[best] - scores[1 - best])


def test_the_projection_is_fishers():
    X, y = table(500)
    model = fitted(LinearDiscriminant(shrinkage=0), X, y)
    ours, theirs = model.transform_many(X), LinearDiscriminantAnalysis().fit(X, y).transform(X)
    assert ours * np.sign(ours[0] * theirs[0]) == pytest.approx(theirs, abs=1e-6)
    assert list(model.transform_one(dict(enumerate(X[7]))).values()) == pytest.approx(ours[7])
    model.n_components = 3
    frame = model.transform_many(pd.DataFrame(X, index=range(5, 505)))
    assert (list(frame), frame.index[0]) == (["ld1", "ld2", "ld3"], 5)
    assert frame.to_numpy() == pytest.approx(np.pad(ours, ((0, 0), (0, 1))))


def test_the_automatic_projection_lags_little_and_does_not_depend_on_what_was_asked():
    rows, model = blobs(700, classes=4, features=11), LinearDiscriminant()
    for i, (x, y) in enumerate(rows):
        if i % 7 == 0:
            model.predict_one(x)
        if i % 50 == 0:
            assert model.transform_one(x) == learned(model.clone(), rows[:i]).transform_one(x)
        model.learn_one(x, y)
    xs = [x for x, _ in rows]
    undisturbed = learned(model.clone(), rows)
    assert copy.deepcopy(model).transform_one(xs[0]) == model.transform_one(xs[0])
    assert (model.predict_proba_many(xs) == undisturbed.predict_proba_many(xs)).all()
    X, y = pd.DataFrame(xs), [y for _, y in rows]
    ours, theirs = (
        model.transform_many(X).to_numpy(),
        LinearDiscriminantAnalysis().fit_transform(X, y),
    )
    residuals = theirs - ours @ np.linalg.lstsq(ours, theirs)[0]
    assert residuals.std() < 0.05 * theirs.std()


def test_lda_is_a_step_of_a_pipeline_or_its_end():
    rows = messy(1500)
    step = LinearDiscriminant() | linear_model.SoftmaxRegression()
    end = preprocessing.StandardScaler() | LinearDiscriminant()
    for pipeline, stream in ((step, rows), (end, blobs(1500, classes=3))):
        learned(pipeline, stream[:1200])
        assert np.mean([pipeline.predict_one(x) == y for x, y in stream[1200:]]) > 0.85


def test_lda_is_a_step_of_a_pipeline_of_frames():
    rows = blobs(2000)
    X, y = pd.DataFrame([x for x, _ in rows]), pd.Series([bool(y) for _, y in rows])
    pipeline = LinearDiscriminant() | linear_model.LogisticRegression()
    for start in range(0, 2000, 200):
        pipeline.learn_many(X[start : start + 200], y[start : start + 200])
    assert np.mean(pipeline.predict_many(X) == y) > 0.96


@pytest.mark.parametrize("affine", [True, False])
def test_a_subspace_score_is_the_cost_of_a_ridge_fit(affine):
    # Each feature's unit rounds to 1 here, and each class's 20 events to e³.
    rng = np.random.default_rng(0)
    X, y = rng.choice([-1, 1], (40, 30)) * rng.uniform(0.9, 1.1, (40, 30)), np.arange(40) % 2
    x = rng.normal(size=30)
    model = fitted(NearestSubspace(ridge=0.2, affine=affine, scale=False), X, y)
    for k, score in model.decision_one(dict(enumerate(x))).items():
        origin, penalty = affine * X[y == k].mean(axis=0), 0.2 * np.e**3
        examples = X[y == k] - origin
        gram = examples @ examples.T + penalty * np.eye(20)
        mix = np.linalg.solve(gram, examples @ (x - origin))
        assert -score == pytest.approx(
            np.sum((x - origin - mix @ examples) ** 2) + penalty * mix @ mix
        )


def test_subspace_probabilities_heed_how_common_a_class_is_but_keep_the_winner():
    rows = [row for i, row in enumerate(blobs(6000, distance=0.6)) if row[1] == 0 or i % 20 == 0]
    model = learned(NearestSubspace(), rows)
    chances = [model.predict_proba_one(x) for x, _ in rows]
    assert [max(p, key=p.get) for p in chances] == [model.predict_one(x) for x, _ in rows]
    assert np.median([p[1] for p in chances]) < 0.05


def test_classes_on_planes_through_one_point_are_told_apart():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    X = np.einsum("ij,ijk->ik", rng.normal(size=(600, 2)), rng.normal(size=(3, 2, 12))[y])
    model = NearestSubspace()
    model.learn_many(X[:300], y[:300])
    assert np.mean(model.predict_many(X[300:]) == y[300:]) > 0.95
