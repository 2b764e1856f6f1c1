from collections import Counter

import numpy as np
import pytest
from engine_streams import (
    SECOND,
    Scripted,
    batch_of,
    late_labels,
    noisy_shares,
    pieces,
    predictions,
    reloaded,
    run,
    scripted_batch,
)
from river import evaluate, linear_model, metrics, preprocessing

from stream_clf import LogisticRegression, UsageError, saved
from stream_clf.engine import Engine, LateLabels, Settings
from stream_clf.evaluation import held
from stream_clf.features.mappings import events_of
from stream_clf.features.roles import Roles


def river_pipeline():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def learnable(count, seed=0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(count, 3))
    labels = (matrix[:, 0] + rng.normal(size=count) > 0).tolist()
    return matrix, labels, rng.integers(0, 4, count).cumsum() * SECOND


@pytest.mark.parametrize("make", [LogisticRegression, river_pipeline])
@pytest.mark.parametrize("delay", [None, 1, 25, "20s"])
def test_a_delay_gives_the_predictions_of_rivers_progressive_validation(make, delay):
    matrix, labels, times = learnable(300)
    dicts = [{f"x{j}": value for j, value in enumerate(row)} for row in matrix.tolist()]
    moments = iter(times.tolist())
    timing = {"delay": 20 * SECOND, "moment": lambda x: next(moments)}
    if delay != "20s":
        timing = {"delay": delay and delay + 1}
    model, seen = make(), []
    predict = model.predict_proba_one
    model.predict_proba_one = lambda x, **_: seen.append(predict(x)) or seen[-1]
    evaluate.progressive_val_score(
        zip(dicts, labels, strict=True), model, metrics.LogLoss(), **timing
    )

    engine = Engine({"m": make()}, Settings(delay=delay))
    ours = run(engine, batch_of(matrix, labels, times=times), 64)["predictions"]["m"]
    theirs = [(max(p, key=p.get), max(p.values())) if p else (None, None) for p in seen]
    assert [label for label, _ in ours] == [label for label, _ in theirs]
    assert [p for _, p in ours] == pytest.approx([p for _, p in theirs], abs=1e-9)
    assert engine.models["m"].predict_proba_one(dicts[0]) == pytest.approx(predict(dicts[0]))


def naive_join(events, labels, timeout, patience, cap, assumed):
    """What is learned when, and the outcomes, for `(time, id, label)` records in order of time."""
    waiting, fate, early, taught, counts = {}, {}, {}, [], Counter()
    predicted = 0

    def expire(now, arriving):
        for key, (number, time) in list(waiting.items()):
            later = predicted + arriving - 1 - number
            overdue = now - time > timeout or later > patience
            if overdue or later > cap:
                counts.update(timed_out=1, over_cap=not overdue)
                del waiting[key]
                fate[key] = "timed out"
                taught.extend([(number, assumed, 1.0, predicted)] * (assumed is not None))
        for key, (_, time, serial) in list(early.items()):
            if now - time > timeout or counts["serial"] - serial > cap:
                counts["unknown"] += 1
                del early[key]

    records = [(t, 0, i, key, y) for i, (t, key, y) in enumerate(labels)]
    for now, is_event, _, key, label in sorted(
        records + [(t, 1, i, k, 0) for i, (t, k) in enumerate(events)]
    ):
        expire(now, is_event)
        if is_event:
            counts["replaced"] += bool(waiting.pop(key, None))
            waiting[key] = predicted, now
            predicted += 1
            if key not in early:
                continue
            counts["early"] += predicted > 1  # No label is taken before the clock has started.
            label = early.pop(key)[0]
        if key in waiting:
            counts["joined"] += 1
            taught.append((waiting.pop(key)[0], label, 1.0, predicted))
            fate[key] = label
        elif fate.get(key) == "timed out":
            counts["too_late"] += 1
        elif key in fate or key in early:
            counts.update(repeated=1, conflicting=label != fate.get(key, early.get(key, [0])[0]))
        else:
            early[key] = label, now, counts["serial"]
            counts["serial"] += 1
    expire(now, 0)
    if min(timeout, patience) < np.inf:
        timeout = -1
        expire(now, 0)
    counts.update(unknown=len(early), waiting=len(waiting))
    del counts["serial"]
    return taught, counts


def messy_logs(seed, count=250):
    rng = np.random.default_rng(seed)
    times = rng.integers(0, 3, count).cumsum()
    ids = np.where(rng.random(count) < 0.05, rng.integers(0, count, count), np.arange(count))
    picks = rng.integers(0, count, count)
    lags = rng.integers(-20, 90, count)
    known = np.where(rng.random(count) < 0.9, picks, picks + count)
    labels = zip(
        (times[picks] + lags).tolist(),
        known.tolist(),
        rng.choice(["a", "b"], count).tolist(),
        strict=True,
    )
    return list(zip(times.tolist(), ids.tolist(), strict=True)), sorted(labels, key=lambda r: r[0])


def as_batches(events, labels, matrix):
    (times, ids), (label_times, label_ids, values) = (
        zip(*log, strict=True) for log in (events, labels)
    )
    batch = batch_of(matrix, [None] * len(ids), ids=ids, times=np.array(times) * SECOND)
    return batch, late_labels(label_ids, values, np.array(label_times) * SECOND)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("timeout", "unlabelled", "cap"),
    [
        (None, None, 999),
        ("60s", None, 999),
        ("60s", "a", 999),
        (40, "a", 999),
        ("60s", "a", 30),
        (None, None, 20),
    ],
)
def test_the_join_equals_a_naive_one(seed, timeout, unlabelled, cap):
    events, labels = messy_logs(seed)
    shares, _ = noisy_shares(np.random.default_rng(seed), len(events), 2)
    batch, late = as_batches(events, labels, np.column_stack([np.arange(len(events)), shares]))
    settings = Settings(
        late_labels=True, label_timeout=timeout, unlabelled=unlabelled, max_waiting=cap
    )
    model = Scripted("ab")
    summary = run(Engine({"m": model}, settings), batch, [999, 3, 41][seed], late, 17)["summary"]
    limits = 60 if timeout == "60s" else np.inf, 40 if timeout == 40 else np.inf
    taught, counts = naive_join(events, labels, *limits, cap, unlabelled)
    assert model.taught == taught
    assert +Counter(summary["labels"]) == +counts
    assert summary["labelled"] == len(taught)
    wrong = sum("ab"[shares[number].argmax()] != label for number, label, *_ in taught)
    assert summary["models"][0]["errors"] == wrong


JOINS = [
    {"late_labels": True, "window": 40, "slide": 20, "explain": 2},
    {"late_labels": True, "label_timeout": "1m", "unlabelled": "a", "window": "1m"},
]


@pytest.mark.parametrize(
    "settings",
    [
        {"alert_rate": "20%", "window": 9},
        {"delay": 30},
        {"delay": "25s", "max_waiting": 25},
        *JOINS,
    ],
)
def test_cuts_and_restarts_change_nothing(settings):
    batch, late = as_batches(*messy_logs(0), learnable(250)[0])
    if "late_labels" not in settings:
        labels = np.random.default_rng(0).choice(["b", "a", None], 250).tolist()
        labels[200] = "c"
        batch.labels, batch.weights, late = batch.labels.of(labels), np.arange(250) % 7 / 3, None

    def result(*cuts, **more):
        models = {"ours": LogisticRegression(), "slower": LogisticRegression(learning_rate=0.1)}
        return run(Engine(models, Settings(**settings)), batch, cuts[0], late, cuts[1], **more)

    whole = result(999, 999)
    assert whole["summary"]["labelled"] > 50
    assert whole == result(1, 5) == result(23, 1, restart=True)


@pytest.mark.parametrize("settings", [{"delay": 30}, {"delay": "25s"}, *JOINS])
def test_waiting_events_carry_over_to_the_next_file(settings):
    events, labels = messy_logs(1)
    # Ties in time are broken by the order of the files, so there are none here.
    labels = list({time: (time, key, y) for time, key, y in labels if key < 250}.values())
    batch, late = as_batches(events, labels, learnable(250)[0])
    logs = [
        as_batches(events, [r for r in labels if (r[1] < 125) == day], learnable(250)[0])[1]
        for day in (True, False)
    ]
    if "delay" in settings:
        batch.labels, late, logs = batch.labels.of(learnable(250)[1]), None, [None, None]
    else:
        # Tomorrow's labels cannot be known today.
        known = logs[1].times > batch.times[124]
        logs[1] = LateLabels(
            logs[1].ids.take(np.flatnonzero(known)),
            logs[1].labels._replace(codes=logs[1].labels.codes[known]),
            logs[1].times[known],
        )
        late = LateLabels.in_time_order(logs)
    whole = run(Engine({"m": LogisticRegression()}, Settings(**settings)), batch, late=late)

    days = list(pieces(batch, 125))
    today = Engine({"m": LogisticRegression()}, Settings(**settings))
    first = today.process(days[0], logs[0])
    today.finish(keep_waiting=True)
    assert today.summary()["labels"]["waiting"] > 0
    tomorrow = run(reloaded(today.carry_over()), days[1], late=logs[1])
    assert predictions([first], "m") + tomorrow["predictions"]["m"] == whole["predictions"]["m"]
    assert today.labelled + tomorrow["summary"]["labelled"] == whole["summary"]["labelled"]
    assert tomorrow["summary"]["events"] == 125


def test_silence_and_labels_are_scored_in_the_windows_of_their_events():
    times = np.arange(600) * SECOND
    batch = scripted_batch(np.eye(2)[[0] * 600], [None] * 600, ids=range(600), times=times)
    frauds = late_labels(range(0, 600, 10), [1] * 60, times[::10] + 5 * SECOND)
    settings = Settings(late_labels=True, label_timeout="3m", unlabelled=0, window="1m")
    windows = run(Engine({"m": Scripted([0, 1])}, settings), batch, late=frauds)["windows"]
    assert [(w["events"], w["accuracy"]) for w in windows] == [(60, 0.9)] * 10


def test_labels_placed_by_the_caller_and_labels_during_a_lull():
    model = Scripted("ab")
    engine = Engine({"m": model}, Settings(late_labels=True))
    placed = late_labels([0, 1], "ab", [0, 0])
    placed.positions = np.array([2, 3])
    engine.process(
        scripted_batch(np.eye(2)[[0, 1, 0]], "bbb", ids=range(3), times=[1, 2, 3]), placed
    )
    engine.process(None, late_labels([2], "a", [99]))
    assert model.taught == [(0, "a", 1, 2), (1, "b", 1, 3)]
    engine.catch_up()
    assert model.taught[2:] == [(2, "a", 1, 3)]
    assert engine.summary()["labels"]["ignored_inline"] == 3


def test_a_few_stragglers_do_not_keep_their_batches_alive():
    engine = Engine({"m": Scripted(range(50))}, Settings(late_labels=True))
    for first in range(0, 40_000, 4000):
        ids = np.arange(first, first + 4000)
        engine.process(scripted_batch(np.ones((4000, 50)), [None] * 4000, ids=ids, times=ids))
        answered = ids[ids % 100 > 0]
        engine.process(None, late_labels(answered, [0] * 3960, [ids[-1]] * 3960))
    assert engine.summary()["labels"]["waiting"] == 400
    assert len(saved.dumps(engine.carry_over())) < 2e6


def test_unlabelled_events_are_predicted_but_not_learned_or_scored():
    matrix, labels, _ = learnable(50)
    engine = Engine({"m": LogisticRegression(l2=0.1)})
    engine.process(batch_of(matrix, labels))
    outcome = engine.process(batch_of(np.ones((100, 3)), [None] * 100))
    assert len(set(outcome.probability("m"))) == 1
    assert (engine.labelled, engine.summary()["labels"]["missing"]) == (50, 100)


@pytest.mark.parametrize(("settings", "cure"), [({"delay": "1h"}, "--time"), (JOINS[0], "--id")])
def test_a_missing_field_is_named(settings, cure):
    with pytest.raises(UsageError, match=cure):
        Engine({"m": Scripted([0])}, Settings(**settings)).process(scripted_batch([[1]], [0]))


def test_the_state_stops_growing_on_an_endless_stream():
    settings = Settings(late_labels=True, label_timeout=5000, unlabelled=0, window=100)
    engine, rng, sizes = Engine({"m": LogisticRegression()}, settings), np.random.default_rng(0), []
    for first in range(0, 600_000, 20_000):
        ids = np.arange(first, first + 20_000)
        batch = batch_of(rng.normal(size=(len(ids), 2)), [None] * len(ids), ids=ids, times=ids)
        engine.process(batch, late_labels(ids[::10], [1] * 2000, ids[::10] + 100))
        sizes.append(len(saved.dumps(engine.snapshot())))
    assert max(sizes[20:]) < 1.05 * max(sizes[10:20])


@pytest.mark.parametrize("settings", [{"late_labels": True}, {"delay": "1d"}])
def test_wide_events_count_as_several_against_the_cap(settings):
    matrix = np.ones((100, 70))
    matrix[50:, 30:] = np.nan
    engine = Engine({"m": LogisticRegression()}, Settings(max_waiting=30, **settings))
    waiting = []
    for batch in pieces(batch_of(matrix, [1] * 100, ids=range(100), times=range(100)), 50):
        engine.process(batch)
        waiting.append(engine.label_counts()["waiting"])
    assert waiting == [11, 31]


@pytest.mark.parametrize("settings", [{"late_labels": True}, {"delay": 2000}])
def test_named_values_wait_compactly_and_come_back_whole(settings, monkeypatch):
    monkeypatch.setattr(held, "_CHUNK_ROWS", 300)
    monkeypatch.setattr(held, "_CHUNKS_UNPACKED", 0)
    rng, ids = np.random.default_rng(0), np.arange(3000)
    dicts = [
        {f"feature_{j}": value for j, value in enumerate(row)} | {"shop": f"s{round(9 * row[0])}"}
        for row in rng.normal(size=(3000, 20)).tolist()
    ]
    labels = [x["feature_0"] > 0 for x in dicts]
    batch = batch_of(np.empty((3000, 0)), labels, ids=ids, times=ids)
    batch.events = events_of(dicts, Roles())
    late = late_labels(ids, labels, ids + 2001) if "late_labels" in settings else None
    engine = Engine({"m": LogisticRegression()}, Settings(**settings))
    for piece in list(pieces(batch, 250))[:8]:
        engine.process(piece)
    assert len(saved.dumps(engine.carry_over())) < 2000 * 400
    engines = [
        Engine({"m": LogisticRegression()}, Settings(**s)) for s in (settings, {"delay": 2000})
    ]
    packed = run(engines[0], batch, 250, late, restart=True)
    assert packed["predictions"] == run(engines[1], batch)["predictions"]


@pytest.mark.parametrize(
    "settings", [{"delay": 10**6}, {"late_labels": True, "label_timeout": "1d", "unlabelled": 0}]
)
def test_the_end_settles_more_events_than_fit_in_one_step(settings):
    ids = np.arange(210_000)
    batch = batch_of(ids[:, None] % 3, (ids % 3 == 0).astype(int).tolist(), ids=ids, times=ids)
    engine = Engine({"m": LogisticRegression()}, Settings(**settings))
    for piece in pieces(batch, 70_000):
        engine.process(piece)
    if "late_labels" in settings:
        engine.add_labels(late_labels(ids[::3], [1] * 70_000, ids[::3] + 10**6))
    assert len(engine.finish().windows) == 210
    assert [entry["weight"] for entry in engine.summary()["classes"]] == [140_000, 70_000]
    assert engine.models["m"].counts["learned"] == 210_000
