"""kafka-python behind the client interface.

Records cross it as whole batches (see wire.py), through a few private hooks. Its version is
pinned for that, and the tests compare both directions with its public interface.
"""

import contextlib
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import kafka
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import OffsetSpec

from ..records import Fetched, Partition
from ..settings import ClientSettings
from . import Committed, Topic, Transactions, fetch_bytes, wire
from .python_connection import opened, translated
from .python_writer import PythonWriter


class PythonClient:
    def __init__(self, settings: ClientSettings) -> None:
        self._settings = settings
        self._admin = opened(kafka.KafkaAdminClient, settings)

    @translated()
    def topics(self, names: Collection[str] | None = None) -> dict[str, Topic]:
        found = {}
        for topic in self._admin.describe_topics(names and list(names)):
            if not topic["error_code"]:
                identity = uuid.UUID(str(topic.get("topic_id") or uuid.UUID(int=0))).hex
                found[topic["name"]] = Topic(identity, len(topic["partitions"]))
            elif topic["error_code"] != errors.UnknownTopicOrPartitionError.errno:
                raise errors.for_code(topic["error_code"])(topic["name"])
        return found

    @translated()
    def create_topic(self, name: str, partitions: int | None) -> None:
        with contextlib.suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({name: {"num_partitions": partitions or -1}})

    @translated()
    def offsets(self, partitions: Collection[Partition], end: bool) -> dict[Partition, int]:
        spec = OffsetSpec.LATEST if end else OffsetSpec.EARLIEST
        wanted = {kafka.TopicPartition(*partition): spec for partition in partitions}
        found = self._admin.list_partition_offsets(wanted, "read_committed")
        return {Partition(*partition): at.offset for partition, at in found.items()}

    @translated()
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

    @translated()
    def reader(self, positions: Mapping[Partition, int]) -> "PythonReader":
        return PythonReader(self._settings, positions)

    @translated()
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
    def __init__(self, settings: ClientSettings, positions: Mapping[Partition, int]) -> None:
        self._consumer = _consumer(settings, len(positions))
        self._consumer._fetcher.PartitionRecords = _WholeFetch
        self._consumer.assign([kafka.TopicPartition(*partition) for partition in positions])
        for partition, offset in positions.items():
            self._consumer.seek(kafka.TopicPartition(*partition), offset)

    @translated()
    def poll(self, timeout: float) -> list[Fetched]:
        return [part for parts in self._consumer.poll(timeout * 1000).values() for part in parts]

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(kafka.TopicPartition(*partition))

    def resume(self, partition: Partition) -> None:
        self._consumer.resume(kafka.TopicPartition(*partition))

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=0)


def _consumer(settings: ClientSettings, partitions: int = 1, group_id: str | None = None) -> Any:
    return opened(
        kafka.KafkaConsumer,
        settings,
        group_id=group_id,
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        fetch_max_wait_ms=100,
        # It sleeps this long until it knows the leaders, and whenever it just misses a fetch.
        retry_backoff_ms=5,
        fetch_max_bytes=2**24,
        max_partition_fetch_bytes=fetch_bytes(partitions),
        metrics_enabled=False,
    )
