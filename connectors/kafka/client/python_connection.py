"""Connects kafka-python's clients, and words their errors."""

import contextlib
import functools
import logging
import socket
import ssl
from collections.abc import Callable, Iterator
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from stream_clf.errors import StreamClfError, UsageError

from ..settings import ClientSettings
from . import CONNECT_SECONDS, Interrupted, unreachable

_BYTES_PER_READ = 2**21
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


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except _LASTING as error:
        raise StreamClfError(f"Kafka refused: {error}") from error
    except errors.KafkaError as error:
        raise Interrupted(str(error)) from error


def opened(kind: Callable[..., Any], settings: ClientSettings, **config: Any) -> Any:
    """kafka-python only logs why it cannot connect, and leaves its network thread running."""
    networks: list[Any] = []

    def network(**options: Any) -> Any:
        networks.append(_network(options))
        return networks[-1]

    with _connection_errors() as causes:
        try:
            return kind(kafka_client=network, **_common_config(settings), **config)
        except errors.KafkaError as error:
            for started in networks:
                started.close()
            raise unreachable(settings, causes) from error


def _network(options: dict[str, Any]) -> Any:
    network = KafkaNetClient(**options)
    # These options never get here. A deleted topic would come back empty, and each new client
    # would wait a tenth of a second for its first topic.
    network.cluster.config["allow_auto_create_topics"] = False
    network.cluster.config["retry_backoff_ms"] = options["retry_backoff_ms"]
    build = network._manager._build_transport

    async def build_for_bulk(*arguments: Any, **keywords: Any) -> Any:
        transport = await build(*arguments, **keywords)
        transport._sock_recv = functools.partial(_received, transport._sock)
        return transport

    network._manager._build_transport = build_for_bulk
    return network


def _received(connection: socket.socket) -> tuple[bytes, Any]:
    """kafka-python reads 4 KiB at a time, and must win the interpreter's lock back after each."""
    parts = []
    try:
        while part := connection.recv(_BYTES_PER_READ):
            parts.append(part)
        error = errors.KafkaConnectionError("socket disconnected")
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        error = None
    except OSError as failure:
        error = errors.KafkaConnectionError(failure)
    return b"".join(parts), error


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


def _common_config(settings: ClientSettings) -> dict[str, Any]:
    login = settings.login_properties()
    checks_name = login.pop("ssl.endpoint.identification.algorithm", "https") == "https"
    if unknown := sorted(login.keys() - _LOGIN.keys()):
        raise UsageError(f"kafka-python has no {unknown[0]}; remove it or use --client confluent")
    if login.get("sasl.mechanism") == "OAUTHBEARER":
        raise UsageError("an OAUTHBEARER login needs --client confluent")
    login.setdefault("ssl.key.password", "")  # Or OpenSSL would ask for one on the terminal.
    return {_LOGIN[name]: value for name, value in login.items()} | {
        "ssl_check_hostname": checks_name,
        "bootstrap_servers": settings.brokers.split(","),
        "client_id": settings.properties["client.id"],
        "request_timeout_ms": int(settings.properties["request.timeout.ms"]),
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
    }
