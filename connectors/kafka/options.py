"""The options of consume and publish. Nothing heavy is imported, for `--help`."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stream_clf.errors import UsageError

from ..cluster.options import ClusterOptions
from ..declared import Options, flag, option
from ..options import LATE_LABELS, RunOptions, path, seconds

KAFKA, TOPICS, READING, OPERATION = "Kafka", "topics", "reading", "operation"
CLIENTS = ("kafka-python", "confluent")


def topic_name(value: Any) -> str:
    if not re.fullmatch(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}", str(value)):
        raise UsageError(f"{value!r} is no topic name, which has only a-z, A-Z, 0-9, '.', '_', '-'")
    return str(value)


def _one_of(*choices: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        if value not in choices:
            raise UsageError(f"choose {' or '.join(choices)}, not {value!r}")
        return str(value)

    return convert


def _brokers(value: Any) -> str:
    return ",".join(value) if isinstance(value, list | tuple) else str(value)


class Share(NamedTuple):
    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


def _share(value: Any) -> Share:
    index, count = map(int, value.split("/") if isinstance(value, str) else value)
    if not 0 <= index < count:
        raise UsageError(
            f"shares count from 0, so {count} shares are 0/{count} to {count - 1}/{count}"
        )
    return Share(index, count)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def _listening_address(value: Any) -> Address:
    host, _, port = str(value).rpartition(":")
    if not 0 <= int(port) < 2**16:
        raise ValueError
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def _above_zero(kind: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if not 0 < kind(value) < 2**31:
            raise UsageError(f"give a number above 0, not {value!r}")
        return kind(value)

    return convert


def _changeable(
    group: str, metavar: str | None, help: str, default: Any = None, convert: Any = None
) -> Any:
    return option(group, metavar, help, default, convert=convert, may_change=True)


def _topic(help: str) -> Any:
    return option(TOPICS, "TOPIC", help, convert=topic_name)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConnectionOptions(Options):
    brokers: str | None = _changeable(
        KAFKA, "HOST:PORT", "one or several, with commas", None, _brokers
    )
    client: str = _changeable(
        KAFKA,
        "|".join(CLIENTS),
        "the library to use (default: kafka-python)",
        CLIENTS[0],
        _one_of(*CLIENTS),
    )
    client_config: Path | None = _changeable(
        KAFKA, "FILE", "a client properties file, for TLS and SASL", None, path
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConsumeOptions(ClusterOptions, RunOptions, ConnectionOptions):
    labels_topic: str | None = _topic("labels, joined to events by --id or the record key")
    labels_time: str | None = option(
        LATE_LABELS, "FIELD", "the labels' time field, if it is not named as --time is"
    )
    predictions_topic: str | None = _topic("write each prediction")
    metrics_topic: str | None = _topic("write each window's metrics")
    rejects_topic: str | None = _topic("write each rejected record, with its place and cause")

    until_end: bool = _changeable(READING, None, "stop at the topics' present end", False)
    start: str | None = _changeable(
        READING,
        "earliest|latest",
        "where a first run starts (default: where --load stopped, or else earliest)",
        None,
        _one_of("earliest", "latest"),
    )
    skip_lost: bool = _changeable(
        READING, None, "go on although unread records, or a topic, were deleted", False
    )
    schema_registry: str | None = _changeable(
        READING, "URL", "read Avro with its schemas", None, str
    )
    avro_schema: tuple[str, ...] = _changeable(
        READING, "[ID=]FILE", "read Avro with this schema; repeatable", (), str
    )

    group: str | None = _changeable(
        OPERATION, "NAME", "the consumer group that a checkpoint commits offsets to", None, str
    )
    share: Share = _changeable(
        OPERATION,
        "I/N",
        "be consumer I, from 0, of N that split the partitions",
        Share(0, 1),
        _share,
    )
    merge_every: float | None = _changeable(
        OPERATION, "10s", "time between merges with the other shares (default: 10s)", None, seconds
    )
    monitor: tuple[str, int] | None = _changeable(
        OPERATION,
        "[HOST:]PORT",
        "serve /metrics for Prometheus, and /health",
        None,
        _listening_address,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, is_given in {"group": self.group, "share": self.share.of > 1}.items():
            if is_given and not self.checkpoint:
                raise UsageError(f"{flag(name)} needs --checkpoint DIR")
        if self.merge_every is not None and self.share.of == 1 and not self.has_cluster():
            raise UsageError("--merge-every is for several consumers; give each its --share I/N")
        if (self.checkpoint_every or 0) > 300:
            raise UsageError("--checkpoint-every is at most 5m, as Kafka ends longer transactions")
        if self.labels_time is not None and (self.labels_topic is None or self.time is None):
            raise UsageError("--labels-time needs --labels-topic TOPIC and --time FIELD")

    @property
    def has_own_ids(self) -> bool:  # type: ignore[override]
        return self.labels_topic is not None

    def has_late_labels(self) -> bool:
        return self.labels_topic is not None

    def takes_waiting_events(self) -> bool:
        # A label reaches one share. The others would learn the event as one that got none.
        return self.share.of == 1

    def command(self, topics: Sequence[str]) -> list[str]:
        # A registry's URL may hold a password.
        shown = dataclasses.replace(self, schema_registry=None, brokers=None).arguments()
        return ["stream-clf", "consume", *topics, *shown]

    def output_topics(self) -> dict[str, str]:
        """By the kind of record."""
        kinds = ("predictions", "metrics", "rejects")
        return {kind: topic for kind in kinds if (topic := getattr(self, f"{kind}_topic"))}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PublishOptions(ConnectionOptions):
    topic: str | None = _topic("the topic to write to, which is created if it is missing")
    partitions: int | None = option(
        TOPICS, "N", "for a new topic (default: the broker's own)", convert=_above_zero(int)
    )
    key: str | None = option(TOPICS, "FIELD", "the field that gives each record's key", convert=str)
    rate: float | None = option(
        TOPICS, "N", "records a second (default: as fast as it can)", convert=_above_zero(float)
    )
    format: str | None = option(READING, "NAME", "the files' format (default: by their names)")

    def __post_init__(self) -> None:
        if self.topic is None:
            raise UsageError("name the topic to write to with --topic")
