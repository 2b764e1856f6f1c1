import json
from pathlib import Path

import pytest
from replay_helpers import cli, make_events, split_labels, summary_of, untimed, write_csv
from river import linear_model, naive_bayes, preprocessing

import stream_clf
from stream_clf import saved
from stream_clf.connectors import replay

GRID = ("--model", "logistic:l2=0/0.01", "--model", "hinge", "--id", "id", "--time", "time")
OUTPUTS = ("--predictions", "p.csv", "--metrics", "m.jsonl", "--rejects", "r.csv")


def all_of(*arguments):
    summary = summary_of("replay", *arguments, *OUTPUTS, "--save", "model")
    models = saved.dumps(saved.read("model")["models"])
    return summary, models, *(Path(name).read_bytes() for name in OUTPUTS[1::2])


def spoil(path):
    lines = Path(path).read_text().splitlines(True)
    Path(path).write_text("".join([*lines[:500], "too,few\n", *lines[500:]]))


@pytest.mark.parametrize(
    "options", [(), ("--delay", "30m", "--explain", "2", "--alert-rate", "10%", "--window", "10m")]
)
def test_results_are_those_of_a_serial_run(log, scheduler, options):
    events = make_events(3000, seed=1)
    write_csv("same.csv", events)
    write_csv("other.csv", [{"new": i % 7} | event for i, event in enumerate(events)])
    spoil(log)
    arguments = log, "same.csv", "other.csv", *GRID, *options
    serial = all_of(*arguments)
    assert (serial[0]["events"], serial[0]["rejected"]) == (15000, 1)
    assert all_of(*arguments, "--scheduler", scheduler) == serial


def test_late_labels_and_their_saved_events_are_those_of_a_serial_run(log, scheduler):
    events, labels = split_labels(make_events(9000))
    for name, part in {"a": events[:3000], "b": events[3000:6000], "c": events[6000:]}.items():
        spoil(write_csv(f"{name}.csv", part))
    spoil(write_csv("early.csv", labels[:5000]))
    write_csv("late.csv", labels[5000:])

    def two_days(*where):
        late = "--label-timeout", "10m", "--unlabelled", "no", *where
        first = all_of("a.csv", "b.csv", *GRID, "--labels", "early.csv", *late)
        return first, all_of("c.csv", *GRID[4:], "--labels", "late.csv", "--load", "model", *late)

    serial = two_days()
    assert serial[0][0]["labels"]["waiting"] > 100
    assert two_days("--scheduler", scheduler) == serial


def test_lists_of_labels_are_swept(log, scheduler):
    rows = [e | {"label": [e["label"], e["city"]][: i % 3]} for i, e in enumerate(make_events(900))]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert all_of("log.jsonl", *GRID, "--scheduler", scheduler) == all_of("log.jsonl", *GRID)


def test_a_callers_models_learn_in_place_on_a_callers_client(dask_client):
    pairs = [({"a": e["a"], "b": e["b"]}, e["label"] == "yes") for e in make_events(1000)]

    def models():
        pipeline = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        return [stream_clf.LogisticRegression(), pipeline, naive_bayes.GaussianNB()]

    here, there = models(), models()
    result = replay(pairs, there, scheduler=dask_client)
    assert untimed(result) == untimed(replay(pairs, here))
    assert all(a is b for a, b in zip(result.trained.values(), there, strict=True))
    x = {"a": 0.3, "b": -0.2}
    assert [m.predict_proba_one(x) for m in there] == [m.predict_proba_one(x) for m in here]
    assert dask_client.submit(len, "open").result() == 4


def test_the_job_is_named_and_the_table_is_ranked(log, scheduler):
    ran = cli("replay", log, "--model", "logistic:l2=10/0", "--scheduler", scheduler)
    assert "sweeping 2 models on 2 workers" in ran.err
    assert ran.out.index("logistic:l2=0") < ran.out.index("logistic:l2=10")
    assert "parallel" not in ran.out
