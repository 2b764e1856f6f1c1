"""Fixtures for tests on Kafka: one broker for the whole run, and topics through public clients."""

import contextlib
import json
import os
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from broker import Broker, missing_tools

from stream_clf import saved
from stream_clf.connectors import consume

CLIENTS = ("kafka-python", "confluent")


@pytest.fixture(scope="session")
def broker():
    if reason := missing_tools():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with Broker(secure=True) as started:
        yield started


@pytest.fixture(scope="session")
def topics(broker):
    return Topics(broker.address)


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def kafka(broker, client):
    """The keywords that name the broker and each client in turn."""
    return {"brokers": broker.address, "client": client}


def new_name():
    return f"topic-{uuid.uuid4().hex[:10]}"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return result


class Topics:
    """Writes and reads with confluent-kafka's ordinary calls, apart from the product's code."""

    def __init__(self, address):
        import confluent_kafka.admin

        self.kafka = confluent_kafka
        self.config = {"bootstrap.servers": address, "log_level": 0, "retry.backoff.ms": 10}

    def admin(self):
        """A new one each time: once told of no brokers, as after an outage, one may stay lost."""
        return self.kafka.admin.AdminClient(self.config)

    def create(self, partitions=1, name=None, **config):
        name = name or new_name()
        config = {key.replace("_", "."): value for key, value in config.items()}
        new = self.kafka.admin.NewTopic(name, partitions, config=config)
        with self.admin() as admin:
            admin.create_topics([new])[name].result()
        wait_until(lambda: self.partitions(name) == partitions)
        return name

    def delete(self, topic):
        with self.admin() as admin:
            admin.delete_topics([topic])[topic].result()
        wait_until(lambda: not self.partitions(topic))

    def widen(self, topic, partitions):
        wider = self.kafka.admin.NewPartitions(topic, partitions)
        with self.admin() as admin:
            admin.create_partitions([wider])[topic].result()
        wait_until(lambda: self.partitions(topic) == partitions)

    def trim(self, topic, before):
        with self.admin() as admin:
            (answer,) = admin.delete_records([self.kafka.TopicPartition(topic, 0, before)]).values()
            answer.result()

    def partitions(self, topic):
        with self.admin() as admin:
            found = admin.list_topics(timeout=30).topics.get(topic)
        return len(found.partitions) if found else 0

    def producer(self, **config):
        config = {key.replace("_", "."): value for key, value in config.items()}
        return self.kafka.Producer(self.config | {"enable.idempotence": True} | config)

    def write(self, topic, values, keys=None, partition=0, **config):
        """Values other than bytes and None go as JSON."""
        producer = self.producer(**config)
        producer.list_topics(topic, timeout=30)
        for value, key in zip(values, keys or [None] * len(values), strict=True):
            raw = value if value is None or isinstance(value, bytes) else json.dumps(value)
            producer.produce(topic, raw, key, partition)
        assert producer.flush(60) == 0

    def consumer(self, group="test", isolation="read_committed"):
        config = {"group.id": group, "isolation.level": isolation, "fetch.wait.max.ms": 10}
        quiet = {"enable.partition.eof": True, "enable.auto.commit": False}
        return self.kafka.Consumer(self.config | config | quiet)

    def read(self, topic, isolation="read_committed"):
        """All messages, up to the end of each partition; none if there is no such topic."""
        consumer, unfinished = (
            self.consumer(isolation=isolation),
            set(range(self.partitions(topic))),
        )
        beginning = self.kafka.OFFSET_BEGINNING
        consumer.assign([self.kafka.TopicPartition(topic, n, beginning) for n in unfinished])
        messages = []
        while unfinished:
            message = consumer.poll(60)
            if not message.error():
                messages.append(message)
            elif message.error().code() == self.kafka.KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
        consumer.close()
        return messages

    def read_json(self, topic, isolation="read_committed"):
        return [json.loads(message.value()) for message in self.read(topic, isolation)]

    def group_offsets(self, group):
        """They show a moment after their commit has returned."""
        request = self.kafka.ConsumerGroupTopicPartitions(group)
        with self.admin() as admin:
            answer = admin.list_consumer_group_offsets([request])[group].result()
        return {(p.topic, p.partition): p.offset for p in answer.topic_partitions if p.offset >= 0}

    def forget_group(self, group):
        """As the broker does a week after the group's last commit."""
        with self.admin() as admin:
            admin.delete_consumer_groups([group])[group].result()


@contextlib.contextmanager
def consuming(topic, model=None, **options):
    """Run `consume` in a thread. The yielded function stops it and gives its result."""
    stop = threading.Event()

    def finish():
        stop.set()
        return running.result(120)

    with ThreadPoolExecutor(1) as pool:
        running = finish.running = pool.submit(consume, topic, model, stop=stop, **options)
        try:
            yield finish
        finally:
            stop.set()


def same_model(first, second):
    return saved.dumps(first.snapshot()) == saved.dumps(second.snapshot())


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
