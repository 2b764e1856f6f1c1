"""Writes through kafka-python, in batches that compiled code has built."""

import threading
import time
from collections.abc import Mapping
from typing import Any

import kafka
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from stream_clf.features.texts import Texts

from ..records import Partition
from ..settings import ClientSettings
from . import FOREVER_MS, Interrupted, Transactions, wire
from .python_connection import opened, translated

_QUEUED_BATCHES_PER_PARTITION = 4


class PythonWriter:
    """kafka-python would commit a transaction that lost records, so every delivery is checked."""

    def __init__(self, settings: ClientSettings, transactions: Transactions | None) -> None:
        self._settings, self._transactions = settings, transactions
        self._changed = threading.Condition()
        self._unacknowledged: dict[Partition, int] = {}
        self._failure: Exception | None = None
        self._written: tuple[Partition, int] | None = None
        self._producer = _producer(settings, transactions)
        # Its way of splitting a refused batch needs a future for each record.
        self._producer._sender._can_split = lambda *_: False
        if transactions:
            try:
                self._producer.init_transactions()
                self._producer.begin_transaction()
            except BaseException:
                self.close()
                raise

    @translated()
    def send(self, partition: Partition, keys: Texts | None, values: Texts) -> None:
        producer, target = self._producer, kafka.TopicPartition(*partition)
        producer.partitions_for(partition.topic)
        if self._transactions:
            producer._transaction_manager.maybe_add_partition_to_transaction(target)
        for count, body in wire.pack(keys, values, producer.config["batch_size"]):
            batch = ProducerBatch(target, _filled_builder(producer.config, count, body))
            with self._changed:
                self._unacknowledged[partition] = self._unacknowledged.get(partition, 0) + 1
            batch.produce_future.add_callback(self._note_outcome, partition)
            with producer._accumulator._tp_lock(target):
                producer._accumulator._incomplete.add(batch)
                producer._accumulator._batches[target].append(batch)
        producer._sender.wakeup()

    def _note_outcome(self, partition: Partition, outcome: tuple[int, int, Any]) -> None:
        offset, _, error_of_record = outcome
        with self._changed:
            self._unacknowledged[partition] -= 1
            if error_of_record:
                self._failure = self._failure or error_of_record(0)
            elif offset >= 0:
                self._written = partition, offset
            self._changed.notify()

    def has_room(self, timeout: float) -> bool:
        return self._wait_until_at_most(_QUEUED_BATCHES_PER_PARTITION, timeout)

    def flush(self, timeout: float) -> bool:
        return self._wait_until_at_most(0, timeout)

    @translated()
    def _wait_until_at_most(self, batches: int, timeout: float) -> bool:
        def is_done() -> bool:
            if self._failure:
                raise self._failure
            return max(self._unacknowledged.values(), default=0) <= batches

        with self._changed:
            return self._changed.wait_for(is_done, timeout)

    def last_written(self) -> tuple[Partition, int] | None:
        return self._written

    @translated()
    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        assert self._transactions
        producer, group, patience = (
            self._producer,
            self._transactions.group,
            self._settings.patience,
        )
        noted = {
            kafka.TopicPartition(*partition): kafka.OffsetAndMetadata(offset, note, -1)
            for partition, offset in offsets.items()
        }
        # The public forms of these two calls wait without end.
        manager = producer._transaction_manager
        for request in (
            lambda: manager.send_offsets_to_transaction(noted, group),
            manager.begin_commit,
        ):
            result = request()
            producer._sender.wakeup()
            if not result.wait(patience * 1000):
                raise Interrupted(f"a commit got no answer within {patience:g} s")
        producer.begin_transaction()
        self._written = None

    def close(self) -> None:
        self._producer._sender.force_close()
        self._producer._unregister_cleanup()
        self._producer._closed = True


def _filled_builder(config: dict[str, Any], count: int, body: memoryview) -> Any:
    records = MemoryRecordsBuilder(2, config["compression_attrs"], config["batch_size"])
    records.skip(count)
    builder = records._builder
    builder._buffer += body
    builder._num_records, builder._last_offset = count, count - 1
    builder._first_timestamp = builder._max_timestamp = time.time_ns() // 10**6
    return records


def _producer(settings: ClientSettings, transactions: Transactions | None) -> Any:
    properties = settings.properties
    delivery_ms = transactions.timeout_ms if transactions else FOREVER_MS
    return opened(
        kafka.KafkaProducer,
        settings,
        enable_idempotence=True,
        transactional_id=transactions and transactions.id,
        transaction_timeout_ms=delivery_ms,
        delivery_timeout_ms=max(
            int(properties.get("delivery.timeout.ms", delivery_ms)), settings.patience * 1000
        ),
        max_block_ms=settings.patience * 1000,
        batch_size=int(properties["batch.size"]),
        compression_type=properties["compression.type"].replace("none", "") or None,
        # After each commit, the broker asks the next transaction to wait a moment.
        retry_backoff_ms=10,
        metrics_enabled=False,
    )
