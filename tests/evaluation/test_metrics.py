import warnings

import numpy as np
import orjson
import pytest
from engine_streams import SECOND, Scripted, noisy_shares, run, scripted_batch
from scipy import stats
from sklearn import metrics

from stream_clf import InputError
from stream_clf.engine import Engine, Settings, merged_summary
from stream_clf.evaluation.classes import default_positive
from stream_clf.evaluation.comparison import two_sided
from stream_clf.evaluation.history import HISTORY_POINTS
from stream_clf.evaluation.ranking import EXACT_EVENTS


def scored(classes, shares, truth, size=10**9, weights=None, times=None, **settings):
    engine = Engine({"m": Scripted(classes)}, Settings(**settings))
    return run(engine, scripted_batch(shares, truth, weights=weights, times=times), size)


def reference(shares, truth, weights, positive):
    guess, given = shares.argmax(1), {"sample_weight": weights}
    average = {"average": "macro", "zero_division": 0}
    if positive is not None:
        average |= {"labels": [positive]}
    with warnings.catch_warnings(action="ignore"):
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth, guess, **average, **given
        )
        expected = {
            "accuracy": metrics.accuracy_score(truth, guess, **given),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, guess, **given),
            "kappa": metrics.cohen_kappa_score(truth, guess, **given),
            "macro_f1": metrics.f1_score(truth, guess, average="macro", **given),
            "log_loss": metrics.log_loss(truth, shares, labels=range(shares.shape[1]), **given),
        }
    areas = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    for name, area in areas.items():
        has = positive is not None
        expected[name] = area(truth == positive, shares[:, positive], **given) if has else None
    matrix = metrics.confusion_matrix(truth, guess, **given)
    return expected | {"precision": precision, "recall": recall, "f1": f1}, matrix


def assert_matches(record, shares, truth, weights, positive, rows=slice(None)):
    weights = None if weights is None else weights[rows]
    expected, matrix = reference(shares[rows], truth[rows], weights, positive)
    assert {name: record[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    np.testing.assert_allclose(record["confusion"]["matrix"], matrix)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("classes", "positive", "slide"), [(2, None, None), (2, 0, 50), (5, None, 100), (5, 3, None)]
)
def test_every_window_and_the_total_equal_scikit_learn(classes, positive, slide, weighted):
    rng = np.random.default_rng(classes)
    shares, truth = noisy_shares(rng, 750, classes, decimals=2)
    weights = rng.exponential(size=750) if weighted else None
    settings = {"window": 200, "slide": slide, "positive": positive}
    result = scored(range(classes), shares, truth.tolist(), weights=weights, **settings)
    positive = 1 if classes == 2 and positive is None else positive
    ends = [*range(slide or 200, 750, slide or 200), 750]
    assert [window["end"] for window in result["windows"]] == ends
    for window in result["windows"]:
        rows = slice(window["start"], window["end"])
        assert_matches(window, shares, truth, weights, positive, rows)
    assert_matches(result["summary"]["models"][0], shares, truth, weights, positive)
    assert result == scored(range(classes), shares, truth.tolist(), 7, weights, **settings)


@pytest.mark.parametrize("slide", [None, "30s"])
def test_time_windows_put_a_late_event_in_the_window_that_is_open(slide):
    rng = np.random.default_rng(0)
    shares, truth = noisy_shares(rng, 600, 2)
    seconds = np.arange(600) // 3 + 600 * (np.arange(600) >= 360) - 70 * (rng.random(600) < 0.05)
    settings = {"times": seconds * SECOND, "window": "1m", "slide": slide}
    result = scored([0, 1], shares, truth.tolist(), **settings)
    clock, step = np.maximum.accumulate(seconds), 30 if slide else 60
    ends = np.unique(clock // step + 1) * step
    for window, end in zip(result["windows"], ends, strict=True):
        assert window["end"] == f"{np.datetime64(int(end), 's')}Z"
        assert_matches(window, shares, truth, None, 1, (end - 60 <= clock) & (clock < end))
    assert result["summary"]["late_timestamps"] == (seconds < clock).sum() > 0
    assert result == scored([0, 1], shares, truth.tolist(), 1, **settings)


@pytest.mark.parametrize("sharpness", [0.05, 1, 30])
def test_binned_auc_stays_within_its_stated_bound(sharpness):
    rng, count = np.random.default_rng(0), EXACT_EVENTS + 20_000
    truth = (rng.random(count) < 0.02).astype(int)
    scores = 1 / (1 + np.exp(-np.clip(sharpness * (rng.normal(size=count) + truth - 1), -44, 30)))
    shares = np.column_stack([1 - scores, scores])
    result = scored([0, 1], shares, truth.tolist(), window=count - 5)
    model = result["summary"]["models"][0]
    error = abs(model["roc_auc"] - metrics.roc_auc_score(truth, scores))
    assert error <= model["roc_auc_bound"] < 0.03
    assert result["windows"][0]["roc_auc"] == pytest.approx(model["roc_auc"], abs=1e-4)
    if sharpness == 1:
        precision = metrics.average_precision_score(truth, scores)
        assert model["average_precision"] == pytest.approx(precision, abs=5e-4)
        assert result == scored([0, 1], shares, truth.tolist(), 9999, window=count - 5)


def test_no_prediction_is_an_error_and_no_class():
    summary = scored([0, 1], [[0, 0], [0, 1], [0, 1]], [1, 1, 0])["summary"]
    model = summary["models"][0]
    assert (model["accuracy"], model["errors"]) == (pytest.approx(1 / 3), 2)
    assert model["confusion"] == {
        "classes": [0, 1],
        "matrix": [[0, 1], [0, 1]],
        "unpredicted": [0, 1],
    }


def test_weights():
    result = scored("ab", [[1, 0], [0, 1], [0, 1], [1, 0]], "aabb", weights=[3, 1, 1, 0])
    model = result["summary"]["models"][0]
    assert (model["accuracy"], model["kappa"]) == pytest.approx((0.8, 6 / 11))
    assert result["summary"]["skipped"]["weightless"] == 1


def test_a_huge_weight_leaves_the_figures_finite():
    summary = scored("ab", np.eye(2)[[0, 1, 0]], "abb", weights=[1e308, 1e308, 1])["summary"]
    assert orjson.loads(orjson.dumps(summary))["models"][0]["kappa"] == 1


def test_a_named_positive_class():
    result = scored([1, 2], [[0.1, 0.9], [0.8, 0.2], [0.05, 0.95]], [2, 1, 1], positive=2)
    assert result["summary"]["models"][0]["roc_auc"] == 0.5


@pytest.mark.parametrize("first", ["fraud", "legit"])
def test_auc_is_undefined_with_one_class_and_right_once_the_other_comes(first):
    scores = np.array([0.9, 0.3, 0.6, 0.5, 0.7, 0.1])
    truth = [first] * 4 + ["fraud", "legit"]
    result = scored(["legit", "fraud"], np.column_stack([1 - scores, scores]), truth, window=3)
    is_fraud = np.array(truth) == "fraud"
    second = metrics.roc_auc_score(is_fraud[3:], scores[3:])
    assert [window["roc_auc"] for window in result["windows"]] == [None, second]
    assert result["summary"]["models"][0]["roc_auc"] == metrics.roc_auc_score(is_fraud, scores)


def test_a_late_third_class_ends_the_binary_metrics():
    result = scored("abc", np.eye(3)[[0, 1, 0, 1, 2, 0]], "ababca", window=4)
    assert [window["roc_auc"] for window in result["windows"]] == [1, None]
    assert [entry["class"] for entry in result["summary"]["classes"]] == list("abc")
    assert result["summary"]["positive"] is None


@pytest.mark.parametrize(
    "pair",
    [(0, 1), (-1, 1), (False, True), ("no", "yes"), ("legit", "fraud"), ("OK", "Late"), ("a", "b")],
)
def test_the_default_positive_class(pair):
    assert default_positive(pair) == default_positive(pair[::-1]) == pair[1]


def test_baselines():
    summary = scored("ab", np.eye(2)[[0] * 6], "abbbab")["summary"]
    assert [(b["name"], b["errors"]) for b in summary["baselines"]] == [
        ("majority", 4),
        ("last_label", 4),
    ]
    delayed = scored("ab", np.eye(2)[[0] * 8], "abababab", delay=1)["summary"]
    assert delayed["baselines"][1]["errors"] == 2


def test_notes_name_the_labels_that_look_wrong():
    notes = scored(["Yes", "yes"], np.eye(2), ["Yes", "yes"], positive="YES")["summary"]["notes"]
    assert "'Yes', 'yes' differ only in letter case" in notes[0]
    assert "--positive 'YES' is not among" in notes[1]


def test_too_many_classes_are_refused_and_change_nothing():
    engine = Engine({"m": Scripted([0])})
    before = engine.summary()
    with pytest.raises(InputError, match="over 1,000 classes"):
        engine.process(scripted_batch(np.ones((1001, 1)), range(1001)))
    assert engine.summary() == before


def test_history_stays_bounded_and_true():
    shares, truth = noisy_shares(np.random.default_rng(0), 6000, 2)
    result = scored([0, 1], shares, truth.tolist(), window=5)
    history, right = result["history"], shares.argmax(1) == truth
    assert HISTORY_POINTS / 2 < len(history["start"]) <= HISTORY_POINTS
    expected = [right[a:b].mean() for a, b in zip(history["start"], history["end"], strict=True)]
    assert history["models"]["m"]["accuracy"] == pytest.approx(expected)
    assert history == scored([0, 1], shares, truth.tolist(), 37, window=5)["history"]


def test_curves():
    shares, truth = noisy_shares(np.random.default_rng(0), 20_000, 2)
    curves = scored([0, 1], shares, truth.tolist())["curves"]["m"]
    line, calibration = curves["precision_recall"], curves["calibration"]
    flagged = shares[:, 1] >= np.array(line["threshold"])[:, None]
    assert line["precision"] == pytest.approx((flagged @ truth) / flagged.sum(1))
    assert line["recall"] == pytest.approx((flagged @ truth) / truth.sum())
    assert calibration["observed"] == pytest.approx(calibration["predicted"], abs=0.04)


@pytest.mark.parametrize("classes", [2, 4])
def test_shards_merge_to_the_whole(classes):
    shares, truth = noisy_shares(np.random.default_rng(0), 900, classes)
    order = np.argsort(truth, kind="stable")
    engines = [Engine({"m": Scripted(range(classes))}) for _ in range(3)]
    for engine, rows in zip(engines, np.split(order, 3)[::-1], strict=True):
        run(engine, scripted_batch(shares[rows], truth[rows].tolist()))
    merged = merged_summary(engines)
    assert merged["events"] == merged["labelled"] == 900
    assert_matches(merged["models"][0], shares, truth, None, 1 if classes == 2 else None)


class Blurred(Scripted):
    """Is wrong on a share of events, in bursts."""

    def __init__(self, share, seed):
        super().__init__([0, 1])
        self.share, self.rng = share, np.random.default_rng(seed)

    def run(self, events, lessons, explain=0):
        forecast = super().run(events, lessons)
        wrong = np.repeat(self.rng.random(len(events) // 10) < self.share, 10)
        return forecast._replace(predicted=forecast.predicted ^ wrong)


def test_comparisons_tell_a_difference_from_noise_in_bursts():
    truth = np.random.default_rng(0).integers(2, size=20_000)
    batch = scripted_batch(np.eye(2)[truth], truth.tolist())

    def differs(share, seed):
        engine = Engine({"a": Blurred(0.1, seed), "b": Blurred(share, seed + 1000)})
        engine.process(batch)
        return engine.summary()["comparisons"][0]["accuracy"]["significant"]

    assert sum(differs(0.1, seed) for seed in range(20)) <= 3
    assert all(differs(0.16, seed) for seed in range(3))


@pytest.mark.parametrize(("t", "degrees"), [(0, 7), (2.1, 7), (-3.3, 40), (8, 63), (2, 500)])
def test_students_tail(t, degrees):
    assert two_sided(t, degrees) == pytest.approx(2 * stats.t.sf(abs(t), degrees), rel=1e-3)
