import itertools
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest
from replay_helpers import (
    COMMAND,
    cli,
    make_events,
    split_labels,
    start,
    summary_of,
    untimed,
    write_csv,
)

from stream_clf.connectors.files.checkpoint import locked

REPLAY = """
    replay ../first.csv ../second.csv --id id --time time --model logistic --model perceptron
    --labels ../labels.csv --label-timeout 4m --unlabelled no --alert-rate 20%
    --window 10m --slide 5m --predictions p.csv --metrics m.parquet --rejects r.jsonl --save model
""".split()  # noqa: SIM905
KEPT = [*REPLAY, "--checkpoint", "kept"]
OFTEN = [*KEPT, "--checkpoint-every", "1ms"]
STATE = Path("kept/state")
SOME_REJECTED = 3


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    events, labels = split_labels(make_events(12_000))
    for row in (*events[500::1700], *labels[900::3000]):
        row["time"] = "never"
    write_csv(folder / "first.csv", events[:5000])
    write_csv(folder / "second.csv", events[5000:])
    write_csv(folder / "labels.csv", labels)
    (folder / "run").mkdir()
    return folder


@pytest.fixture(scope="module")
def uninterrupted(logs, tmp_path_factory):
    folder = shutil.copytree(logs, tmp_path_factory.mktemp("plain"), dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder / "run")
        return outcome(REPLAY)


@pytest.fixture(autouse=True)
def beside_logs(logs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(logs, tmp_path, dirs_exist_ok=True) / "run")


def outcome(words):
    """The summary, and what the run leaves in its folder."""
    return {
        "summary": summary_of(*words),
        "files": sorted(path.name for path in Path().iterdir() if path.is_file()),
        "predictions": Path("p.csv").read_text().splitlines(),
        "metrics": pl.read_parquet("m.parquet").rows(),
        "rejects": Path("r.jsonl").read_text(),
        "models": cli("predict", "model", "../first.csv", "--explain", "3").out.splitlines(),
    }


def state_written_at():
    return STATE.stat().st_mtime_ns if STATE.exists() else None


def at_work(words):
    """A run that has just written a checkpoint, or has ended."""
    before, child = state_written_at(), start(words, "../said")
    while child.is_alive() and state_written_at() == before:
        time.sleep(0.001)
    return child


def test_fifty_kills_lose_and_repeat_nothing(uninterrupted):
    rng, kills = random.Random(0), 0
    while kills < 50:
        # Most kills land among the batches and checkpoints, the others in starting up.
        child = at_work(OFTEN) if rng.random() < 0.8 else start(OFTEN, "../said")
        time.sleep(rng.expovariate(1 / 0.02))
        child.kill()
        child.join()
        assert child.exitcode in (-signal.SIGKILL, SOME_REJECTED), Path("../said").read_text()
        kills += child.exitcode == -signal.SIGKILL
        if child.exitcode == SOME_REJECTED:
            assert outcome(KEPT) == uninterrupted
            shutil.rmtree("kept")
    assert outcome(KEPT) == uninterrupted


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint(number, uninterrupted):
    child = at_work(OFTEN)
    os.kill(child.pid, number)
    child.join()
    assert child.exitcode == 128 + number
    assert "the same command resumes" in Path("../said").read_text()
    assert not Path("model").exists()
    assert outcome(KEPT) == uninterrupted


def test_a_failed_write_leaves_a_checkpoint(uninterrupted):
    Path("p.csv").write_text("earlier")
    resumable = []
    for largest_file in (2_000, 1_000_000):
        child = start(OFTEN, "../said", largest_file)
        child.join()
        said = Path("../said").read_text()
        assert (child.exitcode, said.count("\n"), "cannot write" in said) == (1, 1, True)
        resumable.append(STATE.exists())
        assert STATE.exists() or Path("p.csv").read_text() == "earlier"
    assert resumable == [False, True]
    assert outcome(KEPT) == uninterrupted


def test_a_finished_run_can_be_repeated(uninterrupted):
    assert outcome(KEPT) == outcome(KEPT) == uninterrupted


def test_a_log_that_has_grown_is_read_on(uninterrupted):
    log = Path("../second.csv")
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines[:3000]))
    assert summary_of(*KEPT)["events"] < 8000
    with log.open("a") as file:
        file.writelines(lines[3000:])
    resumed = outcome(KEPT)
    assert resumed["predictions"] == uninterrupted["predictions"]
    assert resumed["metrics"] == uninterrupted["metrics"]


def stopped_early():
    child = at_work(OFTEN)
    child.terminate()
    child.join()
    return STATE.read_bytes()


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ("--alert-rate 10%", "made with --alert-rate 20%, and this run has --alert-rate 10%"),
        ("--drop a", "made with no --drop, and this run has --drop a"),
        ("--model hinge", "--model hinge"),
        ("--predictions other.csv", "--predictions other.csv"),
    ],
)
def test_changed_options_are_refused(changed, message):
    state = stopped_early()
    ran = cli(*KEPT, *changed.split())
    assert (ran.status, message in ran.err) == (2, True)
    assert STATE.read_bytes() == state


@pytest.mark.parametrize("name", ["first.csv", "labels.csv"])
def test_changed_input_is_refused(name):
    state, log = stopped_early(), Path("..", name)
    log.write_text(log.read_text().replace("e10,", "x10,"))
    ran = cli(*KEPT)
    assert (ran.status, name in ran.err, "changed" in ran.err) == (1, True, True)
    assert STATE.read_bytes() == state


def test_a_second_process_is_refused():
    with locked(Path("kept")):
        child = start(KEPT, "../said")
        child.join()
    assert child.exitcode == 1
    assert "another run is using the checkpoint kept" in Path("../said").read_text()


def test_sigterm_stops_a_run_that_waits_on_a_pipe():
    lines = Path("../second.csv").read_bytes().splitlines(keepends=True)
    lines = [line for line in lines if b"never" not in line]
    words = ["replay", "-", "--model", "logistic", "--label", "city", "--json"]
    command = [*COMMAND, *words, "--checkpoint", "kept", "--checkpoint-every", "10ms"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.writelines(lines[:3000])
        process.stdin.flush()
        for _ in itertools.takewhile(lambda _: not STATE.exists(), range(6000)):
            time.sleep(0.01)
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    resumed = subprocess.run(command, input=b"".join(lines), capture_output=True, check=True)
    plain = subprocess.run([*COMMAND, *words], input=b"".join(lines), capture_output=True)
    assert untimed(resumed.stdout) == untimed(plain.stdout)
