import gzip
import json
from pathlib import Path

import pytest
from replay_helpers import cli, make_events, read_csv, summary_of, untimed, write_csv
from river import naive_bayes

import stream_clf
from stream_clf.connectors import replay
from stream_clf.errors import UsageError

OPTIONS = ("--model", "logistic", "--id", "id", "--time", "time")
OUTPUTS = ("--predictions", "p.csv", "--metrics", "m.csv", "--rejects", "r.csv", "--save", "model")


@pytest.fixture
def split(log, scheduler):
    def run(*arguments, files=(log,)):
        return summary_of("replay", *files, "--scheduler", scheduler, *arguments)

    return run


def test_every_event_is_predicted_scored_and_learned_once(log, split):
    with Path(log).open("a") as file:
        file.write("too,few\n")
    summary = split(*OPTIONS, *OUTPUTS, "--shares", 3, "--merge-every", 700, "--explain", 1)
    assert [summary[key] for key in ("events", "labelled", "rejected")] == [9000, 9000, 1]
    assert (summary["parallel_learners"], summary["merge_rounds"]) == (3, 5)
    [figures], predictions = summary["models"], read_csv("p.csv")
    assert figures["counts"]["learned"] == stream_clf.load("model").counts["learned"] == 9000
    assert [(p["event"], p["id"]) for p in predictions] == [(str(i), f"e{i}") for i in range(9000)]
    pairs = zip(predictions, make_events(9000), strict=True)
    assert sum(p["prediction"] != event["label"] for p, event in pairs) == figures["errors"]
    assert all(0.5 <= float(p["probability"]) <= 1 for p in predictions if p["prediction"])
    assert predictions[-1]["reason_1"]
    windows = read_csv("m.csv")
    assert [int(window["window"]) for window in windows] == list(range(summary["windows"]))
    assert [w["start"] for w in windows] + ["9000"] == ["0"] + [w["end"] for w in windows]
    assert [reject["record"] for reject in read_csv("r.csv")] == ["too,few"]
    serial = summary_of("replay", log, *OPTIONS)
    assert figures["accuracy"] == pytest.approx(serial["models"][0]["accuracy"], abs=0.005)


def test_exact_merges_give_the_serial_model(log, dask_client):
    here, there = stream_clf.LinearDiscriminant(), stream_clf.LinearDiscriminant()
    options = {"drop": ["id", "time", "city"]}
    replay(log, here, **options)
    assert (
        replay(log, there, scheduler=dask_client, shares=11, merge_every=500, **options).model
        is there
    )
    x = {"a": 0.4, "b": -0.1}
    assert there.predict_proba_one(x) == pytest.approx(here.predict_proba_one(x), abs=1e-9)


def test_a_files_labels_find_the_classes_that_a_model_knows(log, scheduler):
    write_csv(log, [e | {"label": int(e["label"] == "yes")} for e in make_events(500)])
    model = stream_clf.LogisticRegression()
    model.learn_one({"a": 0.0}, "0"), model.learn_one({"a": 1.0}, "1")
    replay(log, model, scheduler=scheduler)
    assert (model.classes, model.counts["learned"]) == (["0", "1"], 502)


def test_one_share_is_a_serial_run(log, split):
    summary, files = split(*OPTIONS, *OUTPUTS, "--shares", 1), read_csv("p.csv")
    assert summary == summary_of("replay", log, *OPTIONS, *OUTPUTS)
    assert files == read_csv("p.csv")


def test_the_output_says_that_learners_were_parallel(log, scheduler):
    ran = cli("replay", log, *OPTIONS, "--scheduler", scheduler, "--report", "report.html")
    assert "splitting the log into 2 shares" in ran.err
    assert "2 parallel learners" in ran.out
    assert "2 parallel learners" in Path("report.html").read_text()


def test_loaded_history_counts_once_and_only_the_logs_end_waits(log, split):
    write_csv("before.csv", make_events(1000, seed=1))
    summary_of("replay", "before.csv", *OPTIONS, "--delay", 50, "--save", "model")
    summary = split("--load", "model", "--delay", 50, "--save", "model", "--shares", 3)
    assert (summary["labelled"], summary["labels"]["waiting"]) == (9000, 50)
    after = summary_of("replay", "before.csv", "--load", "model", "--delay", 50)
    assert after["models"][0]["counts"]["learned"] == 11000


def test_other_labels_do_not_spoil_a_model_with_waiting_events(log, scheduler):
    events = [e | {"label": int(e["label"] == "yes")} for e in make_events(1000, seed=1)]
    summary_of("replay", write_csv("digits.csv", events), *OPTIONS, "--delay", 50, "--save", "m")
    ran = cli("replay", log, "--scheduler", scheduler, "--delay", 50, "--load", "m", "--save", "m")
    assert (ran.status, "m was not written" in ran.err) == (2, True)


def test_urls_and_compressed_files_are_shared_out(log, split, scheduler):
    for name in "ab":
        Path(f"{name}.csv.gz").write_bytes(gzip.compress(Path(log).read_bytes(), 1))
    summary = split(*OPTIONS, files=[Path(f"{name}.csv.gz").absolute().as_uri() for name in "ab"])
    assert (summary["events"], summary["parallel_learners"]) == (18000, 2)
    ran = cli("replay", "a.csv.gz", *OPTIONS, "--scheduler", scheduler, "--json")
    assert "a compressed file is read whole" in ran.err
    assert "parallel_learners" not in json.loads(ran.out)


def test_lists_of_labels_are_split(log, split):
    rows = [e | {"label": [e["label"], e["city"]]} for e in make_events(3000)]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    summary = split(*OPTIONS, *OUTPUTS, "--merge-every", 800, files=["log.jsonl"])
    assert (summary["multilabel"], summary["labelled"]) == (True, 3000)
    assert summary["models"][0]["micro_f1"] > 0.9
    assert len(stream_clf.load("model").labels) == 5


def test_a_finished_checkpoint_repeats_its_result_and_keeps_to_its_job(log, split, scheduler):
    options = *OPTIONS, "--checkpoint", "state", "--predictions", "p.csv"
    first, predictions = split(*options, "--shares", 3), read_csv("p.csv")
    assert (untimed(split(*options)), read_csv("p.csv")) == (first, predictions)
    assert "made with --shares 3" in cli("replay", log, *options).err
    write_csv(log, make_events(10))
    assert "have changed" in cli("replay", log, *options, "--scheduler", scheduler).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("log.csv --workers 2 --id id --labels log.csv", "--labels cannot be split"),
        ("- --workers 2", "standard input cannot be split"),
        ("log.csv --workers 0", "from 1 to"),
        ("log.csv --workers 1.5", "from 1 to"),
        ("log.csv --workers 2 --scheduler tcp://127.0.0.1:1", "give only one"),
        ("log.csv --shares 2", "needs --workers"),
        ("log.csv --merge-every 5", "needs --workers"),
        ("log.csv --workers 2 --model lda/qda --merge-every 5", "a sweep merges nothing"),
        ("log.csv --scheduler 127.0.0.1", "such as tcp://HOST:8786"),
    ],
)
def test_what_cannot_run_in_parallel_is_refused(log, arguments, message):
    ran = cli("replay", *arguments.split(), "--predictions", "p.csv")
    assert (ran.status, ran.err.count("\n"), Path("p.csv").exists()) == (2, 1, False)
    assert message in ran.err


def test_only_files_and_our_learners_are_split(log, scheduler):
    with pytest.raises(UsageError, match="GaussianNB cannot be merged"):
        replay(log, naive_bayes.GaussianNB(), scheduler=scheduler)
    with pytest.raises(UsageError, match="not events in memory"):
        replay(make_events(10), scheduler=scheduler)


def test_a_mistake_that_a_worker_finds_gets_one_line(log, scheduler):
    ran = cli("replay", log, "--label", "lable", "--scheduler", scheduler)
    assert ran.status == 1
    assert "did you mean 'label'" in ran.err.splitlines()[-1]
