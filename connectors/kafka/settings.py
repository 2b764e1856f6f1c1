"""Where the brokers are and how to log in, from options, a properties file and the environment."""

import dataclasses
import logging
import os
import re
from pathlib import Path

import javaproperties

from stream_clf.errors import UsageError, suggestion

log = logging.getLogger(__name__)

SECURITY = (
    "security.protocol",
    "sasl.mechanism",
    "sasl.username",
    "sasl.password",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.endpoint.identification.algorithm",
)
REGISTRY = (
    "schema.registry.url",
    "schema.registry.basic.auth.user.info",
    "schema.registry.ssl.ca.location",
)
_NUMBERS = ("request.timeout.ms", "delivery.timeout.ms", "transaction.timeout.ms", "batch.size")
_KNOWN = ("bootstrap.servers", "client.id", "compression.type", *SECURITY, *REGISTRY, *_NUMBERS)
_DEFAULTS = {
    "client.id": "stream-clf",
    "compression.type": "none",
    "security.protocol": "PLAINTEXT",
    "request.timeout.ms": "20000",
    "batch.size": str(2**19),
}
_SPELLINGS = {
    "sasl.mechanisms": "sasl.mechanism",
    "ssl.truststore.location": "ssl.ca.location",
    "ssl.keystore.location": "ssl.certificate.location",
    "basic.auth.user.info": "schema.registry.basic.auth.user.info",
}
_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "compression.type": ("none", "gzip", "snappy", "lz4", "zstd"),
    "ssl.endpoint.identification.algorithm": ("https", "none"),
}
_JAAS_OPTION = re.compile(r"""\b(username|password)\s*=\s*(["'])((?:\\.|(?!\2).)*)\2""")
_ADDRESS = re.compile(r"(?:\w+://)?(\[[\w:.]+\]|[\w.-]+)(?::(\d{1,5}))?")


@dataclasses.dataclass(frozen=True)
class ClientSettings:
    """Properties go by librdkafka's names. They hold secrets, so they stay out of the repr."""

    brokers: str
    client: str
    properties: dict[str, str] = dataclasses.field(repr=False)

    @property
    def patience(self) -> float:
        """The seconds that one request may take."""
        return int(self.properties["request.timeout.ms"]) / 1000

    def login_properties(self) -> dict[str, str]:
        prefixes = ("security.", "sasl.", "ssl.")
        return {name: value for name, value in self.properties.items() if name.startswith(prefixes)}


def read_settings(brokers: str | None, client: str, path: Path | None) -> ClientSettings:
    """`brokers` overrides the environment, which overrides the file."""
    variables = {name: "KAFKA_" + name.upper().replace(".", "_") for name in _KNOWN}
    from_environment = {n: os.environ[v] for n, v in variables.items() if os.environ.get(v)}
    properties = _DEFAULTS | (_from_file(path) if path else {}) | from_environment
    _check_values(properties)
    _check_login(properties)
    if not (brokers := brokers or properties.get("bootstrap.servers")):
        raise UsageError("name the Kafka brokers with --brokers HOST:PORT")
    return ClientSettings(",".join(map(_address, brokers.split(","))), client, properties)


def _from_file(path: Path) -> dict[str, str]:
    try:
        given = javaproperties.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        # The error's own text may quote the file, and so a secret.
        cause = error.strerror if isinstance(error, OSError) else "it is not a properties file"
        raise UsageError(f"cannot read {path}: {cause}") from None
    properties = {_SPELLINGS.get(name, name): value.strip() for name, value in given.items()}
    for name, _, value in _JAAS_OPTION.findall(properties.pop("sasl.jaas.config", "")):
        properties[f"sasl.{name}"] = re.sub(r"\\(.)", r"\1", value)
    for name in ("ssl.truststore.type", "ssl.keystore.type"):
        properties.pop(name, None)
    unused = [n for n in properties if n not in _KNOWN and not n.startswith(("sasl.", "ssl."))]
    for name in filter(re.compile(r"[a-z]+(\.[a-z]+)+").fullmatch, unused):
        log.warning(f"{path}: {name} is not used{suggestion(name, _KNOWN)}")
    return {name: value for name, value in properties.items() if name not in unused}


def _check_values(properties: dict[str, str]) -> None:
    for name, choices in _CHOICES.items():
        if name in properties:
            given = properties[name].lower() or "none"
            matches = [choice for choice in choices if choice.lower() == given]
            if not matches:
                raise UsageError(f"{name} is {given!r}; use one of {', '.join(choices)}")
            properties[name] = matches[0]
    for name in properties.keys() & _NUMBERS:
        if not re.fullmatch(r"[1-9][0-9]{0,8}", properties[name]):
            raise UsageError(f"{name} is {properties[name]!r}; give a whole number above 0")
    for name in properties.keys() & {n for n in _KNOWN if n.endswith(".location")}:
        path = Path(properties[name])
        if not path.is_file():
            raise UsageError(f"{name} names {path}, which is not a file")
        if b"-----BEGIN" not in path.read_bytes():
            raise UsageError(
                f"{path} is not a PEM file; convert a Java store with `keytool -exportcert -rfc` "
                "or `openssl pkcs12`"
            )


def _check_login(properties: dict[str, str]) -> None:
    protocol = properties["security.protocol"]
    if "ssl.certificate.location" in properties:
        properties.setdefault("ssl.key.location", properties["ssl.certificate.location"])
    if "SASL" not in protocol and "sasl.username" in properties:
        raise UsageError(f"sasl.username is set, but security.protocol is {protocol}; use SASL_SSL")
    if "SSL" not in protocol and properties.keys() & {"ssl.ca.location", "ssl.key.location"}:
        raise UsageError(f"certificates are set, but security.protocol is {protocol}; use SSL")
    if "SASL" in protocol:
        mechanism = properties["sasl.mechanism"] = properties.get("sasl.mechanism", "PLAIN").upper()
        for name in ("sasl.username", "sasl.password"):
            if mechanism.startswith(("PLAIN", "SCRAM")) and not properties.get(name):
                raise UsageError(f"a {mechanism} login needs {name}")


def _address(text: str) -> str:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or not 0 < int(match[2] or 9092) < 2**16:
        raise UsageError("give --brokers as HOST:PORT, or as several with commas between them")
    return f"{match[1]}:{match[2] or 9092}"
