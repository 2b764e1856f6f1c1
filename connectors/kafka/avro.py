"""Avro in Confluent's wire format: a zero byte, the schema's id in four bytes, then the record.

Each record is read with the schema that wrote it and handed on as JSON. Events are mappings, so
a field that a later schema adds or drops needs no further rule.
"""

import decimal
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fastavro
import orjson

from stream_clf.errors import InputError, UsageError
from stream_clf.features.texts import Texts

from .client import CONNECT_SECONDS, Interrupted

_PREFIX_SIZE = 5
_JSON_SCHEMA = object()
_NO_SUCH_SCHEMA = 40403


class Registry:
    def __init__(self, url: str, properties: Mapping[str, str]) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        prefix = "schema.registry."
        config = {n.removeprefix(prefix): v for n, v in properties.items() if n.startswith(prefix)}
        self._name = "the Schema Registry at " + re.sub(r"//[^/]*@", "//", url)
        self._has_answered = False
        try:
            self._client = SchemaRegistryClient(
                config | {"url": url, "timeout": CONNECT_SECONDS, "max.retries": 0}
            )
        except ValueError:
            raise UsageError(
                "give --schema-registry as http[s]://HOST:PORT, and any login as USER:PASSWORD"
            ) from None

    def schema(self, number: int) -> Any:
        """None if there is no such schema."""
        from confluent_kafka.schema_registry import SchemaRegistryError

        try:
            found = self._client.get_schema(number)
            schema = self._parsed(found, {}) if found.schema_type in (None, "AVRO") else None
        except SchemaRegistryError as error:
            if error.error_code == _NO_SUCH_SCHEMA:
                return None
            if error.http_status_code in (401, 403):
                cure = "check schema.registry.basic.auth.user.info"
                raise InputError(f"{self._name} refused the login; {cure}") from error
            raise self._failure(f"HTTP status {error.http_status_code}") from error
        except Exception as error:  # Its HTTP library's errors share no narrower class with it.
            raise self._failure(str(error)) from error
        self._has_answered = True
        if schema is None and found.schema_type != "JSON":
            raise InputError(f"schema {number} is {found.schema_type}; only Avro and JSON are read")
        return _JSON_SCHEMA if schema is None else schema

    def _parsed(self, schema: Any, named: dict[str, Any]) -> Any:
        for reference in schema.references or ():
            if reference.name not in named:
                version = self._client.get_version(reference.subject, reference.version, True)
                self._parsed(version.schema, named)
        return fastavro.parse_schema(json.loads(schema.schema_str), named)

    def _failure(self, cause: str) -> Exception:
        message = f"cannot get a schema from {self._name}: {cause}"
        return Interrupted(message) if self._has_answered else InputError(message)


class AvroReader:
    """Schemas come from files given as `ID=FILE`, then a registry, then one file without an id."""

    def __init__(self, files: Sequence[str], registry: Registry | None) -> None:
        self._registry, self._schemas = registry, dict[int, Any]()
        self._unnumbered: Any = None
        self.bound_id: int | None = None
        """The id that the file without one stands for: the first that needed it."""
        for given in files:
            if numbered := re.fullmatch(r"(\d+)=(.+)", given):
                self._schemas[int(numbered[1])] = _from_file(Path(numbered[2]))
            elif self._unnumbered is None:
                self._unnumbered = _from_file(Path(given))
            else:
                raise UsageError("give each of several schemas its id, as --avro-schema ID=FILE")

    def to_json(self, values: Texts) -> tuple[Texts, dict[int, str]]:
        """The records, and by position why some are left empty. JSON stays as it is."""
        data, texts, causes = values.data.tobytes(), [], {}
        stream, schemas = io.BytesIO(data), dict[bytes, Any]()
        spans = zip(values.offsets[:-1].tolist(), values.offsets[1:].tolist(), strict=True)
        for record, (start, end) in enumerate(spans):
            prefix = data[start : start + _PREFIX_SIZE]
            if end - start < _PREFIX_SIZE or prefix[0]:
                texts.append(data[start:end])
                continue
            if prefix not in schemas:
                schemas[prefix] = self._schema(int.from_bytes(prefix))
            stream.seek(start + _PREFIX_SIZE)
            texts.append(_json_of(stream, end, schemas[prefix]))
            if not texts[-1]:
                known = "does not fit" if schemas[prefix] else "names the unknown"
                causes[record] = f"{known} Avro schema {int.from_bytes(prefix)}"
        return Texts.of(texts), causes

    def _schema(self, number: int) -> Any:
        if (
            number not in self._schemas
            and self._registry
            and (found := self._registry.schema(number))
        ):
            self._schemas[number] = found
        if number in self._schemas or (self._registry and self._unnumbered is None):
            return self._schemas.get(number)
        if self._unnumbered is None or self.bound_id not in (None, number):
            # Another schema might read the same bytes as other values, without any error.
            raise InputError(
                f"a record was written with Avro schema {number}; "
                f"give it with --avro-schema {number}=FILE, or name a --schema-registry"
            )
        self.bound_id = number
        return self._unnumbered


def _json_of(stream: io.BytesIO, end: int, schema: Any) -> bytes:
    """Empty unless the record fills its bytes exactly."""
    if schema is None or schema is _JSON_SCHEMA:
        return stream.read(end - stream.tell()) if schema else b""
    try:
        text = orjson.dumps(fastavro.schemaless_reader(stream, schema, None), default=_plain)
    except Exception:  # Wrong bytes raise whatever the reading of a value happens to.
        return b""
    return text if stream.tell() == end else b""


def _plain(value: object) -> object:
    if isinstance(value, decimal.Decimal):
        return orjson.Fragment(str(value))
    return value.hex() if isinstance(value, bytes) else str(value)


def _from_file(path: Path) -> Any:
    try:
        return fastavro.parse_schema(json.loads(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read --avro-schema {path}: {error.strerror}") from error
    except Exception as error:
        raise UsageError(f"--avro-schema {path} is not an Avro schema: {error}") from error
