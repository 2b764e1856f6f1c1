"""confluent-kafka behind the client interface."""

import collections
import contextlib
import itertools
import logging
import operator
import re
import struct
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import confluent_kafka as confluent
import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, admin

from stream_clf.errors import StreamClfError, UsageError
from stream_clf.features.texts import Texts, offsets_of

from .client import (
    CONNECT_SECONDS,
    FOREVER_MS,
    Committed,
    Interrupted,
    Topic,
    Transactions,
    unreachable,
)
from .records import Fetched, Partition
from .settings import Settings

_LASTING = re.compile(
    r"AUTHORIZATION_FAILED|TOO_LARGE|POLICY_VIOLATION|TOPIC_EXCEPTION|_BAD_MSG|_BAD_COMPRESSION"
    r"|INVALID_(RECORD|PARTITIONS|REPLICATION_FACTOR|TRANSACTION_TIMEOUT)"
)
_SILENT = logging.getLogger("librdkafka")
_SILENT.addHandler(logging.NullHandler())
_RECORDS_PER_POLL = 10_000
_QUEUED_RECORDS = 50_000


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except SystemError as exception:
        # After a fatal error, it goes on calling delivery callbacks with the exception set.
        raise Interrupted(str(exception.__cause__ or exception)) from exception
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() == KafkaError._INVALID_ARG:
            raise UsageError(f"confluent-kafka refused a property: {error.str()}") from exception
        if _LASTING.search(error.name()):
            raise StreamClfError(f"Kafka refused: {error.str()}") from exception
        raise Interrupted(error.str()) from exception


class ConfluentClient:
    @_translated()
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        causes: collections.deque[str] = collections.deque(maxlen=8)

        def note(error: KafkaError) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                causes.append(re.sub(r"^\S+: | \(after \d+ms.*", "", error.str()))

        self._admin: Any = admin.AdminClient(_common_config(settings) | {"error_cb": note})
        try:
            self._admin.describe_cluster(request_timeout=CONNECT_SECONDS).result()
        except KafkaException as error:
            self._admin.poll(0)
            raise unreachable(settings, causes) from error

    @_translated()
    def topics(self, names: Collection[str] | None = None) -> dict[str, Topic]:
        patience, found = self._settings.patience, {}
        self._admin.poll(0)  # Or its errors would pile up.
        wanted = confluent.TopicCollection(
            list(names or self._admin.list_topics(None, patience).topics)
        )
        for name, answer in self._admin.describe_topics(wanted, request_timeout=patience).items():
            with _ignoring(KafkaError.UNKNOWN_TOPIC_OR_PART):
                topic = answer.result()
                halves = (
                    topic.topic_id.get_most_significant_bits(),
                    topic.topic_id.get_least_significant_bits(),
                )
                found[name] = Topic(struct.pack(">qq", *halves).hex(), len(topic.partitions))
        return found

    @_translated()
    def create_topic(self, name: str, partitions: int | None) -> None:
        topic = admin.NewTopic(name, partitions or -1)
        with _ignoring(KafkaError.TOPIC_ALREADY_EXISTS):
            self._admin.create_topics([topic], request_timeout=self._settings.patience)[
                name
            ].result()

    @_translated()
    def offsets(self, partitions: Collection[Partition], end: bool) -> dict[Partition, int]:
        spec = admin.OffsetSpec.latest() if end else admin.OffsetSpec.earliest()
        answers = self._admin.list_offsets(
            {confluent.TopicPartition(*partition): spec for partition in partitions},
            isolation_level=confluent.IsolationLevel.READ_COMMITTED,
            request_timeout=self._settings.patience,
        )
        return {Partition(p.topic, p.partition): a.result().offset for p, a in answers.items()}

    @_translated()
    def committed(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, Committed]:
        wanted = [confluent.TopicPartition(*partition) for partition in partitions]
        with contextlib.closing(_consumer(self._settings, group)) as consumer:
            found = consumer.committed(wanted, self._settings.patience)
        if failed := [at.error for at in found if at.error]:
            raise KafkaException(failed[0])
        return {
            Partition(at.topic, at.partition): Committed(at.offset, at.metadata or "")
            for at in found
            if at.offset >= 0
        }

    @_translated()
    def reader(self, positions: Mapping[Partition, int]) -> "ConfluentReader":
        return ConfluentReader(self._settings, positions)

    @_translated()
    def writer(self, transactions: Transactions | None) -> "ConfluentWriter":
        return ConfluentWriter(self._settings, transactions)

    def close(self) -> None:
        self._admin = None


class ConfluentReader:
    def __init__(self, settings: Settings, positions: Mapping[Partition, int]) -> None:
        # librdkafka wants a group's name even where it will not join one.
        self._consumer = _consumer(settings, "stream-clf")
        self._consumer.assign([confluent.TopicPartition(*p, at) for p, at in positions.items()])

    @_translated()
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

    @_translated()
    def pause(self, partition: Partition) -> None:
        self._consumer.pause([confluent.TopicPartition(*partition)])

    @_translated()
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


class ConfluentWriter:
    def __init__(self, settings: Settings, transactions: Transactions | None) -> None:
        self._patience = settings.patience
        self._outcomes = _Outcomes()
        self._producer: Any = confluent.Producer(_producer_config(settings, transactions))
        if transactions:
            with contextlib.closing(_consumer(settings, transactions.group)) as consumer:
                self._group = consumer.consumer_group_metadata()
            self._producer.init_transactions(self._patience)
            self._producer.begin_transaction()

    @_translated()
    def send(self, partition: Partition, keys: Texts | None, values: Texts) -> None:
        produce, note = self._producer.produce, self._outcomes.note
        listed = [key or None for key in _split(keys)] if keys else [None] * len(values)
        for key, value in zip(listed, _split(values), strict=True):
            produce(partition.topic, value, key, partition.number, note)

    def has_room(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self._serve(0) > _QUEUED_RECORDS and time.monotonic() < deadline:
            self._serve(0.01)
        return len(self._producer) <= _QUEUED_RECORDS

    @_translated()
    def flush(self, timeout: float) -> bool:
        self._producer.flush(timeout)
        return not self._serve(0)

    @_translated()
    def _serve(self, timeout: float) -> int:
        self._producer.poll(timeout)
        if self._outcomes.failure:
            raise KafkaException(self._outcomes.failure)
        return len(self._producer)

    def last_written(self) -> tuple[Partition, int] | None:
        last = self._outcomes.written
        if last is None or last.offset() is None:
            return None
        return Partition(last.topic(), last.partition()), last.offset()

    @_translated()
    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        noted = [confluent.TopicPartition(*p, offset, note) for p, offset in offsets.items()]
        self._producer.send_offsets_to_transaction(noted, self._group, self._patience)
        self._producer.commit_transaction(self._patience)
        self._producer.begin_transaction()
        self._outcomes.written = None

    def close(self) -> None:
        with contextlib.suppress(KafkaException, SystemError):
            self._producer.purge(blocking=False)
            self._producer.poll(0)
        self._producer = None


class _Outcomes:
    failure: KafkaError | None = None
    written: Any = None

    def note(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.written = message
        elif self.failure is None:
            self.failure = error


def _split(texts: Texts) -> list[bytes]:
    data = texts.data.tobytes()
    return [data[start:end] for start, end in itertools.pairwise(texts.offsets.tolist())]


@contextlib.contextmanager
def _ignoring(code: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        if exception.args[0].code() != code:
            raise


def _consumer(settings: Settings, group: str) -> Any:
    config = {
        "group.id": group,
        "enable.auto.commit": False,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
        "enable.partition.eof": True,
        "check.crcs": True,
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 5,
        "queued.max.messages.kbytes": 2**14,
    }
    return confluent.Consumer(_common_config(settings) | config)


def _producer_config(settings: Settings, transactions: Transactions | None) -> dict[str, Any]:
    properties = settings.properties
    longest = transactions.timeout_ms if transactions else FOREVER_MS
    config = {
        "enable.idempotence": True,
        "delivery.timeout.ms": min(int(properties.get("delivery.timeout.ms", longest)), longest),
        "batch.size": int(properties["batch.size"]),
        "compression.type": properties["compression.type"],
        "linger.ms": 1,
        # After each commit, the broker asks the next transaction to wait a moment.
        "retry.backoff.ms": 10,
        "queue.buffering.max.messages": 0,  # `has_room` is the limit.
        "allow.auto.create.topics": False,
    }
    if transactions:
        config |= {"transactional.id": transactions.id, "transaction.timeout.ms": longest}
    return _common_config(settings) | config


def _common_config(settings: Settings) -> dict[str, Any]:
    return settings.login_properties() | {
        "bootstrap.servers": settings.brokers,
        "client.id": settings.properties["client.id"],
        "reconnect.backoff.max.ms": 1000,
        "socket.nagle.disable": True,
        "enable.metrics.push": False,
        "log_level": 0,
        "logger": _SILENT,
    }
