"""The Kafka cells: `consume` on a real broker, beside a hand-written loop around the peer."""

import atexit
import contextlib
import functools
import json
import time

import kafka
import orjson

from stream_clf.connectors import consume
from stream_clf.connectors.kafka.client import connect
from stream_clf.connectors.kafka.output import Output, provide_topics
from stream_clf.connectors.kafka.settings import read_settings
from stream_clf.features.texts import Texts
from tests.broker import Broker

from ..kafka_speed import new_name
from .cells import LONG_SECONDS, events_of
from .peers import event_peer

EVENTS = 100_000
SHAPES = ("dense 3x2", "dense 50x2")


@functools.cache
def address():
    resources = contextlib.ExitStack()
    atexit.register(resources.close)
    return resources.enter_context(Broker(quick_start=False)).address


@functools.cache
def topic_of(shape):
    topic, rows = new_name(), events_of(shape)
    block = Texts.of(orjson.dumps(x | {"label": y}) for x, y in rows)
    with (
        contextlib.closing(connect(read_settings(address(), "kafka-python", None))) as client,
        contextlib.closing(client.writer(None)) as writer,
    ):
        output = Output(writer, provide_topics(client, [topic]), blocked=lambda: None)
        for _ in range(EVENTS // len(rows)):
            output.send(topic, None, block)
        output.flush()
    consume(topic, "logistic", brokers=address(), until_end=True)  # warms the broker
    return topic


def peer_seconds(topic, model):
    with kafka.KafkaConsumer(bootstrap_servers=address(), max_poll_records=2000) as consumer:
        consumer.assign([kafka.TopicPartition(topic, 0)])
        consumer.seek_to_beginning()
        while not consumer.poll(1000, max_records=1):
            pass
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < LONG_SECONDS:
            for records in consumer.poll(1000).values():
                for record in records:
                    x = json.loads(record.value)
                    y = x.pop("label")
                    model.predict_one(x)
                    model.learn_one(x, y)
                    count += 1
        return (time.perf_counter() - start) / count


def topics(learner, shape):
    if str(shape) in SHAPES:
        topic, (name, peer) = topic_of(shape), event_peer(learner, shape)
        start = time.perf_counter()
        result = consume(topic, learner, brokers=address(), until_end=True)
        ours = (time.perf_counter() - start) / result.events
        yield "Kafka", f"kafka-python, {name}", ours, peer_seconds(topic, peer)
