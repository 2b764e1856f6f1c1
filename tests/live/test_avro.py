"""Avro written by Confluent's own serialiser, with a stand-in for the registry's HTTP interface."""

import base64
import contextlib
import datetime
import decimal
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from broker import free_port
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from replay_helpers import make_events
from topics import consuming, new_name, read_lines, same_model, wait_until

from stream_clf.connectors import consume, replay
from stream_clf.errors import InputError

LOGIN = "reader:open-sesame"


def record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


TIME = {"type": "long", "logicalType": "timestamp-millis"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 3}
FIRST = record("Event", id="string", time=TIME, a="double", b="double", label="string")
PLACE = record("Place", city=["null", "string"])
SECOND = record("Event", label="string", id="string", time=TIME, a=MONEY, place="Place")


class Registry(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if (schema := json.loads(body)) not in server.schemas:
            server.schemas.append(schema)
        self.answer(server.schemas.index(schema) + 1)

    def do_GET(self):
        last = self.path.partition("?")[0].rpartition("/")[2]
        self.answer(int(last) if last.isdigit() else 0)

    def answer(self, number):
        status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        elif self.server.failures:
            status, body = self.server.failures.pop(), {"error_code": 50001, "message": "Busy"}
        elif 0 < number <= len(self.server.schemas):
            status, body = 200, self.server.schemas[number - 1]
            body = body | {"id": number, "version": number, "subject": "any"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.schemas, server.failures = [], []
        server.url = f"http://{LOGIN}@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def stream(registry):
    """Events as mappings and as Avro. Halfway the schema drops, adds and reorders fields."""
    with contextlib.closing(SchemaRegistryClient({"url": registry.url})) as client:
        place = client.register_schema("place", Schema(PLACE))
        second = Schema(SECOND, references=[SchemaReference("Place", "place", place)])
        serialisers = [AvroSerializer(client, schema) for schema in (FIRST, second)]
        plain, encoded = make_events(400), []
        for number, event in enumerate(plain):
            city = event.pop("city")
            if is_second := number >= 200:
                event["place"] = {"city": None if city == "Oslo" else city}
                del event["b"]
            typed = event | {"time": datetime.datetime.fromtimestamp(event["time"], datetime.UTC)}
            typed["a"] = decimal.Decimal(str(event["a"])) if is_second else event["a"]
            context = SerializationContext("events", MessageField.VALUE)
            encoded.append(serialisers[is_second](typed, context))
    return plain, encoded


def test_evolving_schemas_give_the_model_that_json_gives(
    broker, topics, registry, stream, tmp_path
):
    (plain, encoded), topic = stream, topics.create()
    unknown, cut, padded = b"\0\0\0\0\x63" + encoded[0][5:], encoded[0][:-3], encoded[0] + b"\0"
    topics.write(topic, [*encoded[:-1], unknown, cut, padded, plain[-1]])
    options = {"id": "id", "time": "time", "window": "1m"}
    outputs = {"rejects": tmp_path / "rejects.jsonl", "report": tmp_path / "report.html"}
    live = consume(
        topic,
        brokers=broker.address,
        schema_registry=registry.url,
        until_end=True,
        checkpoint=tmp_path / "state",
        **options,
        **outputs,
    )
    replayed = replay(plain, **options)
    assert (live.models, live.windows) == (replayed.models, replayed.windows)
    assert same_model(live.model, replayed.model)
    rejects = read_lines(outputs["rejects"])
    causes = ["names the unknown Avro schema 99", *["does not fit Avro schema 2"] * 2]
    assert [row["cause"] for row in rejects] == causes
    assert rejects[1]["record"] == cut.decode(errors="backslashreplace")
    assert not any(b"sesame" in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


def test_a_local_schema_is_never_used_for_another_id(broker, topics, stream, tmp_path):
    (plain, encoded), topic = stream, topics.create()
    first, second = tmp_path / "first.avsc", tmp_path / "second.avsc"
    first.write_text(FIRST)
    second.write_text(SECOND.replace('"Place"', PLACE))
    options = {"brokers": broker.address, "until_end": True, "checkpoint": tmp_path / "state"}
    options |= {"id": "id", "time": "time"}
    topics.write(topic, encoded[:200])
    assert consume(topic, avro_schema=first, **options).labelled == 200
    topics.write(topic, encoded[200:])
    with pytest.raises(InputError, match="give it with --avro-schema 3=FILE"):
        consume(topic, avro_schema=first, **options)
    live = consume(topic, avro_schema=[first, f"3={second}"], **options)
    assert same_model(live.model, replay(plain, id="id", time="time").model)


def test_a_wrong_registry_fails_and_a_busy_one_is_waited_for(broker, topics, registry, stream):
    (_, encoded), topic, output = stream, topics.create(), new_name()
    topics.write(topic, encoded[:200])
    options = {"brokers": broker.address, "predictions_topic": output}
    wrong = {
        registry.url.replace("sesame", "barley"): "refused the login",
        f"http://{LOGIN}@127.0.0.1:{free_port()}": "cannot get a schema.*refused",
    }
    for url, cause in wrong.items():
        with pytest.raises(InputError, match=cause) as raised:
            consume(topic, schema_registry=url, **options)
        assert "open-" not in str(raised.value)
    with consuming(topic, schema_registry=registry.url, **options) as finish:
        wait_until(lambda: len(topics.read(output)) == 200)
        registry.failures += [500, 503]
        topics.write(topic, encoded[200:])
        wait_until(lambda: len(topics.read(output)) == 400)
        assert (finish().rejected, registry.failures) == (0, [])
