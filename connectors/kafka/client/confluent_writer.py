"""Writes through confluent-kafka."""

import contextlib
import itertools
import time
from collections.abc import Mapping
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException, Message

from stream_clf.features.texts import Texts

from ..records import Partition
from ..settings import ClientSettings
from . import FOREVER_MS, Transactions
from .confluent_connection import common_config, new_consumer, translated

_QUEUED_RECORDS = 50_000


class ConfluentWriter:
    def __init__(self, settings: ClientSettings, transactions: Transactions | None) -> None:
        self._patience = settings.patience
        self._outcomes = _Outcomes()
        self._producer: Any = confluent.Producer(_producer_config(settings, transactions))
        if transactions:
            with contextlib.closing(new_consumer(settings, transactions.group)) as consumer:
                self._group = consumer.consumer_group_metadata()
            self._producer.init_transactions(self._patience)
            self._producer.begin_transaction()

    @translated()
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

    @translated()
    def flush(self, timeout: float) -> bool:
        self._producer.flush(timeout)
        return not self._serve(0)

    @translated()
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

    @translated()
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


def _producer_config(settings: ClientSettings, transactions: Transactions | None) -> dict[str, Any]:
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
    return common_config(settings) | config
