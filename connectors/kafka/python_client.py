"""kafka-python behind the client interface.

Records cross it as whole batches (see wire.py), through two private hooks. Its version is
pinned for that, and the tests compare both directions with its public interface.
"""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import kafka
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol.consumer import OffsetSpec
from kafka.record.memory_records import MemoryRecordsBuilder

from stream_clf.errors import StreamClfError, UsageError
from stream_clf.features.texts import Texts

from . import wire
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

_LOGIN = {
    "security.protocol": "security_protocol",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "sasl.kerberos.service.name": "sasl_kerberos_service_name",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
}
_LASTING = (
    errors.AuthorizationError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidPartitionsError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidTopicError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
    errors.RecordListTooLargeError,
)
_QUEUED_BATCHES_PER_PARTITION = 4


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except _LASTING as error:
        raise StreamClfError(f"Kafka refused: {error}") from error
    except errors.KafkaError as error:
        raise Interrupted(str(error)) from error


class PythonClient:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._admin = _open(kafka.KafkaAdminClient, settings)

    @_translated()
    def topics(self, names: Collection[str] | None = None) -> dict[str, Topic]:
        found = {}
        for topic in self._admin.describe_topics(names and list(names)):
            if not topic["error_code"]:
                identity = uuid.UUID(str(topic.get("topic_id") or uuid.UUID(int=0))).hex
                found[topic["name"]] = Topic(identity, len(topic["partitions"]))
            elif topic["error_code"] != errors.UnknownTopicOrPartitionError.errno:
                raise errors.for_code(topic["error_code"])(topic["name"])
        return found

    @_translated()
    def create_topic(self, name: str, partitions: int | None) -> None:
        with contextlib.suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({name: {"num_partitions": partitions or -1}})

    @_translated()
    def offsets(self, partitions: Collection[Partition], end: bool) -> dict[Partition, int]:
        spec = OffsetSpec.LATEST if end else OffsetSpec.EARLIEST
        wanted = {kafka.TopicPartition(*partition): spec for partition in partitions}
        found = self._admin.list_partition_offsets(wanted, "read_committed")
        return {Partition(*partition): at.offset for partition, at in found.items()}

    @_translated()
    def committed(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, Committed]:
        timeout_ms = self._settings.patience * 1000
        with _consumer(self._settings, group_id=group) as consumer:
            found = {
                p: consumer.committed(kafka.TopicPartition(*p), True, timeout_ms)
                for p in partitions
            }
        return {p: Committed(at.offset, at.metadata or "") for p, at in found.items() if at}

    @_translated()
    def reader(self, positions: Mapping[Partition, int]) -> "PythonReader":
        return PythonReader(self._settings, positions)

    @_translated()
    def writer(self, transactions: Transactions | None) -> "PythonWriter":
        return PythonWriter(self._settings, transactions)

    def close(self) -> None:
        self._admin.close()


class _WholeFetch(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Makes `poll` return one `Fetched` in place of a fetch's many records."""

    def _maybe_skip_record(self, _: Fetched) -> bool:
        return False

    def _unpack_records(self, partition: Any, records: Any, *_: Any) -> Iterator[Fetched]:
        if records.has_next():
            aborted = [(txn.first_offset, txn.producer_id) for txn in self.aborted_transactions]
            fetched, self.leader_epoch = wire.unpack(
                Partition(*partition), records._buffer, self.fetch_offset, aborted
            )
            self.next_fetch_offset = fetched.next_offset
            yield fetched
        self.drain()


class PythonReader:
    def __init__(self, settings: Settings, positions: Mapping[Partition, int]) -> None:
        self._consumer = _consumer(settings)
        self._consumer._fetcher.PartitionRecords = _WholeFetch
        self._consumer.assign([kafka.TopicPartition(*partition) for partition in positions])
        for partition, offset in positions.items():
            self._consumer.seek(kafka.TopicPartition(*partition), offset)

    @_translated()
    def poll(self, timeout: float) -> list[Fetched]:
        return [part for parts in self._consumer.poll(timeout * 1000).values() for part in parts]

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(kafka.TopicPartition(*partition))

    def resume(self, partition: Partition) -> None:
        self._consumer.resume(kafka.TopicPartition(*partition))

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=0)


class PythonWriter:
    """kafka-python would commit a transaction that lost records, so every delivery is checked."""

    def __init__(self, settings: Settings, transactions: Transactions | None) -> None:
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

    @_translated()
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

    @_translated()
    def _wait_until_at_most(self, batches: int, timeout: float) -> bool:
        def is_done() -> bool:
            if self._failure:
                raise self._failure
            return max(self._unacknowledged.values(), default=0) <= batches

        with self._changed:
            return self._changed.wait_for(is_done, timeout)

    def last_written(self) -> tuple[Partition, int] | None:
        return self._written

    @_translated()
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


def _consumer(settings: Settings, group_id: str | None = None) -> Any:
    return _open(
        kafka.KafkaConsumer,
        settings,
        group_id=group_id,
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        fetch_max_wait_ms=100,
        fetch_max_bytes=2**24,
        max_partition_fetch_bytes=2**21,
        metrics_enabled=False,
    )


def _producer(settings: Settings, transactions: Transactions | None) -> Any:
    properties = settings.properties
    delivery_ms = transactions.timeout_ms if transactions else FOREVER_MS
    return _open(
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
        allow_auto_create_topics=False,
        metrics_enabled=False,
    )


def _open(kind: Callable[..., Any], settings: Settings, **config: Any) -> Any:
    """kafka-python only logs why it cannot connect, and leaves its network thread running."""
    networks: list[Any] = []

    def network(**options: Any) -> Any:
        networks.append(KafkaNetClient(**options))
        return networks[-1]

    with _connection_errors() as causes:
        try:
            return kind(kafka_client=network, **_common_config(settings), **config)
        except errors.KafkaError as error:
            for started in networks:
                started.close()
            raise unreachable(settings, causes) from error


@contextlib.contextmanager
def _connection_errors() -> Iterator[list[str]]:
    causes: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            found = (item for item in record.args or () if isinstance(item, Exception))
            causes.extend(str(error).removeprefix("KafkaConnectionError: ") for error in found)

    logger, collector = logging.getLogger("kafka.net.manager"), Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield causes
    finally:
        logger.removeHandler(collector)


def _common_config(settings: Settings) -> dict[str, Any]:
    login = settings.login_properties()
    checks_name = login.pop("ssl.endpoint.identification.algorithm", "https") == "https"
    if unknown := sorted(login.keys() - _LOGIN.keys()):
        raise UsageError(f"kafka-python has no {unknown[0]}; remove it or use --client confluent")
    if login.get("sasl.mechanism") == "OAUTHBEARER":
        raise UsageError("an OAUTHBEARER login needs --client confluent")
    return {_LOGIN[name]: value for name, value in login.items()} | {
        "ssl_check_hostname": checks_name,
        "bootstrap_servers": settings.brokers.split(","),
        "client_id": settings.properties["client.id"],
        "request_timeout_ms": int(settings.properties["request.timeout.ms"]),
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
    }
