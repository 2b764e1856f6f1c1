"""confluent-kafka behind the client interface."""

import collections
import contextlib
import itertools
import operator
import re
import struct
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import confluent_kafka as confluent
import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, admin

from stream_clf.features.texts import Texts, offsets_of

from ..records import Fetched, Partition
from ..settings import ClientSettings
from . import CONNECT_SECONDS, Committed, Topic, Transactions, unreachable
from .confluent_connection import common_config, new_consumer, translated
from .confluent_writer import ConfluentWriter

_RECORDS_PER_POLL = 10_000


class ConfluentClient:
    @translated()
    def __init__(self, settings: ClientSettings) -> None:
        self._settings = settings
        causes: collections.deque[str] = collections.deque(maxlen=8)

        def note(error: KafkaError) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                causes.append(re.sub(r"^\S+: | \(after \d+ms.*", "", error.str()))

        self._admin: Any = admin.AdminClient(common_config(settings) | {"error_cb": note})
        try:
            # `describe_cluster` aborts the process if a recovering broker lists no brokers.
            self._admin.list_topics(None, CONNECT_SECONDS)
        except KafkaException as error:
            self._admin.poll(0)
            raise unreachable(settings, causes) from error

    @translated()
    def topics(self, names: Collection[str] | None = None) -> dict[str, Topic]:
        patience, found = self._settings.patience, {}
        self._admin.poll(0)  # Or its errors would pile up.
        if not (names := names or self._admin.list_topics(None, patience).topics):
            return {}
        wanted = confluent.TopicCollection(list(names))
        for name, answer in self._admin.describe_topics(wanted, request_timeout=patience).items():
            with _ignoring(KafkaError.UNKNOWN_TOPIC_OR_PART):
                topic = answer.result()
                halves = (
                    topic.topic_id.get_most_significant_bits(),
                    topic.topic_id.get_least_significant_bits(),
                )
                found[name] = Topic(struct.pack(">qq", *halves).hex(), len(topic.partitions))
        return found

    @translated()
    def create_topic(self, name: str, partitions: int | None) -> None:
        topic = admin.NewTopic(name, partitions or -1)
        answers = self._admin.create_topics([topic], request_timeout=self._settings.patience)
        with _ignoring(KafkaError.TOPIC_ALREADY_EXISTS):
            answers[name].result()

    @translated()
    def offsets(self, partitions: Collection[Partition], end: bool) -> dict[Partition, int]:
        spec = admin.OffsetSpec.latest() if end else admin.OffsetSpec.earliest()
        answers = self._admin.list_offsets(
            {confluent.TopicPartition(*partition): spec for partition in partitions},
            isolation_level=confluent.IsolationLevel.READ_COMMITTED,
            request_timeout=self._settings.patience,
        )
        return {Partition(p.topic, p.partition): a.result().offset for p, a in answers.items()}

    @translated()
    def committed(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, Committed]:
        wanted = [confluent.TopicPartition(*partition) for partition in partitions]
        with contextlib.closing(new_consumer(self._settings, group)) as consumer:
            found = consumer.committed(wanted, self._settings.patience)
        if failed := [at.error for at in found if at.error]:
            raise KafkaException(failed[0])
        return {
            Partition(at.topic, at.partition): Committed(at.offset, at.metadata or "")
            for at in found
            if at.offset >= 0
        }

    @translated()
    def reader(self, positions: Mapping[Partition, int]) -> "ConfluentReader":
        return ConfluentReader(self._settings, positions)

    @translated()
    def writer(self, transactions: Transactions | None) -> "ConfluentWriter":
        return ConfluentWriter(self._settings, transactions)

    def close(self) -> None:
        self._admin = None


class ConfluentReader:
    def __init__(self, settings: ClientSettings, positions: Mapping[Partition, int]) -> None:
        # librdkafka wants a group's name even where it will not join one.
        self._consumer = new_consumer(settings, "stream-clf", len(positions))
        self._consumer.assign([confluent.TopicPartition(*p, at) for p, at in positions.items()])

    @translated()
    def poll(self, timeout: float) -> list[Fetched]:
        # With a timeout, `consume` would wait for the full count.
        first = self._consumer.poll(timeout)
        if first is None:
            return []
        messages = [first, *self._consumer.consume(_RECORDS_PER_POLL, 0)]
        numbers = _column(map(Message.partition, messages), len(messages))
        topics = list(map(Message.topic, messages))
        starts = np.diff(numbers) != 0
        if topics.count(topics[0]) < len(topics):
            starts |= _column(map(operator.ne, topics, topics[1:]), len(starts)) != 0
        cuts = {0, len(messages), *(np.flatnonzero(starts) + 1).tolist()}
        errors = list(map(Message.error, messages))
        if any(errors):
            cuts |= {i + side for i, e in enumerate(errors) if e is not None for side in (0, 1)}
        return [_fetched(messages[start:end]) for start, end in itertools.pairwise(sorted(cuts))]

    @translated()
    def pause(self, partition: Partition) -> None:
        self._consumer.pause([confluent.TopicPartition(*partition)])

    @translated()
    def resume(self, partition: Partition) -> None:
        self._consumer.resume([confluent.TopicPartition(*partition)])

    def close(self) -> None:
        self._consumer.close()


def _fetched(messages: list[Any]) -> Fetched:
    """Take records of one partition, or one message that stands for an error or for its end."""
    last = messages[-1]
    partition, next_offset = Partition(last.topic(), last.partition()), last.offset()
    if last.error() is None:
        next_offset += 1
    elif last.error().code() == KafkaError._PARTITION_EOF:
        messages = []
    else:
        raise KafkaException(last.error())
    count, values = len(messages), list(map(Message.value, messages))
    return Fetched(
        partition,
        _column(map(Message.offset, messages), count),
        _column((stamp for _, stamp in map(Message.timestamp, messages)), count),
        _texts(list(map(Message.key, messages))),
        _texts(values),
        np.array([value is None for value in values], bool),
        next_offset,
    )


def _column(numbers: Iterator[Any], count: int) -> Any:
    return np.fromiter(numbers, np.int64, count)


def _texts(items: list[Any]) -> Texts:
    items = [item or b"" for item in items]
    offsets = offsets_of(_column(map(len, items), len(items)))
    return Texts(offsets=offsets, data=np.frombuffer(b"".join(items), np.uint8))


@contextlib.contextmanager
def _ignoring(code: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        if exception.args[0].code() != code:
            raise
