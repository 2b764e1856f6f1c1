"""The little that the protocol asks of a Kafka client. Both clients offer it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from stream_clf.errors import StreamClfError, UsageError
from stream_clf.features.texts import Texts

from ..records import Fetched, Partition
from ..settings import ClientSettings

CONNECT_SECONDS = 5
FOREVER_MS = 2**31 - 1


class Interrupted(StreamClfError):
    """A failure that a new connection may cure, such as an outage or a fenced transaction."""


class Unreachable(Interrupted):
    """No connection could be made."""


class Topic(NamedTuple):
    id: str
    """In hexadecimal. A topic that is deleted and created again gets a new one."""
    partitions: int


class Committed(NamedTuple):
    offset: int
    note: str


class Transactions(NamedTuple):
    id: str
    group: str
    timeout_ms: int


class Reader(Protocol):
    """Reads committed records, from given offsets. It joins no group and commits nothing."""

    def poll(self, timeout: float) -> list[Fetched]:
        """Return as soon as there is anything. A position out of range is `Interrupted`."""

    def pause(self, partition: Partition) -> None: ...

    def resume(self, partition: Partition) -> None: ...

    def close(self) -> None: ...


class Writer(Protocol):
    """Writes in order and without repeats. After any error it is fit only for closing."""

    def send(self, partition: Partition, keys: Texts | None, values: Texts) -> None: ...

    def has_room(self, timeout: float) -> bool:
        """Wait until little is unacknowledged. Raise if any record was not delivered."""

    def flush(self, timeout: float) -> bool:
        """Wait until all is acknowledged. Raise if any record was not delivered."""

    def last_written(self) -> tuple[Partition, int] | None:
        """After `flush`, where one record of the open transaction lies, if it has any."""

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        """After `flush`, commit the records and the group's offsets as one, and begin again."""

    def close(self) -> None:
        """Drop what is not yet delivered."""


class Client(Protocol):
    def topics(self, names: Collection[str] | None = None) -> dict[str, Topic]:
        """Those of `names` that exist, or all."""

    def create_topic(self, name: str, partitions: int | None) -> None:
        """Unless it exists. The broker's defaults fill in the rest."""

    def offsets(self, partitions: Collection[Partition], end: bool) -> dict[Partition, int]:
        """The first offsets, or the ends of what is committed."""

    def committed(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, Committed]:
        """A group's offsets, once no transaction can change them."""

    def reader(self, positions: Mapping[Partition, int]) -> Reader: ...

    def writer(self, transactions: Transactions | None) -> Writer:
        """With transactions, this fences earlier writers of that id and settles their work."""

    def close(self) -> None: ...


def connect(settings: ClientSettings) -> Client:
    if settings.client == "kafka-python":
        from .python import PythonClient

        return PythonClient(settings)
    try:
        from .confluent import ConfluentClient
    except ModuleNotFoundError as error:
        raise UsageError(
            "--client confluent needs an extra; in a clone, pip install '.[confluent]'"
        ) from error
    return ConfluentClient(settings)


def fetch_bytes(partitions: int) -> int:
    """How much to fetch from each. All are held until their records' turn comes."""
    return min(max(2**24 // partitions, 2**16), 2**21)


def unreachable(settings: ClientSettings, complaints: Collection[str]) -> Unreachable:
    """Word the most telling of a client's complaints about connecting."""
    protocol = settings.properties["security.protocol"]
    login = "sasl.username, sasl.password and sasl.mechanism"
    speaks = f"that this port speaks {protocol} (security.protocol)"
    cures = {
        "pem lib": "check ssl.certificate.location, ssl.key.location and ssl.key.password",
        "alert": "check that the broker trusts the certificate of ssl.certificate.location",
        "certificate": "set ssl.ca.location, and name the broker as its certificate does",
        "authentication": f"check {login}",
        "mechanism": "check sasl.mechanism",
        # A broker hangs up on a wrong password, often before the client has read why.
        "disconnected": f"check {login}, and {speaks}" if "SASL" in protocol else f"check {speaks}",
        "refused": "check --brokers, and that the broker is running",
        "": f"check --brokers, and {speaks}",
    }
    causes = complaints or ["no answer"]
    cause, cure = next((c, cures[sign]) for sign in cures for c in causes if sign in c.lower())
    return Unreachable(f"cannot connect to Kafka at {settings.brokers}: {cause}; {cure}")
