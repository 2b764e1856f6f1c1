"""The Kafka cells: `consume` on a real broker, beside a hand-written loop around the peer.

Our time includes connecting and closing. The peer's is for its loop alone.
"""

import atexit
import contextlib
import functools
import json
import time

import kafka
import orjson

from stream_clf.connectors import consume
from stream_clf.features.texts import Texts
from tests.broker import Broker

from ..kafka_speed import filled_topic
from .cells import LONG_SECONDS, events_of
from .peers import event_peer

SIZES = (500, 4_000, 20_000, 100_000, 500_000)
MOST_VALUES = 5_000_000
ENOUGH_SECONDS = 0.4


@functools.cache
def address():
    resources = contextlib.ExitStack()
    atexit.register(resources.close)
    return resources.enter_context(Broker(quick_start=False)).address


@functools.cache
def topic_of(shape, count):
    rows = events_of(shape)[:count]
    block = Texts.of(orjson.dumps(x | {"label": y}) for x, y in rows)
    topic = filled_topic(address(), [block] * (count // len(rows)))
    consume(topic, "perceptron", brokers=address(), until_end=True)  # warms the broker
    return topic


def our_seconds(learner, shape):
    """On the shortest topic that takes a while, so that a slow learner is soon done."""
    sizes = [size for size in SIZES if size * shape.present <= MOST_VALUES]

    def run(size):
        topic, start = topic_of(shape, size), time.perf_counter()
        consume(topic, learner, brokers=address(), until_end=True)
        return time.perf_counter() - start

    for size in sizes:
        # A run that took long, or the last, is repeated in case it compiled.
        is_last = run(size) > ENOUGH_SECONDS or size == sizes[-1]
        if is_last and ((seconds := run(size)) > ENOUGH_SECONDS or size == sizes[-1]):
            return seconds, topic_of(shape, size), size


def peer_seconds(topic, model):
    """The peer is stopped after a while, or at the topic's end."""
    with kafka.KafkaConsumer(bootstrap_servers=address(), max_poll_records=2000) as consumer:
        partition = kafka.TopicPartition(topic, 0)
        consumer.assign([partition])
        end = consumer.end_offsets([partition])[partition]
        consumer.seek(partition, 0)
        while not consumer.poll(1000, max_records=1):
            pass
        start = time.perf_counter()
        while True:
            for record in consumer.poll(1000).get(partition, ()):
                x = json.loads(record.value)
                y = x.pop("label")
                model.predict_one(x)
                model.learn_one(x, y)
                seconds = time.perf_counter() - start
                if seconds > 2 * LONG_SECONDS or record.offset == end - 1:
                    return seconds / record.offset


def topics(learner, shape):
    name, peer = event_peer(learner, shape)
    seconds, topic, size = our_seconds(learner, shape)
    yield (
        f"Kafka, {size:,} events",
        f"kafka-python, {name}",
        seconds / size,
        peer_seconds(topic, peer),
    )
