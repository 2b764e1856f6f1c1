import json
import os
import subprocess

import polars as pl
import pytest
from replay_helpers import COMMAND, cli, make_events, read_csv, start, summary_of, write_csv
from sklearn import metrics

import stream_clf

EVENTS = make_events(2500)


@pytest.fixture(autouse=True)
def in_folder_with_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("log.csv", EVENTS)


def replay(words):
    return cli("replay", *words.split())


def summary(words):
    return summary_of("replay", *words.split())


def test_predictions_and_figures_are_those_of_a_plain_loop():
    figures = summary("log.csv --id id --time time --model logistic --predictions p.csv")
    model, expected = stream_clf.LogisticRegression(drop=["id", "time", "label"]), []
    for event in EVENTS:
        label = model.predict_one(event)
        expected.append((label or "", model.predict_proba_one(event).get(label, 0)))
        model.learn_one(event, event["label"])
    written = read_csv("p.csv")
    assert [(row["event"], row["id"]) for row in written] == [
        (str(i), event["id"]) for i, event in enumerate(EVENTS)
    ]
    assert [row["prediction"] for row in written] == [label for label, _ in expected]
    probabilities = [float(row["probability"] or 0) for row in written]
    assert probabilities == pytest.approx([p for _, p in expected], abs=1e-9)
    accuracy = metrics.accuracy_score([e["label"] for e in EVENTS], [p for p, _ in expected])
    assert (figures["events"], figures["labelled"], figures["rejected"]) == (2500, 2500, 0)
    assert figures["models"][0]["accuracy"] == pytest.approx(accuracy)


def test_models_in_one_pass_score_as_they_do_apart():
    specs = ["logistic", "logistic:l2=0.01", "perceptron"]
    together = summary("log.csv --model " + " --model ".join(specs))["models"]
    assert together == [summary(f"log.csv --model {spec}")["models"][0] for spec in specs]


@pytest.mark.parametrize("option", ["--predictions", "--metrics", "--rejects"])
def test_every_format_holds_the_same_records(option, tmp_path):
    with (tmp_path / "log.csv").open("a") as log:
        log.write("too,short\n")
    for name in ("o.csv", "o.jsonl", "o.parquet"):
        assert replay(f"log.csv --model logistic --id id --explain 2 {option} {name}").status == 3
    parquet = pl.read_parquet("o.parquet")
    lines = map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())
    assert len(parquet) == {"--predictions": 2500, "--metrics": 3, "--rejects": 1}[option]
    assert pl.read_csv("o.csv", schema=parquet.schema).equals(parquet)
    assert [{key: line.get(key) for key in parquet.columns} for line in lines] == parquet.to_dicts()


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_summary_fits_the_terminal(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    ran = replay("log.csv --window 100 --model logistic --model logistic:l2=0.001,l1=0.000001")
    assert max(map(len, ran.out.splitlines())) <= width
    assert all(word in ran.out for word in ("accuracy", "trend", "(majority)", "(last label)"))


def test_users_text_cannot_steer_the_terminal():
    odd = "\x1b]0;title\x07\x9b2J"
    write_csv(
        "odd.csv", [{odd: e["a"], "label": odd * (e["label"] == "yes") + "x"} for e in EVENTS]
    )
    runs = [
        replay("odd.csv --model logistic --save m"),
        replay("odd.csv --model logistic --json"),
        replay("odd.csv --label absent"),
        cli("inspect", "m"),
    ]
    for ran in runs:
        assert "title" in ran.out + ran.err
        assert not set(ran.out + ran.err) & set("\x1b\x07\x9b")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("repaly log.csv", 2, "did you mean 'replay'"),
        ("replay", 2, "required: FILE"),
        ("replay log.csv --predictons p.csv", 2, "did you mean '--predictions'"),
        ("replay log.csv --model logisitc", 2, "did you mean 'logistic'"),
        ("replay log.csv --label lable", 1, "did you mean 'label'"),
        ("replay missing.csv", 1, "missing.csv"),
        ("replay log.csv --window soon", 2, "--window takes"),
        ("replay log.csv --delay 5m", 2, "--time"),
        ("replay log.csv --labels log.csv", 2, "--id"),
        ("replay log.csv --checkpoint-every 1s", 2, "needs --checkpoint"),
        ("replay log.csv --checkpoint c --checkpoint-every often", 2, "no time such as"),
        ("replay log.csv --checkpoint log.csv", 2, "is a file"),
        ("replay log.csv --predictions p.xlsx", 2, "extension"),
        ("replay log.csv --predictions no/p.csv", 2, "does not exist"),
        ("replay log.csv --report r.pdf", 2, ".html"),
        ("replay log.csv -model hinge", 2, "did you mean '--model'"),
        ("replay log.csv --save .", 2, "is a folder"),
        ("replay log.csv --predictions - --json", 2, "standard output"),
        ("replay log.csv --predictions p.csv --metrics ./p.csv", 2, "file of --predictions"),
        ("replay log.csv --model logistic --model hinge:drop=a", 2, "differ in 'drop'"),
        ("replay log.csv --load log.csv", 1, "not a file saved by stream-clf"),
        ("inspect missing", 1, "missing: No such file"),
    ],
)
def test_a_mistake_gets_one_line(words, status, message):
    ran = cli(*words.split())
    assert (ran.status, ran.out, ran.err.count("\n")) == (status, "", 1)
    assert message in ran.err


@pytest.mark.parametrize("option", ["--predictions", "--rejects", "--save", "--report"])
@pytest.mark.parametrize("name", ["log.csv", "soft.csv", "hard.csv"])
def test_an_output_may_not_be_an_input(option, name, tmp_path):
    before = (tmp_path / "log.csv").read_bytes()
    (tmp_path / "soft.csv").symlink_to("log.csv")
    os.link("log.csv", "hard.csv")
    ran = replay(f"log.csv {option} {name}")
    assert (ran.status, "is also an input" in ran.err) == (2, True)
    assert (tmp_path / "log.csv").read_bytes() == before


def test_an_output_may_not_be_redirected_input(tmp_path):
    with (tmp_path / "log.csv").open() as log:
        words = [*COMMAND, "replay", "-", "--predictions", "log.csv"]
        done = subprocess.run(words, stdin=log, capture_output=True, text=True)
    assert (done.returncode, "is also an input" in done.stderr) == (2, True)


def test_a_failed_run_spares_earlier_outputs(tmp_path):
    outputs = "--model logistic --predictions p.csv --metrics m.parquet --save model"
    assert replay(f"log.csv {outputs}").status == 0
    write_csv("ids.csv", [event | {"label": event["id"]} for event in EVENTS])
    (tmp_path / "empty.csv").write_text("a,label\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert replay(f"log.csv ids.csv {outputs}").status == 1
    assert replay(f"empty.csv {outputs}").status == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_a_failed_write_spares_an_earlier_output(name, tmp_path):
    (tmp_path / name).write_text("earlier")
    child = start(["replay", "log.csv", "--predictions", name], "said", largest_file=10_000)
    child.join()
    assert child.exitcode == 1
    assert f"error: cannot write {name}: File too large" in (tmp_path / "said").read_text()
    assert (tmp_path / name).read_text() == "earlier"
    assert not list(tmp_path.glob(".*"))


def test_several_labels_are_predicted_saved_and_loaded_as_sets():
    rows = [
        {"a": e["a"], "b": e["b"], "up": int(e["a"] > 0), "on": int(e["b"] > 0)} for e in EVENTS
    ]
    write_csv("sets.csv", rows)
    assert "Hamming" in replay("sets.csv --label up --label on --model logistic --save m").out
    assert cli("predict", "m", "sets.csv", "--predictions", "p.csv").status == 0
    predicted = [set(json.loads(row["prediction"])) for row in read_csv("p.csv")]
    hits = [p == {n for n in ("up", "on") if r[n]} for p, r in zip(predicted, rows, strict=True)]
    assert sum(hits) > 0.9 * len(rows)
    assert "up" in cli("inspect", "m").out


def test_ids_that_a_format_brings_get_their_column(tmp_path):
    (tmp_path / "log.vw").write_text("1 'first| a:1\n-1 'second| a:-1\n")
    assert replay("log.vw --model logistic --predictions p.csv").status == 0
    rows = read_csv("p.csv")
    assert [(row["id"], row["model"]) for row in rows] == [
        ("first", "logistic"),
        ("second", "logistic"),
    ]


def test_a_closed_pipe_ends_the_run_quietly():
    write_csv("long.csv", EVENTS * 10)
    words = [*COMMAND, "replay", "long.csv", "--model", "logistic", "--predictions", "-"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"event,model,prediction,probability\n"
        process.stdout.close()
        assert (process.wait(), b"Error" in process.stderr.read()) == (141, False)


def test_the_demo_shows_what_late_labels_cost_and_its_commands_repeat(tmp_path, monkeypatch):
    ran = cli("demo")
    assert ran.status == 0
    assert "<html" in (tmp_path / "stream-clf-demo/report.html").read_text()
    monkeypatch.chdir("stream-clf-demo")
    lines = ran.out.replace("\\\n", "").splitlines()
    commands = [line.split()[2:] for line in lines if line.startswith("$ ")]
    instant, honest = (summary_of(*words)["models"][0]["average_precision"] for words in commands)
    assert instant > 1.2 * honest > 0.1
    assert f"is {instant:.2f}," in " ".join(ran.out.split())
    assert f"is {honest:.2f}," in " ".join(ran.out.split())
