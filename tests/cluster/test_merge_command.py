from pathlib import Path

import pytest
from replay_helpers import cli, make_events, split_labels, summary_of, write_csv

import stream_clf
from stream_clf import saved

FIELDS = ("--id", "id", "--time", "time")


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        write_csv(f"{name}.csv", make_events(500, seed))


def train(name, *options):
    summary_of("replay", f"{name}.csv", *FIELDS, "--save", name, *options)


def test_files_of_several_models_merge_name_by_name():
    train("a", "--model", "lda", "--model", "logistic")
    train("b", "--model", "logistic", "--model", "lda")
    assert cli("merge", "a", "b", "--save", "ab").status == 0
    for name in ("lda", "logistic"):
        expected = stream_clf.merge([stream_clf.load(path, name) for path in "ab"])
        assert saved.dumps(stream_clf.load("ab", name).snapshot()) == saved.dumps(
            expected.snapshot()
        )
    assert summary_of("predict", "ab", "c.csv")["models"][0]["accuracy"] > 0.85


def test_shared_history_needs_its_base_and_counts_once():
    train("a", "--model", "logistic")
    train("b", "--load", "a")
    train("c", "--load", "a")
    assert "--base" in cli("merge", "b", "c", "--save", "all").err
    assert "1,500 events" in cli("merge", "b", "c", "--base", "a", "--save", "all").err
    assert stream_clf.load("all").counts["learned"] == 1500


def test_one_files_waiting_events_still_find_their_labels():
    events, labels = split_labels(make_events(500))
    write_csv("a.csv", events), write_csv("early.csv", labels[:100])
    write_csv("late.csv", labels[100:])
    write_csv("next.csv", [events[0] | {"id": "new", "time": 1_700_009_000}])
    train("a", "--labels", "early.csv", "--model", "logistic")
    train("b", "--model", "logistic")
    assert "kept the 400 waiting events of a" in cli("merge", "b", "a", "--save", "ab").err
    after = summary_of("replay", "next.csv", *FIELDS, "--labels", "late.csv", "--load", "ab")
    assert after["labelled"] == len(labels) - 100
    assert after["models"][0]["counts"]["learned"] == 500 + len(labels)


def test_waiting_events_are_dropped_only_when_asked():
    for name in "ab":
        train(name, "--delay", "20", "--model", "logistic")
    refused = cli("merge", "a", "b", "--save", "ab")
    assert (refused.status, Path("ab").exists()) == (2, False)
    assert "a has 20 waiting events" in refused.err
    dropped = cli("merge", "a", "b", "--save", "ab", "--drop-waiting")
    assert "left out the 20 waiting events of b" in dropped.err
    assert stream_clf.load("ab").counts["learned"] == 960


@pytest.mark.parametrize(
    ("models", "files", "message"),
    [
        ("hinge", "ab", "cannot merge logistic with hinge"),
        ("logistic:l2=0.5", "ab", "l2=0.5"),
        ("logistic/hinge", "ab", "name by name"),
        ("logistic", "aa", "given twice"),
        ("logistic", "a", "at least two"),
        ("logistic", ["a", "b.csv"], "b.csv is not a file saved by stream-clf"),
        ("logistic", ["a", "z"], "z: No such file"),
    ],
)
def test_what_cannot_be_merged_is_refused(models, files, message):
    train("a", "--model", "logistic")
    train("b", "--model", models)
    ran = cli("merge", *files, "--save", "ab")
    assert ran.status in (1, 2)
    assert message in ran.err
    assert not Path("ab").exists()
