import copy

import numpy as np
import polars as pl
import pytest
from streams import accuracy, blobs, every_learner, learned, messy

from stream_clf import (
    LogisticRegression,
    MultiLabelClassifier,
    Perceptron,
    UsageError,
    merge,
    saved,
)
from stream_clf.learners import from_spec


def state(model):
    return saved.dumps(model.snapshot())


@every_learner
def test_shards_merge_into_about_the_model_of_the_whole_stream(make):
    rows, held_out = messy(4000), messy(3000, seed=1)[1600:]
    np.random.default_rng(0).shuffle(rows)
    parts = [learned(make(), rows[shard::4]) for shard in range(4)]
    before = [state(part) for part in parts]
    merged = merge(parts)
    assert accuracy(merged, held_out) > accuracy(learned(make(), rows), held_out) - 0.02
    assert merged.counts["learned"] == len(rows)
    assert [state(part) for part in parts] == before
    assert accuracy(learned(copy.deepcopy(merged), rows[:500]), held_out) > 0.9


@every_learner
def test_parts_may_know_different_features_and_classes(make):
    rows = blobs(3000, classes=3)
    parts = [
        learned(
            make(),
            [
                (x | {f"only{k}": f"v{i % 3}", k: i % 5}, y)
                for i, (x, y) in enumerate(rows[k::3])
                if y != k
            ],
        )
        for k in range(3)
    ]
    merged = merge(parts)
    assert sorted(merged.classes) == [0, 1, 2]
    assert accuracy(merged, blobs(1000, seed=1, classes=3)) > 0.85


@every_learner
def test_shared_history_counts_once(make):
    rows = blobs(900)
    base = learned(make(), rows[:300])
    parts = [learned(copy.deepcopy(base), rows[300 + shard :: 2]) for shard in range(2)]
    with pytest.raises(UsageError, match="count twice"):
        merge(parts)
    with pytest.raises(UsageError, match="not a model that all"):
        merge(parts, base=learned(make(), rows[1:100]))
    merged = merge(parts, base=base)
    assert merged.describe()["classes"] == learned(make(), rows).describe()["classes"]
    assert accuracy(merged, blobs(1000, seed=1)) > 0.93
    assert state(merge([base, parts[0]], base=base)) == state(parts[0])


def correlated(count, classes=20, width=12):
    """Many classes that differ also where the features hardly vary, which is slow to learn."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    values = rng.normal(size=(classes, width))[labels] + rng.laplace(size=(count, width)) / 2
    mixing = np.linalg.qr(rng.normal(size=(width, width)))[0] * np.geomspace(1, 0.1, width)
    return values @ mixing.T + 5, labels


def learned_rows(model, values, labels):
    model = copy.deepcopy(model)
    model.learn_many(values, labels)
    return model


def error_over_one_stream(spec, values, labels, count, rounds):
    """Of eight shards of the first `count` events, on the others."""
    merged = from_spec(spec)
    single = learned_rows(merged, values[:count], labels[:count])
    for rows in np.split(np.arange(count), rounds):
        parts = [learned_rows(merged, values[rows[i::8]], labels[rows[i::8]]) for i in range(8)]
        merged = merge(parts, merged)
    assert merged.counts["learned"] == count
    errors = [np.mean(m.predict_many(values[count:]) != labels[count:]) for m in (merged, single)]
    return errors[0] / errors[1]


@pytest.mark.parametrize("rounds", [1, 3])
@pytest.mark.parametrize(
    "spec", ["logistic", "hinge", "perceptron:averaged=true", "voted-perceptron", "newton"]
)
def test_young_linear_models_catch_up_with_one_stream(spec, rounds):
    assert error_over_one_stream(spec, *correlated(26_000), 6000, rounds) < 1.1


def cells(count, noise):
    """Ten classes, each of ten cells of a space."""
    rng = np.random.default_rng(0)
    values, centres = rng.normal(size=(count, 5)), rng.normal(size=(100, 5))
    blurred = values + noise * rng.normal(size=values.shape)
    return values, ((centres**2).sum(axis=1) - 2 * blurred @ centres.T).argmin(axis=1) % 10


@pytest.mark.parametrize("rounds", [1, 4])
def test_auto_keeps_fine_detail_in_a_merge(rounds):
    assert error_over_one_stream("auto", *cells(18_000, 0), 8000, rounds) < 1.05


def test_a_kernel_svm_keeps_up_with_one_stream_in_short_rounds():
    assert error_over_one_stream("kernel-svm", *cells(18_000, 0), 8000, 8) < 1.05


@pytest.mark.parametrize("rounds", [1, 8])
def test_vectors_that_absorbed_many_events_are_not_rehearsed(rounds):
    values, labels = cells(50_000, 0.2)
    assert error_over_one_stream("kernel-svm:budget=200", values, labels % 2, 40_000, rounds) < 1.1


def test_the_merged_sketch_has_the_moments_of_all_parts_in_common_units():
    values, labels = correlated(8000, classes=3, width=5)
    values[4000:] = 2 * values[4000:] + 1
    frame = pl.DataFrame(values, schema=list("abcde"))
    halves = frame[:4000], frame[4000:].select(list("ecabd"))
    parts = map(learned_rows, [LogisticRegression()] * 2, halves, np.split(labels, 2))
    merged = merge(parts)
    features = merged._model.features
    slots = np.array([features.vocabulary.named_slots()[name] for name in "abcde"])
    drawn, codes, _ = merged._model.rule.sketch.draw(slots, 60_000, 0)
    centres, gains = features.map_of(features.rows[slots])
    for code, label in enumerate(merged.classes):
        real = (values[labels == label] - centres) * gains
        np.testing.assert_allclose(drawn[codes == code].mean(0), real.mean(0), atol=0.05)
        np.testing.assert_allclose(np.cov(drawn[codes == code].T), np.cov(real.T), atol=0.05)


@pytest.mark.parametrize(
    "spec",
    [
        "logistic:class_weight=0:0+1:0+2:0",
        "newton:max_width=8",
        "voted-perceptron:voters=3",
        "auto",
    ],
)
@pytest.mark.parametrize("spread", [0, 1e-9, 1e40])
def test_merges_that_learn_again_survive_odd_events(spec, spread):
    rng = np.random.default_rng(0)
    values, labels = spread * rng.standard_cauchy((900, 12)), np.zeros(900, int)
    labels[[0, 4, 8, 60, 61, 62, 70]] = 1, 2, 1, 2, 1, 2, 3
    merged = merge(learned_rows(from_spec(spec), values[i::3], labels[i::3]) for i in range(3))
    np.testing.assert_allclose(merged.predict_proba_many(values).sum(axis=1), 1)


def test_catching_up_keeps_the_zeros_of_l1():
    values, labels = correlated(4000, classes=3, width=3)
    values = np.column_stack([values, np.random.default_rng(1).normal(size=4000)])
    parts = [
        learned_rows(LogisticRegression(l1=0.05), values[i::4], labels[i::4]) for i in range(4)
    ]
    assert [weights["3"] for weights in merge(parts).weights.values()] == [0, 0, 0]


def test_weights_are_brought_to_common_units():
    rows = blobs(4000)
    wide = [(x | {"x0": x["x0"] * (3 if i % 2 else 1) + 2}, y) for i, (x, y) in enumerate(rows)]
    parts = [learned(Perceptron(), wide[shard::2]) for shard in range(2)]
    merged = merge(parts)
    for name, weight in merged.weights[0].items():
        assert weight == pytest.approx(np.mean([part.weights[0][name] for part in parts]))
    assert merged.intercept[0] == pytest.approx(np.mean([part.intercept[0] for part in parts]))


def test_the_merged_vocabulary_keeps_its_bound():
    def shard(seed):
        return [(x | {"id": f"s{seed}-{i}"}, y) for i, (x, y) in enumerate(blobs(300, seed))]

    merged = merge(learned(LogisticRegression(max_features=128), shard(s)) for s in range(4))
    assert len(merged.weights[0]) <= 128
    assert accuracy(learned(merged, shard(5)), blobs(500, seed=9)) > 0.95


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([], "no models"),
        ([Perceptron(), LogisticRegression()], "perceptron with logistic"),
        ([LogisticRegression(), LogisticRegression(scale=False)], "scale=True and scale=False"),
        ([Perceptron(), "model"], "not str"),
    ],
)
def test_incompatible_models_are_refused(models, message):
    with pytest.raises(UsageError, match=message):
        merge(models)


def test_linear_parts_of_one_class_each_are_refused():
    shards = [[(x, y) for x, y in blobs(400) if y == k] for k in range(2)]
    with pytest.raises(UsageError, match="only one class"):
        merge(learned(LogisticRegression(), shard) for shard in shards)
    merged = merge(learned(from_spec("lda"), shard) for shard in shards)
    assert accuracy(merged, blobs(500, seed=1)) > 0.95


@pytest.mark.parametrize("spec", ["logistic", "hinge", "perceptron", "voted-perceptron"])
def test_many_classes_merge_from_parts_whose_dense_features_differ(spec):
    def shard(seed):
        numbers = np.random.default_rng(seed).normal(size=(600, 9 * seed)).tolist()
        return [
            (dict(enumerate(x)) | {"word": f"w{i % 12}"}, i % 12) for i, x in enumerate(numbers)
        ]

    merged = merge(learned(from_spec(spec), shard(seed)) for seed in range(2))
    assert accuracy(merged, shard(0)) == 1


def test_a_label_that_is_always_on_in_one_part_does_not_stop_a_multilabel_merge():
    parts = [MultiLabelClassifier(LogisticRegression()) for _ in range(2)]
    for seed, part in enumerate(parts):
        learned(part, [(x, {"big": y == 1, "vat": seed == 1}) for x, y in blobs(300, seed)])
    merged = merge(parts)
    assert np.mean([merged.predict_one(x)["big"] == y for x, y in blobs(300, seed=2)]) > 0.9
