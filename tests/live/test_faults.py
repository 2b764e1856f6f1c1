"""Kills, outages and zombies lose and repeat nothing.

With STREAM_CLF_FULL_FAULT_RUN=1, each client is killed three times at every step of the commit.
Otherwise the clients split the steps, and each step gets one kill.
"""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time

import crashing_consumer
import numpy as np
import pytest
from replay_helpers import make_events, split_labels
from topics import CLIENTS, consuming, new_name, read_lines, same_model, wait_until, write_lines

import stream_clf
from stream_clf.connectors import consume, publish, replay
from stream_clf.connectors.kafka.snapshots import Snapshots, generation_of
from stream_clf.errors import UsageError

IS_FULL = bool(os.environ.get("STREAM_CLF_FULL_FAULT_RUN"))
IMPATIENT = "request.timeout.ms=3000\ndelivery.timeout.ms=3000\ntransaction.timeout.ms=4000\n"
OUTAGE_SECONDS = 8 if IS_FULL else 5


class Consumers:
    """Processes that run one command, each with a fault of its own."""

    def __init__(self, folder, topic, options):
        self.folder, self.topic, self.options = folder, topic, options
        self.processes, self.logs = [], itertools.count()

    def start(self, step="never", nth=0, sent="SIGKILL", **more):
        flags = (self.options | more).items()
        words = [f for name, value in flags for f in (f"--{name.replace('_', '-')}", value)]
        command = [crashing_consumer.__file__, step, nth, sent, "consume", self.topic, *words]
        path = self.folder / f"{next(self.logs)}.log"
        with path.open("w") as log:
            process = subprocess.Popen([sys.executable, *map(str, command)], stdout=log, stderr=log)
        process.said = path.read_text
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


def assert_ends_with(process, status):
    assert process.wait(180) == status, process.said()


def wait_for_commits(process, folder, count=2):
    def generation():
        assert process.poll() is None, process.said()
        return generation_of(max(Snapshots(folder).names("state"), default=None))

    target = generation() + count
    wait_until(lambda: generation() >= target, 180)


def wait_until_paused(process):
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), process.said()


def share_of(steps, client):
    return list(steps) * 3 if IS_FULL else list(steps)[CLIENTS.index(client) :: 2]


def test_nothing_is_lost_or_repeated(broker, kafka, topics, tmp_path):
    events, labels = split_labels(make_events(80_000 if IS_FULL else 25_000))
    for number, label in enumerate(labels):
        label["time"] += (number % 999 + 1) / 1000
    labels.sort(key=lambda label: label["time"])
    log, label_log = tmp_path / "events.jsonl", write_lines(tmp_path / "labels.jsonl", labels)
    write_lines(log, events)
    topic = topics.create(3)
    publish(log, topic, key="id", **kafka)
    publish(label_log, f"{topic}-labels", key="id", partitions=2, **kafka)
    topics.write(topic, [b"{broken"], partition=1)
    shared = {"id": "id", "time": "time", "label_timeout": "4m", "unlabelled": "no", "window": 200}
    outputs = {f"{kind}_topic": topics.create(2) for kind in ("predictions", "metrics", "rejects")}
    options = shared | outputs | kafka | {"labels_topic": f"{topic}-labels"}
    options |= {"checkpoint": tmp_path / "state", "checkpoint_every": "100ms"}
    folder = tmp_path / "state" / "share-0-of-1"
    (properties := tmp_path / "client.properties").write_text(IMPATIENT)
    consumers = Consumers(tmp_path, topic, options)

    def assert_work_is_left():
        (group,) = {
            Snapshots(folder).read(name)["commit"]["group"]
            for name in Snapshots(folder).names("state")
        }
        read = sum(topics.group_offsets(group).values())
        print(f"{read:,} records are committed")
        assert read < len(events) + len(labels)

    with contextlib.closing(consumers):
        for step in share_of(crashing_consumer.STEPS, kafka["client"]):
            nth = {"while recovering": 1, "output half sent": 15, "snapshot half written": 3}
            assert_ends_with(consumers.start(step, nth.get(step, 2)), -signal.SIGKILL)

        for step in share_of(["after the flush", "after the offsets"], kafka["client"])[:2]:
            zombie = consumers.start(step, 2, "SIGSTOP")
            wait_until_paused(zombie)
            successor = consumers.start()
            wait_for_commits(successor, folder, 3)
            zombie.send_signal(signal.SIGCONT)
            assert_ends_with(zombie, 1)
            assert "another consumer has taken over" in zombie.said()
            wait_for_commits(successor, folder)
            successor.terminate()
            assert_ends_with(successor, 0)

        survivor = consumers.start(client_config=properties)
        wait_for_commits(survivor, folder)
        with broker.frozen():
            time.sleep(OUTAGE_SECONDS)
        wait_for_commits(survivor, folder)
        assert "reconnecting" in survivor.said()
        if IS_FULL or kafka["client"] == CLIENTS[0]:
            broker.kill()
            broker.start()
            wait_for_commits(survivor, folder)
        survivor.terminate()
        assert_ends_with(survivor, 0)

        assert_work_is_left()

    live = consume(topic, until_end=True, **options)
    files = {kind: tmp_path / f"{kind}.jsonl" for kind in ("predictions", "metrics")}
    replayed = replay(log, labels=label_log, **shared, **files)
    predictions = sorted(topics.read_json(outputs["predictions_topic"]), key=lambda p: p["event"])
    assert predictions == read_lines(files["predictions"])
    assert len(topics.read(outputs["predictions_topic"], "read_uncommitted")) > len(predictions)
    windows = sorted(topics.read_json(outputs["metrics_topic"]), key=lambda w: w["window"])
    assert len(windows) > len(events) / 200 - 3
    assert windows == read_lines(files["metrics"])[: len(windows)]
    assert [row["record"] for row in topics.read_json(outputs["rejects_topic"])] == ["{broken"]
    assert (live.models, live.labels) == (replayed.models, replayed.labels)
    assert same_model(live.model, replayed.model)
    assert len(list(folder.iterdir())) == 2


def test_files_are_cut_back_to_the_commit(kafka, topics, tmp_path):
    log, topic = write_lines(tmp_path / "events.jsonl", make_events(5_000)), new_name()
    publish(log, topic, **kafka)
    options = {"predictions": tmp_path / "live.csv", "checkpoint": tmp_path / "state", **kafka}
    with contextlib.closing(Consumers(tmp_path, topic, options)) as consumers:
        step = ["after the offsets", "after the commit"][CLIENTS.index(kafka["client"])]
        assert_ends_with(consumers.start(step, 2, checkpoint_every="100ms"), -signal.SIGKILL)
    consume(topic, until_end=True, **options)
    replay(log, predictions=tmp_path / "replayed.csv")
    assert (tmp_path / "live.csv").read_text() == (tmp_path / "replayed.csv").read_text()


def test_without_a_checkpoint_an_outage_loses_nothing_either(broker, topics, tmp_path):
    (properties := tmp_path / "client.properties").write_text("request.timeout.ms=1500")
    topic, events, outputs = topics.create(), make_events(200), [new_name() for _ in CLIENTS]
    options = {"brokers": broker.address, "client_config": properties}
    with contextlib.ExitStack() as running:
        finishers = [
            running.enter_context(
                consuming(topic, client=client, predictions_topic=output, **options)
            )
            for client, output in zip(CLIENTS, outputs, strict=True)
        ]
        topics.write(topic, events[:100])
        wait_until(lambda: all(len(topics.read(output)) == 100 for output in outputs))
        with broker.frozen():
            time.sleep(4)
        topics.write(topic, events[100:])
        wait_until(lambda: all(len(topics.read(output)) == 200 for output in outputs))
        assert all(same_model(finish().model, replay(events).model) for finish in finishers)


def test_shares_merge_without_counting_anything_twice(broker, topics, tmp_path):
    rng, count = np.random.default_rng(0), 60_000 if IS_FULL else 24_000
    classes = rng.integers(3, size=count)
    features = rng.uniform(-1, 1, size=(count, 3)) + classes[:, None] * [0.5, -0.3, 0.1]
    events = [
        dict(zip("abc", row, strict=True), id=i, label=int(label))
        for i, (row, label) in enumerate(zip(features.round(4).tolist(), classes, strict=True))
    ]
    log, topic, output = write_lines(tmp_path / "events.jsonl", events), new_name(), new_name()
    publish(log, topic, key="id", partitions=4, brokers=broker.address)
    options = {"model": "lda", "id": "id", "brokers": broker.address, "predictions_topic": output}
    options |= {
        "checkpoint": tmp_path / "state",
        "checkpoint_every": "100ms",
        "merge_every": "150ms",
    }
    shares = [{"share": f"{i}/2", "client": client} for i, client in enumerate(CLIENTS)]
    steps = list(crashing_consumer.MERGE_STEPS) * (3 if IS_FULL else 1)
    with contextlib.closing(Consumers(tmp_path, topic, options)) as consumers:
        for pair in zip(steps[::2], steps[1::2], strict=True):
            both = [consumers.start(step, 4, **s) for step, s in zip(pair, shares, strict=True)]
            for process in both:
                assert_ends_with(process, -signal.SIGKILL)
        zombie = consumers.start("round half created", 2, "SIGSTOP", **shares[0])
        wait_until_paused(zombie)
        successor = consumers.start(**shares[0])
        wait_for_commits(successor, tmp_path / "state" / "share-0-of-2", 5)
        zombie.send_signal(signal.SIGCONT)
        assert_ends_with(zombie, 1)
    results = [consume(topic, until_end=True, **options, **share) for share in shares]
    assert sum(result.events for result in results) == count
    assert sorted(int(p["id"]) for p in topics.read_json(output)) == list(range(count))
    assert results[-1].merge_round > 15

    whole = replay(log, "lda", id="id").model
    for merged in (results[-1].model, consume(topic, until_end=True, **options, **shares[0]).model):
        assert isinstance(merged, stream_clf.LinearDiscriminant)
        assert merged.counts["learned"] == count
        for event in events[:50]:
            x = {name: event[name] for name in "abc"}
            assert merged.predict_proba_one(x) == pytest.approx(
                whole.predict_proba_one(x), abs=1e-9
            )
    with pytest.raises(UsageError, match="split into 2 shares, not 3"):
        consume(topic, **options, share="0/3")
