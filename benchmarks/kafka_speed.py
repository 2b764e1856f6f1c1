"""`consume` on a real broker: speed against a hand-written loop, latency and memory.

    python -m benchmarks.kafka_speed [speed] [latency] [memory]

The broker shares the machine. Our figures are for the whole process, with checkpoints on. The
peer's are for its loop alone, without its start-up, and it keeps no state safe.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import confluent_kafka
import kafka
import numpy as np
import orjson
from kafka.protocol.admin import AlterClientQuotasRequest
from river import linear_model, preprocessing

from stream_clf.connectors.kafka.client import connect
from stream_clf.connectors.kafka.output import Output, provide_topics
from stream_clf.connectors.kafka.settings import read_settings
from stream_clf.features.texts import Texts
from tests.broker import Broker

from .harness import STREAM_CLF, Results, run_process

CLIENTS = ("kafka-python", "confluent")
TARGETS = {False: (3, 6), True: (2, 6)}
BLOCK = 50_000
EVENTS, PEER_EVENTS, REPEATS = 2_000_000, 40_000, 3
LIVE_RATE, LIVE_SECONDS, COMMIT_MS = 1000, 10, 1000
MEMORY_EVENTS, BLOCKED_SECONDS = 20_000_000, 8


def new_name():
    return uuid.uuid4().hex


def make_events(count, features):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(count, features)).round(4)
    labels = (matrix @ rng.normal(size=features) + rng.normal(size=count) > 0).tolist()
    names = [f"f{i}" for i in range(features)]
    rows = zip(matrix.tolist(), labels, strict=True)
    return [dict(zip(names, row, strict=True), label=int(label)) for row, label in rows]


def filled_topic(address, blocks):
    topic = new_name()
    with (
        contextlib.closing(connect(read_settings(address, CLIENTS[0], None))) as client,
        contextlib.closing(client.writer(None)) as writer,
    ):
        output = Output(writer, provide_topics(client, [topic]), blocked=lambda: None)
        for block in blocks:
            output.send(topic, None, block)
        output.flush()
    return topic


def new_topic(address, count=0, features=20):
    block = count and Texts.of(map(orjson.dumps, make_events(BLOCK, features)))
    return filled_topic(address, [block] * (count // BLOCK))


@contextlib.contextmanager
def command(address, topic, client, *more):
    with tempfile.TemporaryDirectory() as checkpoint:
        options = ["--brokers", address, "--client", client, "--checkpoint", checkpoint]
        yield [*STREAM_CLF, "consume", topic, "--model", "logistic", *options, *more]


@contextlib.contextmanager
def running(*arguments):
    with command(*arguments) as words:
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def our_rate(address, topic, client, writes):
    output = ["--predictions-topic", new_topic(address)] if writes else []
    with command(address, topic, client, "--until-end", "--json", *output) as words:
        finished = run_process(words)
    return json.loads(finished.stdout)["events"] / finished.seconds


def peer_rate(address, topic, writes):
    """The two steps are called directly, which is quicker than river's pipeline."""
    scaler, model = preprocessing.StandardScaler(), linear_model.LogisticRegression()
    common, output = {"bootstrap_servers": address, "metrics_enabled": False}, new_topic(address)
    with (
        kafka.KafkaConsumer(**common, max_poll_records=5000) as consumer,
        kafka.KafkaProducer(**common, linger_ms=20, batch_size=2**18) as producer,
    ):
        consumer.assign([kafka.TopicPartition(topic, 0)])
        consumer.seek_to_beginning()
        consumer.position(kafka.TopicPartition(topic, 0))
        producer.partitions_for(output)
        count, start = 0, time.perf_counter()
        while count < PEER_EVENTS:
            for records in consumer.poll(1000).values():
                for record in records:
                    x = json.loads(record.value)
                    y = x.pop("label")
                    scaler.learn_one(x)
                    x = scaler.transform_one(x)
                    chance = model.predict_proba_one(x)[True]
                    model.learn_one(x, y)
                    if writes:
                        prediction = {"event": count, "prediction": chance > 0.5, "p": chance}
                        producer.send(output, json.dumps(prediction).encode())
                    count += 1
        producer.flush()
        return count / (time.perf_counter() - start)


def speed(address, results):
    topic = new_topic(address, EVENTS)
    for writes, targets in TARGETS.items():
        turns = [
            (
                peer_rate(address, topic, writes),
                *(our_rate(address, topic, c, writes) for c in CLIENTS),
            )
            for _ in range(REPEATS)
        ]
        peer, *ours = map(statistics.median, zip(*turns, strict=True))
        for client, rate, target in zip(CLIENTS, ours, targets, strict=True):
            work = f"consume, {client}" + ", writing predictions" * writes
            results.add(work, f"{rate:,.0f}/s", f"{peer:,.0f}/s", rate / peer, at_least=target)


def note_arrivals(address, topic, isolation, arrivals, count):
    config = {"bootstrap.servers": address, "group.id": new_name(), "isolation.level": isolation}
    with contextlib.closing(confluent_kafka.Consumer(config)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
        while len(arrivals) < count and (message := consumer.poll(60)):
            arrivals.append(time.perf_counter() - float(message.key()))


def latency(address, results):
    """An event's key is the time at which it was due to be sent, and goes on to its prediction."""
    warm_up, count = 2 * LIVE_RATE, (2 + LIVE_SECONDS) * LIVE_RATE
    events = list(map(orjson.dumps, make_events(count, 20)))
    producer = confluent_kafka.Producer({"bootstrap.servers": address, "linger.ms": 0})
    for client in CLIENTS:
        topic, output = new_topic(address), new_topic(address)
        arrivals = {"read_uncommitted": [], "read_committed": []}
        readers = [
            threading.Thread(
                target=note_arrivals, args=(address, output, *reader, count), daemon=True
            )
            for reader in arrivals.items()
        ]
        with running(address, topic, client, "--predictions-topic", output):
            producer.produce(topic, events[0], repr(time.perf_counter()))
            for reader in readers:
                reader.start()
            while not arrivals["read_committed"] and readers[1].is_alive():
                time.sleep(0.1)
            start = time.perf_counter()
            for number, event in enumerate(events[1:]):
                due = start + number / LIVE_RATE
                time.sleep(max(0, due - time.perf_counter()))
                producer.produce(topic, event, repr(due))
                producer.poll(0)
            producer.flush()
            for reader in readers:
                reader.join()
        for (isolation, seconds), target in zip(
            arrivals.items(), (50, COMMIT_MS + 100), strict=True
        ):
            assert len(seconds) == count
            median, worst = 1000 * np.percentile(seconds[warm_up:], [50, 99])
            work = f"99th percentile at {LIVE_RATE:,} events/s, {client}, {isolation}"
            results.add(work, f"median {median:.0f} ms", "", worst, at_most=target, unit=" ms")


def megabytes(process):
    with contextlib.suppress(OSError, IndexError):
        return (
            int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            / 1024
        )


def limit_output(address, bytes_per_second):
    """A quota blocks our output while the input can still be read. None lifts it."""
    change = ("producer_byte_rate", float(bytes_per_second or 0), bytes_per_second is None)
    request = AlterClientQuotasRequest(entries=[([("client-id", "stream-clf")], [change])])
    with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=address)) as admin:

        async def send():
            return await admin._manager.send(request)

        assert not admin._manager.run(send).entries[0].error_code


def memory(address, results):
    topic = new_topic(address, MEMORY_EVENTS, features=4)
    for client in CLIENTS:
        output = ["--predictions-topic", new_topic(address)]
        with running(address, topic, client, "--until-end", *output) as process:
            peaks = []
            while process.poll() is None:
                peaks += filter(None, [megabytes(process)])
                time.sleep(0.2)
            assert process.returncode == 0
        early, last = peaks[len(peaks) // 4], peaks[-1]
        work = f"peak memory after {MEMORY_EVENTS:,} events, over that a quarter in, {client}"
        results.add(work, f"{last:.0f} MB", "", last / early, at_most=1.15)

        limit_output(address, 1000)
        output = new_topic(address)
        with running(address, topic, client, "--predictions-topic", output) as process:
            time.sleep(BLOCKED_SECONDS)
            blocked = megabytes(process)
        limit_output(address, None)
        with kafka.KafkaConsumer(bootstrap_servers=address) as consumer:
            (written,) = consumer.end_offsets([kafka.TopicPartition(output, 0)]).values()
        assert 0 < written < BLOCK, f"the output was not blocked: it has {written} records"
        work = f"peak memory with the output blocked, over that when it flows, {client}"
        results.add(work, f"{blocked:.0f} MB", "", blocked / last, at_most=1.15)


def main():
    parts = {part.__name__: part for part in (speed, latency, memory)}
    with Broker(quick_start=False) as broker:
        small = new_topic(broker.address, BLOCK)
        for client in CLIENTS:
            our_rate(broker.address, small, client, writes=True)  # Compiles, and warms the broker.
        results = Results()
        for name in sys.argv[1:] or parts:
            parts[name](broker.address, results)
    results.exit()


if __name__ == "__main__":
    main()
