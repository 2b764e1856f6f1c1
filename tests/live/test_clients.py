"""Both clients against the broker, and against the libraries' public ways to read and write."""

import contextlib
import random
import subprocess
import time
import uuid

import crc32c
import kafka as kafka_python
import pytest
from broker import PASSWORD, STORE_PASSWORD, USER, free_port
from kafka.partitioner.default import murmur2
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from topics import wait_until

from stream_clf.connectors.kafka.client import Committed, Interrupted, Transactions, connect, wire
from stream_clf.connectors.kafka.records import Partition, by_partition
from stream_clf.connectors.kafka.settings import read_settings
from stream_clf.errors import StreamClfError
from stream_clf.features.texts import Texts

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


@pytest.fixture
def opened(broker, client, tmp_path):
    with contextlib.ExitStack() as stack:

        def open_client(properties="", address=broker.address):
            path = tmp_path / "client.properties"
            path.write_text(properties)
            connected = connect(read_settings(address, client, path))
            return stack.enter_context(contextlib.closing(connected))

        yield open_client


def split(texts):
    data = texts.data.tobytes()
    return [data[start:end] for start, end in zip(texts.offsets, texts.offsets[1:], strict=False)]


def read_all(client, partition, start=0):
    end, records = client.offsets([partition], end=True)[partition], []
    with contextlib.closing(client.reader({partition: start})) as reader:
        deadline = time.monotonic() + 60
        while start < end and time.monotonic() < deadline:
            for part in reader.poll(0.5):
                values = zip(split(part.values), part.tombstones, strict=True)
                values = [None if null else value for value, null in values]
                records += zip(part.offsets, part.timestamps, split(part.keys), values, strict=True)
                start = part.next_offset
    assert start == end
    return records


def read_plainly(topics, topic):
    return [(m.offset(), m.timestamp()[1], m.key() or b"", m.value()) for m in topics.read(topic)]


def random_bytes(rng, count):
    return [rng.randbytes(1) * rng.choice([0, 1, 5, 63, 64, 200, 9000]) for _ in range(count)]


def transactions():
    return Transactions(uuid.uuid4().hex, uuid.uuid4().hex, 60_000)


def test_reads_what_a_plain_consumer_reads(opened, topics):
    rng, topic = random.Random(1), topics.create()
    producers = [
        topics.producer(transactional_id=uuid.uuid4().hex, compression_type=c) for c in CODECS
    ]
    for producer in producers:
        producer.init_transactions(60)
    for _ in range(4):
        for producer in producers:
            producer.begin_transaction()
        for producer in rng.choices(producers, k=12):
            for key, value in zip(random_bytes(rng, 30), random_bytes(rng, 30), strict=True):
                value, stamp = None if rng.random() < 0.1 else value, rng.randrange(1, 10**12)
                producer.produce(topic, value, key or None, timestamp=stamp, headers={"h": b"x"})
            producer.flush()
        for producer in producers:
            rng.choice([producer.commit_transaction, producer.abort_transaction])(60)
    topics.write(topic, [b"last"])
    wait_until(lambda: topics.read(topic)[-1].value() == b"last")
    expected = read_plainly(topics, topic)
    assert 100 < len(expected) < len(topics.read(topic, "read_uncommitted"))
    client = opened()
    assert read_all(client, Partition(topic, 0)) == expected
    assert read_all(client, Partition(topic, 0), int(expected[47][0])) == expected[47:]


def test_reads_what_the_broker_stamped_and_compressed(opened, topics):
    client = opened()
    for codec in CODECS[1:]:
        topic = topics.create(compression_type=codec, message_timestamp_type="LogAppendTime")
        topics.write(topic, [b"%d" % i * 100 for i in range(500)])
        assert read_all(client, Partition(topic, 0)) == read_plainly(topics, topic)


def test_reads_a_fetch_that_inflates_hugely(opened, topics):
    topic = topics.create()
    topics.write(topic, [b"%d" % i * 100_000 for i in range(150)], compression_type="zstd")
    assert read_all(opened(), Partition(topic, 0)) == read_plainly(topics, topic)


@pytest.fixture(scope="module")
def compacted(topics, broker):
    """A topic in which compaction has left a gap and an empty batch."""
    topic = topics.create(
        cleanup_policy="compact", segment_ms=1, delete_retention_ms=0, min_cleanable_dirty_ratio=0
    )
    producer = topics.producer(transactional_id=uuid.uuid4().hex)
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"replaced", b"key")
    producer.commit_transaction(60)

    def has_empty_batch():
        topics.write(topic, [b"kept", b"new"], [uuid.uuid4().bytes, b"key"])
        with contextlib.suppress(OSError):
            log = min(broker.folder.glob(f"data/{topic}-0/*.log")).read_bytes()
            return any(not batch.records_count for batch in MemoryRecords(log))

    wait_until(has_empty_batch)
    return topic


def test_reads_a_compacted_topic(opened, topics, compacted):
    def kept(records):
        return [record for record in records if record[-1] == b"kept"]

    records = read_all(opened(), Partition(compacted, 0))
    assert kept(records) == kept(read_plainly(topics, compacted))
    assert records[0][-1] == b"kept"


def test_an_emptied_marker_is_passed_and_damage_is_not():
    def batch(offset, attributes, values):
        builder = DefaultRecordBatchBuilder(2, 0, True, 7, 0, 0, 1000)
        for delta, value in enumerate(values):
            builder.append(delta, 1, None, value, [])
        data = builder.build()
        data[7], data[22] = offset, data[22] | attributes
        data[17:21] = crc32c.crc32c(data[21:]).to_bytes(4)
        return bytes(data)

    log, partition = batch(0, 0x20, []) + batch(1, 0, [b"value"]), Partition("topic", 0)
    fetched, _ = wire.unpack(partition, log + log[:30], 0, [])
    assert (split(fetched.values), fetched.next_offset) == ([b"value"], 2)
    with pytest.raises(StreamClfError, match="damaged at offset 1"):
        wire.unpack(partition, log.replace(b"value", b"valve"), 0, [])


def test_a_plain_consumer_reads_what_was_written(opened, topics, broker):
    rng, topic, expected = random.Random(2), topics.create(), []
    for codec in CODECS:
        keys, values = random_bytes(rng, 300), random_bytes(rng, 300)
        client = opened(f"compression.type={codec}\nbatch.size=100000")
        with contextlib.closing(client.writer(None)) as writer:
            writer.send(Partition(topic, 0), Texts.of(keys), Texts.of(values))
            writer.send(Partition(topic, 0), None, Texts.of([b"keyless"]))
            assert writer.flush(60)
        expected += [*zip([key or None for key in keys], values, strict=True), (None, b"keyless")]
    messages = topics.read(topic)
    assert [(m.key(), m.value()) for m in messages] == expected
    assert all(abs(m.timestamp()[1] / 1000 - time.time()) < 600 for m in messages)
    with kafka_python.KafkaConsumer(
        bootstrap_servers=broker.address, consumer_timeout_ms=30_000
    ) as plain:
        plain.assign([kafka_python.TopicPartition(topic, 0)])
        plain.seek_to_beginning()
        assert [(r.key, r.value) for _, r in zip(expected, plain, strict=False)] == expected


def test_keys_go_where_java_puts_them():
    rng = random.Random(3)
    keys = [rng.randbytes(rng.randrange(20)) for _ in range(500)]
    placed = {
        key: number
        for number, part, _ in by_partition(Texts.of(keys), Texts.of(keys), 7, keyless=3)
        for key in split(part)
    }
    assert placed == {key: (murmur2(key) & 0x7FFFFFFF) % 7 if key else 3 for key in keys}


def test_a_new_writer_fences_the_old_and_settles_its_work(opened, topics):
    client, shared, output = opened(), transactions(), Partition(topics.create(), 0)
    with contextlib.closing(client.writer(shared)) as old:
        for value in (b"committed", b"open"):
            old.send(output, None, Texts.of([value]))
            assert old.flush(60)
            if value == b"committed":
                assert old.last_written() == (output, 0)
                old.commit({output: 1}, "first")
        with contextlib.closing(client.writer(shared)):
            with pytest.raises(Interrupted):
                old.send(output, None, Texts.of([b"late"]))
                assert old.flush(60)
                old.commit({output: 2}, "second")
            assert client.committed(shared.group, [output]) == {output: Committed(1, "first")}
    assert [message.value() for message in topics.read(output.topic)] == [b"committed"]


def test_a_record_that_timed_out_is_never_taken_for_delivered(opened, topics, broker):
    client = opened("request.timeout.ms=2000\ndelivery.timeout.ms=2000")
    output = Partition(topics.create(), 0)
    with contextlib.closing(client.writer(transactions())) as writer:
        writer.send(output, None, Texts.of([b"first"]))
        assert writer.flush(60)
        with broker.frozen(), pytest.raises(Interrupted):
            writer.send(output, None, Texts.of([b"second"]))
            writer.flush(60)


def test_a_record_that_the_broker_refuses_stops_the_writer(opened, topics):
    output = Partition(topics.create(max_message_bytes=1000), 0)
    with contextlib.closing(opened().writer(None)) as writer:
        writer.send(output, None, Texts.of([bytes(2000)] * 2))
        with pytest.raises(StreamClfError, match=r"refused.*(?i:too ?large)"):
            writer.flush(60)


def test_both_clients_describe_topics_alike(broker, topics):
    name = topics.create(3)
    described = []
    for kind in ("kafka-python", "confluent"):
        with contextlib.closing(connect(read_settings(broker.address, kind, None))) as client:
            described.append(client.topics([name, "absent"]))
            assert client.topics()[name] == described[-1][name]
    assert described[0] == described[1]
    assert list(described[0]) == [name]
    assert described[0][name].partitions == 3
    assert int(described[0][name].id, 16)


def test_a_login_by_certificate(opened, broker, tmp_path):
    passwords = ["-passin", f"pass:{STORE_PASSWORD}", "-passout", f"pass:{PASSWORD}"]
    store = tmp_path / "client.pem"
    subprocess.run(["openssl", "pkcs12", "-in", broker.keys, "-out", store, *passwords], check=True)
    properties = f"security.protocol=SSL\nssl.truststore.location={broker.certificate}\n"
    properties += f"ssl.keystore.type=PEM\nssl.keystore.location={store}\n"
    client = opened(f"{properties}ssl.key.password={PASSWORD}", broker.mutual_address)
    assert client.topics(["absent"]) == {}
    with pytest.raises(StreamClfError, match=r"ssl\.key\."):
        opened(properties, broker.mutual_address)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("address", "(?i)refused"), ("password", "sasl.password"), ("trust", "ssl.ca.location")],
)
def test_a_failed_connection_names_its_cause(opened, broker, client, fault, cause, monkeypatch):
    module = {"kafka-python": "python_connection", "confluent": "confluent"}[client]
    monkeypatch.setattr(f"stream_clf.connectors.kafka.client.{module}.CONNECT_SECONDS", 2)
    password = "not-the-password" if fault == "password" else PASSWORD
    properties = f"security.protocol=SASL_SSL\nsasl.username={USER}\nsasl.password={password}\n"
    if fault != "trust":
        properties += f"ssl.ca.location={broker.certificate}"
    address = f"127.0.0.1:{free_port()}" if fault == "address" else broker.secure_address
    with pytest.raises(StreamClfError, match=cause) as raised:
        opened(properties, address)
    assert address in str(raised.value)
    assert password not in str(raised.value)
