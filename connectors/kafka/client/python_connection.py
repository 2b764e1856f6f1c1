"""Connects kafka-python's clients, and words their errors."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from stream_clf.errors import StreamClfError, UsageError

from ..settings import Settings
from . import CONNECT_SECONDS, Interrupted, unreachable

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


def opened(kind: Callable[..., Any], settings: Settings, **config: Any) -> Any:
    """kafka-python only logs why it cannot connect, and leaves its network thread running."""
    networks: list[Any] = []

    def network(**options: Any) -> Any:
        networks.append(KafkaNetClient(**options))
        # The option of this name never gets here, and a deleted topic would come back empty.
        networks[-1].cluster.config["allow_auto_create_topics"] = False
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
    login.setdefault("ssl.key.password", "")  # Or OpenSSL would ask for one on the terminal.
    return {_LOGIN[name]: value for name, value in login.items()} | {
        "ssl_check_hostname": checks_name,
        "bootstrap_servers": settings.brokers.split(","),
        "client_id": settings.properties["client.id"],
        "request_timeout_ms": int(settings.properties["request.timeout.ms"]),
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
    }
