"""Configures confluent-kafka's clients, and words their errors."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException

from stream_clf.errors import StreamClfError, UsageError

from ..settings import ClientSettings
from . import Interrupted, fetch_bytes

_LASTING = re.compile(
    r"AUTHORIZATION_FAILED|TOO_LARGE|POLICY_VIOLATION|TOPIC_EXCEPTION|_BAD_MSG|_BAD_COMPRESSION"
    r"|INVALID_(RECORD|PARTITIONS|REPLICATION_FACTOR|TRANSACTION_TIMEOUT)"
)
_SILENT = logging.getLogger("librdkafka")
_SILENT.addHandler(logging.NullHandler())


@contextlib.contextmanager
def translated() -> Iterator[None]:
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


def new_consumer(settings: ClientSettings, group: str, partitions: int = 1) -> Any:
    config = {
        "group.id": group,
        "enable.auto.commit": False,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
        "enable.partition.eof": True,
        "check.crcs": True,
        "fetch.wait.max.ms": 100,
        "max.partition.fetch.bytes": fetch_bytes(partitions),
        "fetch.queue.backoff.ms": 5,
        "queued.max.messages.kbytes": 2**14,
    }
    return confluent.Consumer(common_config(settings) | config)


def common_config(settings: ClientSettings) -> dict[str, Any]:
    return settings.login_properties() | {
        "bootstrap.servers": settings.brokers,
        "client.id": settings.properties["client.id"],
        "reconnect.backoff.max.ms": 1000,
        "socket.nagle.disable": True,
        "enable.metrics.push": False,
        "log_level": 0,
        "logger": _SILENT,
    }
