"""Consumers as Dask tasks."""

import json
import os
import signal
import subprocess

import psutil
import pytest
from clusters import dask_client, eventually, guarded, kill_a_busy_worker, scheduler  # noqa: F401
from replay_helpers import COMMAND, cli, make_events
from topics import consuming, wait_until

import stream_clf


def feed(topics, topic, events):
    for partition in range(2):
        topics.write(topic, events[partition::2], partition=partition)


def test_a_killed_worker_loses_and_repeats_nothing(broker, topics, dask_client, tmp_path):  # noqa: F811
    topic, out, events = topics.create(2), topics.create(), make_events(6000)
    feed(topics, topic, events[:2000])
    options = {"id": "id", "checkpoint": tmp_path, "checkpoint_every": "200ms"}
    options |= {"brokers": broker.address, "predictions_topic": out, "merge_every": "300ms"}
    with consuming(topic, "logistic", scheduler=dask_client, **options) as finish:

        def has_predicted(count):
            assert not finish.running.done(), finish.running.result()
            return len(topics.read(out)) >= count

        wait_until(lambda: has_predicted(2000))
        pids = dask_client.run(os.getpid)
        feed(topics, topic, events[2000:4000])
        kill_a_busy_worker(dask_client, pids)
        feed(topics, topic, events[4000:])
        wait_until(lambda: has_predicted(6000))
        # The restarted worker gets its share back.
        eventually(lambda: list(map(len, dask_client.processing().values())) == [1, 1])
        result = finish()
    assert sorted(p["id"] for p in topics.read_json(out)) == sorted(e["id"] for e in events)
    assert (result.events, result.labelled, result.parallel_learners) == (6000, 6000, 2)
    assert result.model.counts["learned"] == 6000
    assert result.models[0].accuracy > 0.85


def test_local_workers_are_restarted_and_stop_on_a_signal(broker, topics, tmp_path):
    topic, out, events = topics.create(2), topics.create(), make_events(2000)
    feed(topics, topic, events[:1000])
    command = [*COMMAND, "consume", topic, "--brokers", broker.address, "--workers", "2", "--json"]
    command += ["--id", "id", "--predictions-topic", out, "--checkpoint", "state"]
    command += ["--model", "logistic", "--save", "model", "--report", "report.html"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=guarded(tmp_path), stdout=subprocess.PIPE
    ) as process:
        try:
            wait_until(lambda: len(topics.read(out)) >= 1000)
            port = int(broker.address.rpartition(":")[2])
            family = psutil.Process(process.pid).children(recursive=True)
            consumers = [
                p for p in family if any(s.raddr[1:] == (port,) for s in p.net_connections())
            ]
            assert len(consumers) == 2
            for consumer in consumers:
                os.kill(consumer.pid, signal.SIGKILL)
            feed(topics, topic, events[1000:])
            wait_until(lambda: len(topics.read(out)) >= 2000)
            process.terminate()
            summary = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert (process.returncode, summary["events"], len(topics.read(out))) == (0, 2000, 2000)
    assert stream_clf.load(tmp_path / "model").counts["learned"] == 2000
    assert "2 parallel learners" in (tmp_path / "report.html").read_text()


def test_consumers_stop_when_their_command_dies(broker, topics, dask_client, tmp_path):  # noqa: F811
    def running():
        return sum(dask_client.run(lambda dask_worker: len(dask_worker.active_threads)).values())

    command = [*COMMAND, "consume", topics.create(2), "--brokers", broker.address]
    command += ["--model", "logistic", "--checkpoint", tmp_path]
    with subprocess.Popen([*command, "--scheduler", dask_client.scheduler.address]) as process:
        try:
            eventually(lambda: running() == 2)
        finally:
            process.kill()
    eventually(lambda: running() == 0, seconds=30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "need --checkpoint"),
        ("--checkpoint state --predictions p.csv", "use --predictions-topic"),
        ("--checkpoint state --share 0/2", "give --shares N"),
        ("--checkpoint state --shares 3", "3 shares need as many partitions"),
    ],
)
def test_mistakes_are_refused(broker, topics, scheduler, tmp_path, monkeypatch, arguments, message):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    where = "--brokers", broker.address, "--scheduler", scheduler, "--model", "logistic"
    ran = cli("consume", topics.create(2), *where, *arguments.split())
    assert ran.status == 2
    assert message in ran.err
