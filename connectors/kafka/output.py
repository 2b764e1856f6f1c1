"""The topics that a consumer or a publisher writes to."""

import itertools
import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from stream_clf.errors import StreamClfError
from stream_clf.features.texts import Texts

from ..records import Predictions, Records, Rows
from .client import Client, Interrupted, Topic, Writer
from .records import Partition, by_partition
from .source import find_topics

log = logging.getLogger(__name__)

_LONGEST_REJECT = 2**17  # With any escapes, it stays under the 1 MB that brokers take.
_SECONDS_PER_WAIT = 0.5
_SECONDS_UNTIL_BLOCKED = 5


def provide_topics(
    client: Client, names: Collection[str], partitions: int | None = None
) -> dict[str, Topic]:
    """Create those that are missing."""
    if not names:
        return {}
    for name in sorted(set(names) - client.topics(names).keys()):
        client.create_topic(name, partitions)
        log.info(f"created topic {name}")
    return find_topics(client, names)


class Output:
    """Sends records, and waits rather than let them pile up.

    `blocked` is called again and again while the brokers take nothing, and may raise.
    """

    def __init__(
        self,
        writer: Writer,
        topics: Mapping[str, Topic],
        blocked: Callable[[], None],
        *,
        can_redo: bool = False,
    ) -> None:
        self.writer, self.topics = writer, topics
        self._blocked, self._can_redo = blocked, can_redo
        self._turns = {name: itertools.cycle(range(t.partitions)) for name, t in topics.items()}

    def send(self, topic: str, keys: Texts | None, values: Texts) -> None:
        def send_when_there_is_room(timeout: float) -> bool:
            if not self.writer.has_room(timeout):
                return False
            count, turn = self.topics[topic].partitions, next(self._turns[topic])
            for number, own_keys, own_values in by_partition(keys, values, count, turn):
                self.writer.send(Partition(topic, number), own_keys, own_values)
            return True

        if len(values):
            self._keep_trying(send_when_there_is_room)

    def flush(self) -> None:
        self._keep_trying(self.writer.flush)

    def _keep_trying(self, attempt: Callable[[float], bool]) -> None:
        start = time.monotonic()
        try:
            while not attempt(_SECONDS_PER_WAIT):
                if time.monotonic() - start > _SECONDS_UNTIL_BLOCKED:
                    self._blocked()
        except Interrupted as error:
            if self._can_redo:
                raise
            raise StreamClfError(f"some records may not have reached Kafka: {error}") from error


class TopicSink:
    """A prediction's key is its event's id, or else the key of its event's record."""

    def __init__(self, send: Callable[[Texts | None, Texts], None]) -> None:
        self._send = send
        self.record_keys: Texts | None = None

    def write(self, records: Records) -> None:
        keys = None
        if isinstance(records, Predictions):
            keys = self.record_keys if records.ids is None else records.ids
            if keys and len(keys) < len(records):
                keys = keys.take(np.arange(len(keys)).repeat(len(records) // len(keys)))
        elif isinstance(records, Rows):
            records = Rows(records.columns, list(map(_shortened, records.rows)))
        lines = np.frombuffer(records.json_lines(), np.uint8)
        ends = np.flatnonzero(lines == ord("\n"))
        values = Texts.gather(lines, np.append(0, ends[:-1] + 1), ends)
        self._send(keys if keys and len(keys.data) else None, values)


def _shortened(row: Mapping[str, Any]) -> Mapping[str, Any]:
    if len(row.get("record", "")) <= _LONGEST_REJECT:
        return row
    return {**row, "record": row["record"][:_LONGEST_REJECT], "shortened": True}
