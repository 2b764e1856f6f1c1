"""Mistakes in logs and commands that would otherwise give wrong figures without a word."""

import random
from pathlib import Path

import pytest
from replay_helpers import cli, make_events, split_labels, summary_of, write_csv
from river import linear_model, preprocessing

from stream_clf.connectors import replay
from stream_clf.errors import UsageError

DAY = 86400
EVENTS = make_events(1200)
UNLABELLED, LABELS = split_labels(EVENTS)
REPLAY = ("replay", "--model", "logistic", "--id", "id", "--time", "time")
JOINED = (*REPLAY, "--label-timeout", "6m", "--unlabelled", "no", "--window", "2m")


@pytest.fixture(autouse=True)
def in_folder_with_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"all": EVENTS, "events": UNLABELLED, "labels": LABELS}.items():
        write_csv(f"{name}.csv", rows)


def notes_of(*arguments):
    return " ".join(summary_of(*arguments)["notes"])


def moved(events, rows, days):
    return [e | {"time": e["time"] + days * DAY * (i in rows)} for i, e in enumerate(events)]


@pytest.mark.parametrize("days", [3, 270, 70_000])
@pytest.mark.parametrize("rows", [[0], [1], [500], [255, 256, 257], [30, 700]])
def test_a_mistyped_date_loses_no_label(rows, days):
    write_csv("slipped.csv", moved(UNLABELLED, rows, days))
    clean, slipped = (
        summary_of(*JOINED, log, "--labels", "labels.csv") for log in ("events.csv", "slipped.csv")
    )
    assert slipped["skipped"]["doubted_timestamps"] == len(rows)
    assert (slipped["windows"], slipped["late_timestamps"]) == (clean["windows"], 0)
    assert slipped["labels"]["joined"] == len(LABELS)


@pytest.mark.parametrize(("rows", "days"), [(range(600, 1200), 90), (range(600, 620), -90)])
def test_a_pause_or_stale_events_are_no_slip(rows, days):
    write_csv("paused.csv", moved(EVENTS, rows, days))
    assert summary_of(*REPLAY, "paused.csv")["skipped"]["doubted_timestamps"] == 0


@pytest.mark.parametrize("order", ["newest first", "shuffled"])
@pytest.mark.parametrize("options", [("--delay", "1m"), (*JOINED[7:], "--labels", "labels.csv")])
def test_a_log_in_another_order_gives_the_result_of_a_sorted_one(order, options):
    if order == "shuffled":
        rows, other = EVENTS, random.Random(0).sample(EVENTS, len(EVENTS))
    else:
        rows = [e | {"time": e["time"] // 5 * 5} for e in EVENTS]
        other = rows[::-1]
    write_csv("sorted.csv", rows)
    write_csv("one.csv", other[:700])
    write_csv("two.csv", other[700:])
    expected = summary_of(*REPLAY, *options, "sorted.csv")
    for _ in range(2):
        found = summary_of(*REPLAY, *options, "one.csv", "two.csv", "--checkpoint", "state")
        assert "sorted in memory" in found["notes"].pop(0)
        assert found == expected


def test_disorder_that_shows_only_later_fails_and_writes_nothing():
    write_csv("later.csv", EVENTS[900:])
    write_csv("earlier.csv", EVENTS[:900])
    outputs = ("--predictions", "out.csv", "--save", "m")
    ran = cli(*REPLAY, "later.csv", "earlier.csv", "--window", "1m", *outputs)
    assert (ran.status, Path("out.csv").exists(), Path("m").exists()) == (1, False, False)
    assert "oldest first" in ran.err
    assert cli(*REPLAY, "later.csv", "earlier.csv").status == 0


def test_a_log_too_large_to_sort_is_refused(monkeypatch):
    monkeypatch.setattr("stream_clf.connectors.sorting.MAX_SORTED_BYTES", 1000)
    write_csv("backwards.csv", EVENTS[::-1])
    ran = cli(*REPLAY, "backwards.csv", "backwards.csv", "--window", "1m")
    assert (ran.status, "too many to sort" in ran.err) == (1, True)


def test_jitter_is_no_disorder():
    write_csv("jitter.csv", [e | {"time": e["time"] - 7 * (i % 4)} for i, e in enumerate(EVENTS)])
    summary = summary_of(*REPLAY, "jitter.csv", "--window", "1m")
    assert (summary["late_timestamps"], summary["notes"]) == (900, [])


def test_every_label_log_is_read_whatever_their_order():
    write_csv("early.csv", LABELS[:500])
    write_csv("late.csv", LABELS[500:])
    whole = summary_of(*JOINED, "events.csv", "--labels", "labels.csv")
    assert (
        summary_of(*JOINED, "events.csv", "--labels", "early.csv", "--labels", "late.csv") == whole
    )
    swapped = summary_of(*JOINED, "events.csv", "--labels", "late.csv", "--labels", "early.csv")
    assert swapped["labels"] == whole["labels"]


@pytest.mark.parametrize(("field", "cure"), [("time", "--labels-time"), ("id", "among the events")])
def test_a_label_log_with_other_names_gets_a_cure_that_works(field, cure):
    write_csv("other.csv", [{"x" if k == field else k: v for k, v in x.items()} for x in LABELS])
    ran = cli(*JOINED, "events.csv", "--labels", "other.csv")
    assert ran.status == 1
    assert cure in ran.err


def test_a_saved_model_reads_columns_in_another_letter_case():
    summary_of(*REPLAY, "all.csv", "--save", "m")
    write_csv("upper.csv", [{name.upper(): value for name, value in e.items()} for e in EVENTS])
    assert cli("predict", "m", "upper.csv") == cli("predict", "m", "all.csv")


def test_a_renamed_column_is_named():
    summary_of(*REPLAY, "all.csv", "--save", "m")
    write_csv("new.csv", [{"town" if k == "city" else k: v for k, v in e.items()} for e in EVENTS])
    assert "these events lack: 'city'" in cli("predict", "m", "new.csv").err
    assert "the first file has: 'city'" in notes_of(*REPLAY, "all.csv", "new.csv")
    assert "lack" not in notes_of(*REPLAY, "all.csv", "all.csv", "--load", "m")


def test_repeating_a_day_leaves_the_model_as_it_was():
    command = (*JOINED, "events.csv", "--labels", "labels.csv", "--save", "m")
    summary_of(*command)
    before = Path("m").read_bytes()
    ran = cli(*command, "--load", "m")
    assert (ran.status, Path("m").read_bytes()) == (1, before)
    assert "none of these is later" in ran.err


def test_labels_of_one_class_alone_are_pointed_out():
    write_csv("yes.csv", [label for label in LABELS if label["label"] == "yes"])
    assert "--unlabelled CLASS" in notes_of(*REPLAY, "events.csv", "--labels", "yes.csv")
    assert "every scored event" not in notes_of(*JOINED, "events.csv", "--labels", "yes.csv")


def test_labels_that_mostly_meet_no_event_are_pointed_out():
    write_csv("odd.csv", [x | {"id": x["id"] + "x" * (i % 5)} for i, x in enumerate(LABELS)])
    assert "met no event" in notes_of(*JOINED, "events.csv", "--labels", "odd.csv")


def test_a_regressor_is_refused():
    with pytest.raises(UsageError, match="LinearRegression is a regressor"):
        replay("all.csv", preprocessing.StandardScaler() | linear_model.LinearRegression())


def test_errors_for_want_of_any_label_are_explained():
    assert "25% of the scored events" in notes_of(*REPLAY, "all.csv", "--delay", "5m")


@pytest.mark.parametrize("option", ["--delay", "--window"])
def test_a_spreadsheets_day_numbers_are_refused(option):
    write_csv("serial.csv", [e | {"time": e["time"] / DAY + 25569} for e in EVENTS])
    ran = cli(*REPLAY, "serial.csv", option, "1m")
    assert (ran.status, "spreadsheet" in ran.err) == (1, True)
    write_csv("seconds.csv", [e | {"time": 40_000 + i} for i, e in enumerate(EVENTS)])
    assert cli(*REPLAY, "seconds.csv", option, "1m").status == 0
