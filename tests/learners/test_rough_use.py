"""The laws where a model is cramped, interrupted or given little to go on."""

import copy
import math
import os
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from streams import blobs, every_learner, learned, messy

from stream_clf import (
    AutoClassifier,
    InputError,
    LogisticRegression,
    QuadraticDiscriminant,
    merge,
    saved,
)
from stream_clf.features.mappings import events_of


def state(model):
    return saved.dumps(model.snapshot())


def cramped(make):
    """Sizes that are no whole number of lanes, and that a short stream exceeds."""
    limits = {"max_features": 68, "max_width": 17, "budget": 7}
    return make(**{name: size for name, size in limits.items() if hasattr(make, name)})


def shifting(count, seed):
    """Fields that come and go, ids, empty and very wide events, and ever more classes."""
    rng, rows = np.random.default_rng(seed), []
    for i in range(count):
        y = int(rng.integers(2 + i // 40))
        x = {f"f{j}": rng.normal(y) for j in range(i // 20, i // 20 + 12) if rng.random() < 0.7}
        x |= {"id": f"{seed}-{i}", f"key{rng.integers(99)}": 1.5}
        if i % 50 == 49:
            x |= {f"wide{j}": 1.0 + j for j in range(i)}
        rows.append((x if i % 11 else {}, y))
    return rows


def read_everything(model, x):
    assert sum(model.predict_proba_one(x).values()) == pytest.approx(min(len(model.classes), 1))
    assert all(map(math.isfinite, model.explain_one(x).values()))
    assert list(model.decision_one(x)) == list(model.describe()["classes"]) == model.classes


@every_learner
def test_a_full_vocabulary_is_the_same_however_the_model_is_read_saved_and_batched(make):
    rows, plain, read, batched = shifting(300, 0), cramped(make), cramped(make), cramped(make)
    for i, (x, y) in enumerate(rows):
        plain.learn_one(x, y)
        read.predict_one({f"unknown{j}": 1.0 for j in range(3 * i)})
        read.learn_one(x, y)
    for start in range(0, len(rows), 8):
        batched.learn_many(*zip(*rows[start : start + 8], strict=True))
        batched = pickle.loads(pickle.dumps(batched))
    assert plain.counts["features_dropped"] > 0
    assert state(read) == state(plain)
    assert state(batched) == state(plain)


@every_learner
def test_merged_models_merge_again_and_learn_on(make):
    first, second, third = (learned(cramped(make), shifting(100, seed)) for seed in range(3))
    single, rows = merge([third, merge([first, second])]), shifting(150, 3)
    batched = copy.deepcopy(single)
    batched.learn_many(*zip(*rows, strict=True))
    assert state(learned(single, rows)) == state(batched)
    read_everything(single, rows[-1][0])


@every_learner
@pytest.mark.parametrize("x", [{}, {"city": "Oslo"}, {"a": 1.0}])
def test_models_that_know_next_to_nothing_are_read_and_merged(make, x):
    parts = [make(), learned(make(), [(x, "p")]), learned(make(), [(x, "n")])]
    merged = merge(parts)
    assert merged.classes == ["p", "n"]
    for model in (*parts, merged, learned(copy.deepcopy(merged), blobs(20))):
        read_everything(model, x)


def interrupted(work, at):
    """Do the work with Ctrl-C at its call number `at`. Return how many calls it made."""
    calls = 0

    def press(frame, event, argument):
        nonlocal calls
        calls += 1
        if calls == at:
            raise KeyboardInterrupt

    tracer = sys.gettrace()
    try:
        sys.settrace(press)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(tracer)
    return calls


@every_learner
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "learn", [learned, lambda m, rows: m.learn_many(*zip(*rows, strict=True))], ids=["one", "many"]
)
def test_a_model_goes_on_after_ctrl_c(make, learn):
    rows = shifting(100, 0)
    whole = learned(cramped(make), rows)
    calls = interrupted(lambda: learn(cramped(make), rows), at=0)
    for at in np.linspace(1, calls, 14, dtype=int):
        model = cramped(make)
        interrupted(lambda model=model: learn(model, rows), at)
        done = model.counts["learned"]
        assert model.classes == list(dict.fromkeys(y for _, y in rows[:done]))
        assert state(learned(model, rows[done:])) == state(whole)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_learns_on_by_itself():
    rows = messy(200)
    model, whole = learned(LogisticRegression(), rows[:100]), learned(LogisticRegression(), rows)
    before = state(model)
    if (child := os.fork()) == 0:
        try:
            os._exit(state(learned(model, rows[100:])) != state(whole))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert state(model) == before


def test_a_late_refusal_names_its_row_and_what_was_learned():
    frame = pd.DataFrame(np.zeros((4100, 200))).assign(note=[{}] * 4099 + [{"n" * 2000: 1}])
    model = LogisticRegression()
    with pytest.raises(InputError, match=r"event 4099 .* first 4,000 were learned"):
        model.learn_many(frame, np.arange(4100) % 2)
    assert model.counts["learned"] == 4000


def test_classes_that_would_not_fit_are_refused_before_any_row_is_learned():
    model, labels = QuadraticDiscriminant(max_width=2048), np.zeros(1100, int)
    labels[-50:] = range(50)
    with pytest.raises(InputError, match="lower max_width"):
        model.learn_many(np.zeros((1100, 512)), labels)
    assert model.classes == []


def test_a_row_of_a_frame_is_an_event():
    frame = pd.DataFrame({"a": [1.5, np.nan, np.inf], "city": ["Oslo", "Lima", None]})
    by_row, whole = LogisticRegression(), LogisticRegression()
    learned(by_row, [(row, i % 2) for i, row in frame.iterrows()])
    whole.learn_many(frame, [0, 1, 0])
    assert state(by_row) == state(whole)


@pytest.mark.parametrize("table_of", [pd.DataFrame, pl.DataFrame, pa.table])
def test_labels_may_be_a_table_of_one_column(table_of):
    model, xs = LogisticRegression(), [{"a": 1}, {"a": 2}]
    model.learn_many(xs, table_of({"label": ["p", "n"]}))
    assert model.classes == ["p", "n"]
    with pytest.raises(InputError, match="MultiLabelClassifier"):
        model.learn_many(xs, table_of({"p": [1, 0], "n": [0, 1]}))


def test_a_list_for_a_label_points_to_the_learner_that_takes_it():
    with pytest.raises(InputError, match="MultiLabelClassifier"):
        LogisticRegression().learn_one({"a": 1}, [1])
    with pytest.raises(InputError, match="MultiLabelClassifier"):
        LogisticRegression().learn_many([{"a": 1}], [[1]])


def test_a_failed_save_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing.fraud\.model'"):
        LogisticRegression().save(tmp_path / "missing" / "fraud.model")


def test_a_whole_explanation_begins_with_the_reasons_that_a_batch_keeps():
    rows = messy(200)
    model, x = learned(LogisticRegression(), rows), rows[-1][0]
    whole = model.explain_one(x)
    reasons = model.run(events_of([x], model.roles), explain=4).reasons
    strongest = zip(reasons.names.to_list(), reasons.amounts[0].tolist(), strict=True)
    assert list(whole.items())[:4] == list(strongest)
    assert list(whole.values()) == sorted(whole.values(), key=abs, reverse=True)


def test_a_resting_member_takes_a_change_alike_after_a_reload():
    values = np.random.default_rng(0).normal(size=(900, 300))
    values[:, 0] = np.sign(values[:, 0])
    labels, model = values[:, 0] > 0, AutoClassifier(budget=8)
    model.learn_many(values[:200, :4], labels[:200])
    model.learn_many(values[200:700], labels[200:700])
    assert "neighbours" not in model.trust
    reloaded = copy.deepcopy(model)
    for each in (model, reloaded):
        each.learn_many(values[700:], ~labels[700:])
    assert state(reloaded) == state(model)


@every_learner
def test_a_class_that_comes_last_in_a_batch_leaves_no_earlier_trace(make):
    rows, batched = blobs(300), make()
    rows.append((rows[0][0], "late"))
    batched.learn_many(*zip(*rows, strict=True))
    assert state(batched) == state(learned(make(), rows))
