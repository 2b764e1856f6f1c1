import csv
import io
import json

import pytest
from replay_helpers import cli, make_events, read_csv, split_labels, summary_of, write_csv

import stream_clf

EVENTS = make_events(2000)
REPLAY = ("replay", "--model", "logistic", "--id", "id", "--time", "time")


@pytest.fixture(autouse=True)
def in_folder_with_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, events in {"all": EVENTS, "today": EVENTS[:1200], "next": EVENTS[1200:]}.items():
        write_csv(f"{name}.csv", events)


def verdicts(*paths):
    return [(r["id"], r["prediction"], r["probability"]) for p in paths for r in read_csv(p)]


@pytest.mark.parametrize("delay", ["0", "150", "2m"])
def test_two_days_equal_one_run(delay):
    command = (*REPLAY, "--delay", delay)
    whole = summary_of(*command, "all.csv", "--predictions", "whole.csv")
    first = summary_of(*command, "today.csv", "--predictions", "1.csv", "--save", "m")
    second = summary_of(*command, "next.csv", "--predictions", "2.csv", "--load", "m")
    assert verdicts("1.csv", "2.csv") == verdicts("whole.csv")
    errors = [summary["models"][0]["errors"] for summary in (first, second, whole)]
    assert errors[0] + errors[1] == errors[2]


def test_tomorrows_labels_find_todays_events():
    events, labels = split_labels(EVENTS)
    midnight = events[1200]["time"]
    days = {"all": lambda t: True, "today": lambda t: t < midnight, "next": lambda t: t >= midnight}
    joined = {}
    for day, is_in in days.items():
        write_csv(f"{day}.csv", [event for event in events if is_in(event["time"])])
        write_csv(f"{day}_labels.csv", [label for label in labels if is_in(label["time"])])
        state = {"all": (), "today": ("--save", "m"), "next": ("--load", "m")}[day]
        files = (f"{day}.csv", "--labels", f"{day}_labels.csv", "--predictions", f"{day}_out.csv")
        joined[day] = summary_of(*REPLAY, *files, *state)["labels"]["joined"]
    assert verdicts("today_out.csv", "next_out.csv") == verdicts("all_out.csv")
    assert joined["today"] + joined["next"] == joined["all"] == len(labels)


def test_a_label_log_in_any_order_gives_the_same_run():
    events, labels = split_labels(EVENTS)
    write_csv("events.csv", events)
    write_csv("by_time.csv", sorted(labels, key=lambda label: (label["time"], label["id"])))
    renamed = [{"id": x["id"], "at": x["time"], "label": x["label"]} for x in labels]
    write_csv("by_id.csv", sorted(renamed, key=lambda label: label["id"]))
    command = (*REPLAY, "events.csv", "--label-timeout", "4m", "--unlabelled", "no", "--labels")
    by_time = summary_of(*command, "by_time.csv")
    assert by_time == summary_of(*command, "by_id.csv", "--labels-time", "at")
    assert by_time["labelled"] == len(events)


def test_labels_long_after_the_last_event_count_as_in_one_step():
    events, labels = split_labels(make_events(6000), longest_wait=4000)
    # Wide records spread the log over several batches.
    write_csv("labels.csv", [label | {"memo": "x" * 3000} for label in labels])
    write_csv("narrow.csv", labels)
    command = (*REPLAY, write_csv("events.csv", events), "--label-timeout", "1h", "--labels")
    assert summary_of(*command, "labels.csv") == summary_of(*command, "narrow.csv")


def test_a_saved_model_reads_raw_events_alike_everywhere():
    events = [event | {"zip": 10 * len(event["city"]) + (event["a"] > 0)} for event in EVENTS]
    write_csv("today.csv", events[:1200])
    roles = ("--categorical", "zip", "--drop", "city")
    summary_of(*REPLAY, "today.csv", *roles, "--save", "m")
    raw = [{key: e[key] for key in ("id", "a", "b", "zip")} for e in events[1200:]]
    ran = cli("predict", "m", write_csv("raw.csv", raw))
    rows = list(csv.DictReader(io.StringIO(ran.out)))
    model = stream_clf.load("m")
    assert [row["id"] for row in rows] == [event["id"] for event in raw]
    assert [float(row["probability"]) for row in rows] == pytest.approx(
        [max(model.predict_proba_one(event).values()) for event in events[1200:]], abs=1e-9
    )
    write_csv("next.csv", events[1200:])
    told = summary_of(*REPLAY, "next.csv", *roles, "--load", "m")
    assert summary_of("replay", "next.csv", "--load", "m")["models"] == told["models"]


def test_a_model_saved_in_python_serves_every_command():
    model = stream_clf.LogisticRegression(drop=["id", "time", "label"])
    for event in EVENTS[:1200]:
        model.learn_one(event, event["label"])
    model.save("m")
    errors = sum(model.predict_one(event) != event["label"] for event in EVENTS[1200:])
    assert summary_of("predict", "m", "next.csv")["models"][0]["errors"] == errors
    summary_of("replay", "next.csv", "--load", "m", "--save", "m")
    [described] = json.loads(cli("inspect", "m", "--json").out)["models"]
    assert described["counts"]["learned"] == len(EVENTS)
    assert set(list(described["strongest_features"])[:2]) <= {"a", "b", "city=Oslo"}
    assert "city=Oslo" in cli("inspect", "m").out


def test_a_files_1_is_the_class_that_python_taught_as_text():
    events = [{"a": e["a"], "b": e["b"], "label": str(int(e["label"] == "yes"))} for e in EVENTS]
    model = stream_clf.LogisticRegression(drop="label")
    for event in events[:1200]:
        model.learn_one(event, event["label"])
    model.save("m")
    log = write_csv("digits.csv", events[1200:])
    summary = summary_of("replay", log, "--load", "m", "--save", "m", "--positive", "0")
    assert (summary["positive"], summary["models"][0]["accuracy"] > 0.8) == ("0", True)
    assert sorted(stream_clf.load("m").classes) == ["0", "1"]


def test_other_models_cannot_be_asked_of_a_saved_file():
    summary_of(*REPLAY, "today.csv", "--save", "m")
    ran = cli("replay", "next.csv", "--load", "m", "--model", "perceptron")
    assert (ran.status, "brings its own models (logistic)" in ran.err) == (2, True)


def test_a_learned_number_that_comes_as_text_is_named():
    summary_of(*REPLAY, "today.csv", "--save", "m")
    write_csv("priced.csv", [e | {"a": f"USD {abs(e['a']):.2f}"} for e in EVENTS[1200:]])
    said = cli("predict", "m", "priced.csv").err
    assert "learned 'a' as a number" in said
    assert "numbers with a unit" in said
    assert "as a number" not in cli("predict", "m", "next.csv").err


def test_the_id_outlasts_a_run_that_names_none():
    summary_of(*REPLAY, "today.csv", "--save", "m")
    summary_of("replay", "next.csv", "--load", "m", "--save", "m")
    assert cli("predict", "m", "next.csv").out.startswith("event,id,")


@pytest.mark.parametrize("delay", ["0", "150"])
def test_other_labels_do_not_spoil_the_only_copy(delay):
    summary_of(*REPLAY, "today.csv", "--delay", delay, "--save", "m")
    digits = [e | {"label": int(e["label"] == "yes")} for e in EVENTS[1200:]]
    write_csv("digits.csv", digits)
    ran = cli("replay", "digits.csv", "--delay", delay, "--load", "m", "--save", "m")
    assert (ran.status, "m was not written" in ran.err) == (2, True)
    assert sorted(stream_clf.load("m").classes) == ["no", "yes"]
    ran = cli("replay", "digits.csv", "--load", "m", "--save", "other")
    assert (ran.status, "the saved model's classes are" in ran.err) == (0, True)


def test_a_day_of_one_new_class_is_saved():
    summary_of(*REPLAY, "today.csv", "--save", "m")
    write_csv("new.csv", [e | {"label": "maybe"} for e in EVENTS[1200:]])
    summary_of("replay", "new.csv", "--load", "m", "--save", "m")
    assert sorted(stream_clf.load("m").classes) == ["maybe", "no", "yes"]


def test_other_labels_do_not_spoil_a_multilabel_model():
    tagged = write_csv("tags.csv", [e | {"label": '["p", "q"]'} for e in EVENTS[:1200]])
    summary_of(*REPLAY, tagged, "--save", "m")
    assert cli("replay", "next.csv", "--load", "m", "--save", "m").status == 2
    assert cli("replay", tagged, "--load", "m", "--save", "m").status == 0


def test_forgetting_the_label_log_does_not_lose_the_waiting_events():
    events, labels = split_labels(EVENTS)
    write_csv("labels.csv", labels[:100])
    summary_of(
        *REPLAY, write_csv("bare.csv", events[:1200]), "--labels", "labels.csv", "--save", "m"
    )
    ran = cli(*REPLAY, "next.csv", "--load", "m", "--save", "m")
    assert (ran.status, "waiting events would be lost" in ran.err) == (2, True)
