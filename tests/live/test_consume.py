"""What a consumer reads and writes when nothing fails."""

import json
import threading
import uuid

import pytest
from broker import PASSWORD, USER
from replay_helpers import cli, make_events, split_labels, untimed, write_csv
from river import naive_bayes, preprocessing
from topics import consuming, new_name, read_lines, same_model, wait_until, write_lines

from stream_clf.connectors import consume, publish, replay
from stream_clf.errors import InputError, UsageError

MODELS = ["logistic", "perceptron"]


def assert_same_figures(live, replayed):
    shared = replayed.keys() - {"timing", "notes"}
    assert {key: live[key] for key in shared} == {key: replayed[key] for key in shared}
    for name, model in replayed.trained.items():
        assert same_model(live.trained[name], model)


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_one_partition_equals_a_replay_of_the_file(kafka, topics, tmp_path, has_checkpoint):
    log, topic = write_csv(tmp_path / "events.csv", make_events(5_300)), new_name()
    options = {"id": "id", "time": "time", "delay": "1m", "window": 500, "explain": 2}
    files = {kind: tmp_path / f"{kind}.jsonl" for kind in ("predictions", "metrics")}
    replayed = replay(log, MODELS, **options, **files)
    expected = {kind: read_lines(path) for kind, path in files.items()}

    assert publish(log, topic, **kafka).published == 5_300
    options |= {f"{kind}_topic": f"{topic}-{kind}" for kind in files} | kafka | files
    checkpoint = tmp_path / "state" if has_checkpoint else None
    assert_same_figures(
        consume(topic, MODELS, until_end=True, checkpoint=checkpoint, **options), replayed
    )
    assert {kind: read_lines(path) for kind, path in files.items()} == expected
    assert topics.read_json(f"{topic}-predictions") == expected["predictions"]
    keys = [message.key().decode() for message in topics.read(f"{topic}-predictions")]
    assert keys == [record["id"] for record in expected["predictions"]]
    # With a checkpoint the last window stays open, for the next run to fill.
    closed = expected["metrics"][: -len(MODELS)] if has_checkpoint else expected["metrics"]
    assert topics.read_json(f"{topic}-metrics") == closed


def test_a_backlog_of_labels_is_joined_as_a_replay_joins_it(kafka, tmp_path):
    """Padded events take many fetches, and all the labels come in the first."""
    events, labels = split_labels(make_events(12_000))
    for number, label in enumerate(labels):
        label["time"] += (number % 999 + 1) / 1000
    labels.sort(key=lambda label: label["time"])
    log = write_lines(tmp_path / "events.jsonl", [e | {"pad": "x" * 2000} for e in events])
    label_log, topic = write_lines(tmp_path / "labels.jsonl", labels), new_name()
    publish(log, topic, key="id", partitions=2, **kafka)
    publish(label_log, f"{topic}-labels", key="id", partitions=3, **kafka)
    options = {"id": "id", "time": "time", "drop": "pad", "label_timeout": "4m", "unlabelled": "no"}
    live = consume(topic, labels_topic=f"{topic}-labels", until_end=True, **options, **kafka)
    assert 0 < live.labels.too_late < live.labels.joined
    assert_same_figures(live, replay(log, labels=label_log, **options))


@pytest.mark.parametrize("partitions", [1, 3])
def test_wild_times_and_pauses_give_the_result_of_a_replay(broker, tmp_path, partitions):
    events = make_events(3_000)
    events, labels = split_labels(
        [e | {"time": e["time"] + i // 800 * 3 * 86400} for i, e in enumerate(events)]
    )
    for number, label in enumerate(labels):
        label["time"] += (number % 999 + 1) / 1000
    labels.sort(key=lambda label: label["time"])
    for row, days in {0: 9000, 500: 30, 2000: 300}.items():
        events[row]["time"] += days * 86400
    log, topic = write_lines(tmp_path / "events.jsonl", events), new_name()
    label_log, kafka = write_lines(tmp_path / "labels.jsonl", labels), {"brokers": broker.address}
    publish(log, topic, key="id", partitions=partitions, **kafka)
    publish(label_log, f"{topic}-labels", key="id", partitions=2, **kafka)
    options = {"model": "logistic", "id": "id", "time": "time", "window": "2m"}
    options |= {"label_timeout": "6m", "unlabelled": "no"}
    live = consume(topic, labels_topic=f"{topic}-labels", until_end=True, **options, **kafka)
    assert (live.labels.joined, live.skipped.doubted_timestamps) == (len(labels), 3)
    if partitions == 1:  # Otherwise a wild event's place among other partitions' is unknown.
        assert_same_figures(live, replay(log, labels=label_log, **options))


def test_a_topic_that_runs_backwards_fails(broker, topics):
    topic = topics.create()
    topics.write(topic, make_events(500)[::-1])
    with pytest.raises(InputError, match="oldest first"):
        consume(topic, "logistic", time="time", delay="1m", until_end=True, brokers=broker.address)


def test_keys_and_timestamps_stand_in_for_ids_and_times(kafka, topics, tmp_path):
    events, labels, producer = topics.create(), topics.create(), topics.producer()
    for number in range(4):
        producer.produce(events, json.dumps({"a": number}), str(number), timestamp=10**12 + number)
    answers = {b"0": b"fraud", b'"1"': b'"ok"', b"2": b'{"label": "ok"}', b"3": b"ok"}
    for late, (key, value) in enumerate(answers.items()):
        producer.produce(labels, value, key, timestamp=10**12 + 25_000 * late + 10)
    producer.flush()
    path = tmp_path / "predictions.csv"
    result = consume(
        events, labels_topic=labels, label_timeout="1m", predictions=path, until_end=True, **kafka
    )
    assert (result.labels.joined, result.labels.too_late) == (3, 1)
    assert {row["class"]: row["weight"] for row in result.classes} == {"fraud": 1, "ok": 2}
    assert [line.split(",")[1] for line in path.read_text().split()] == ["id", *"0123"]


def test_several_topics_are_one_stream_in_order_of_time(kafka, topics, tmp_path):
    events, names = make_events(900), [topics.create(2), topics.create()]
    for start, (topic, partition) in enumerate([(names[0], 0), (names[0], 1), (names[1], 0)]):
        topics.write(topic, events[start::3], partition=partition)
    options = {"id": "id", "time": "time"}
    replayed = replay(write_lines(tmp_path / "events.jsonl", events), **options)
    assert_same_figures(consume(names, until_end=True, **options, **kafka), replayed)


def test_a_tombstone_is_counted_and_a_null_key_is_learned(kafka, topics, tmp_path):
    topic, (first, second) = topics.create(), make_events(2)
    topics.write(topic, [first, None, second], keys=[b"a", b"b", None])
    result = consume(topic, until_end=True, checkpoint=tmp_path, **kafka)
    assert (result.labelled, result.tombstones, result.rejected) == (2, 1, 0)
    wait_until(lambda: topics.group_offsets(result.group) == {(topic, 0): 3})


def test_reading_ends_at_a_marker_and_before_an_open_transaction(kafka, topics):
    topic, producer = topics.create(), topics.producer(transactional_id=uuid.uuid4().hex)
    producer.init_transactions(60)
    for events, end in [
        (make_events(2), producer.commit_transaction),
        (make_events(3), producer.flush),
    ]:
        producer.begin_transaction()
        for event in events:
            producer.produce(topic, json.dumps(event))
        end(60)
    result = consume(topic, until_end=True, **kafka)
    assert (result.events, result.offsets) == (2, {f"{topic}[0]": 3})
    producer.abort_transaction(60)
    wait_until(lambda: consume(topic, until_end=True, **kafka).offsets == {f"{topic}[0]": 7})
    assert consume(topic, until_end=True, **kafka).events == 2


def test_predictions_flow_while_the_labels_topic_is_idle(kafka, topics, tmp_path):
    events, labels, output = (topics.create(2) for _ in range(3))
    options = {"labels_topic": labels, "predictions_topic": output, "id": "id", **kafka}
    with consuming(events, checkpoint=tmp_path, checkpoint_every="100ms", **options) as finish:
        for count in (1, 2):
            topics.write(events, [{"id": count, "a": 1}])
            wait_until(lambda count=count: len(topics.read(output)) == count)
        assert finish().labels.waiting == 2


def test_a_restart_resumes_after_what_was_learned_not_what_was_fetched(kafka, topics, tmp_path):
    topic, events, stop = topics.create(), make_events(3_000), threading.Event()
    topics.write(topic, events)
    options = {"checkpoint": tmp_path, "until_end": True, "predictions_topic": new_name(), **kafka}

    def slow_model():
        return preprocessing.StandardScaler() | naive_bayes.GaussianNB()

    options |= {"drop": ["id", "time", "city"], "allow_pickle": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stream_clf.connectors.kafka.consume._SECONDS_PER_REPORT", 0)
        patch.setattr(
            stop,
            "is_set",
            lambda: bool(topics.read(options["predictions_topic"], "read_uncommitted")),
        )
        first = consume(topic, slow_model(), stop=stop, **options)
    assert 0 < first.events < len(events)
    wait_until(lambda: topics.group_offsets(first.group) == {(topic, 0): first.events})
    assert consume(topic, slow_model(), **options).events == len(events)
    written = topics.read_json(options["predictions_topic"])
    assert [record["event"] for record in written] == list(range(len(events)))


def test_one_message_and_two_restarts_is_learned_once(kafka, topics, tmp_path):
    topic = topics.create()
    topics.write(topic, make_events(1))
    for _ in range(3):
        result = consume(topic, until_end=True, checkpoint=tmp_path, **kafka)
        assert (result.events, result.model.counts["learned"]) == (1, 1)


def test_without_a_checkpoint_no_offsets_are_committed(kafka, topics):
    topic = topics.create()
    topics.write(topic, make_events(5))
    assert [consume(topic, until_end=True, **kafka).events for _ in range(2)] == [5, 5]
    with topics.admin() as admin:
        groups = admin.list_consumer_groups().result().valid
    for group in groups:
        assert (topic, 0) not in topics.group_offsets(group.group_id)


def test_a_start_at_the_latest_offsets_is_kept(kafka, topics, tmp_path):
    topic = topics.create()
    for expected in (0, 5):
        topics.write(topic, make_events(5))
        result = consume(topic, until_end=True, start="latest", checkpoint=tmp_path, **kafka)
        assert result.events == expected


def test_rejects_keep_their_bytes_place_and_cause(kafka, topics):
    topic, rejects = topics.create(max_message_bytes=5_000_000), new_name()
    bad = [b'{"a": 1', b"", b"\xff\xfe", b"\0\0\0\0\1\2", b"\1" * 3_000_000]
    topics.write(topic, [*make_events(2), *bad, *make_events(1)], message_max_bytes=5_000_000)
    flags = ["--brokers", kafka["brokers"], "--client", kafka["client"], "--rejects-topic", rejects]
    ran = cli("consume", topic, "--until-end", "--json", *flags)
    assert (ran.status, untimed(ran.out)["events"], untimed(ran.out)["rejected"]) == (3, 3, 5)
    rows = topics.read_json(rejects)
    assert [row["where"] for row in rows] == [f"{topic}[0] offset {n}" for n in range(2, 7)]
    assert [row["record"] for row in rows[:3]] == ['{"a": 1', "", "\\xff\\xfe"]
    assert "JSON" in rows[0]["cause"]
    assert "--schema-registry" in rows[3]["cause"]
    assert rows[4]["shortened"]
    assert "its output has them all" in ran.err


def test_mistyped_names_get_the_nearest_one(kafka, topics, tmp_path, caplog):
    topic = topics.create()
    topics.write(topic, make_events(3))
    with pytest.raises(InputError, match=f"no topic '{topic}s'; did you mean '{topic}'"):
        consume(topic + "s", **kafka)
    assert not topics.partitions(topic + "s")
    with pytest.raises(InputError, match="no field 'tiem' for --time; did you mean 'time'"):
        consume(topic, time="tiem", checkpoint=tmp_path, **kafka)
    with pytest.raises(InputError, match="no field 'lable' for --label; did you mean 'label'"):
        consume(topic, time="time", label="lable", checkpoint=tmp_path, until_end=True, **kafka)
    assert "so far, topic" in caplog.text
    keyed = topics.create()
    topics.write(keyed, make_events(1), keys=[b"a"])
    consume(keyed, id="idd", until_end=True, **kafka)
    assert "no field 'idd' for --id; did you mean 'id'? (record keys stand in)" in caplog.text


def test_labels_may_start_late_in_a_topic(broker, topics):
    topic, events = topics.create(), make_events(1_200)
    topics.write(topic, split_labels(events)[0][:1_100] + events[1_100:])
    assert consume(topic, "logistic", until_end=True, brokers=broker.address).labelled == 100


@pytest.mark.parametrize("load", ["saved", "old"])
def test_new_options_go_on_where_the_old_ones_stopped(kafka, topics, tmp_path, monkeypatch, load):
    monkeypatch.chdir(tmp_path)
    topic, events = topics.create(), make_events(300)
    options = {"id": "id", "predictions_topic": new_name(), "until_end": True, **kafka}
    topics.write(topic, events[:200])
    consume(topic, "logistic", checkpoint="old", save="saved", **options)
    topics.write(topic, events[200:])
    with pytest.raises(UsageError, match="go on with --load old"):
        consume(topic, "logistic", checkpoint="old", threshold=0.3, **options)
    for _ in range(2):
        result = consume(topic, checkpoint="new", load=load, threshold=0.3, **options)
        assert (result.events, result.model.counts["learned"]) == (100, 300)
    written = topics.read_json(options["predictions_topic"])
    assert [record["id"] for record in written] == [event["id"] for event in events]
    for stale in ({"checkpoint": "old", "model": "logistic"}, {"checkpoint": "3rd", "load": load}):
        with pytest.raises(InputError, match="last committed the snapshot"):
            consume(topic, **stale, **options)


def test_one_consumer_hands_over_to_shares_without_its_waiting_events(broker, tmp_path, caplog):
    (events, labels), topic = split_labels(make_events(400)), new_name()
    kafka, key = {"brokers": broker.address}, {"key": "id", "partitions": 2}
    options = {"id": "id", "time": "time", "label_timeout": "1d", "unlabelled": "no", **kafka}
    options |= {"labels_topic": f"{topic}-labels", "predictions_topic": new_name()}
    publish(write_lines(tmp_path / "events.jsonl", events), topic, **key, **kafka)
    publish(write_lines(tmp_path / "labels.jsonl", labels), f"{topic}-labels", **key, **kafka)
    consume(topic, "logistic", checkpoint=tmp_path / "one", until_end=True, **options)
    options |= {"load": tmp_path / "one", "checkpoint": tmp_path / "two", "until_end": True}
    for share in ("0/2", "1/2"):
        result = consume(topic, share=share, **options)
        assert (result.events, result.model.counts["learned"]) == (0, len(labels))
    assert f"leave out the {len(events) - len(labels)} waiting events" in caplog.text


def test_saved_offsets_are_for_that_very_topic(broker, topics, tmp_path):
    topic, options = topics.create(), {"until_end": True, "brokers": broker.address}
    topics.write(topic, make_events(20))
    consume(topic, "logistic", save=tmp_path / "saved", **options)
    options["load"] = tmp_path / "saved"
    assert consume(topic, **options).events == 0
    assert consume(topic, start="earliest", **options).events == 20
    topics.delete(topic)
    topics.write(topics.create(name=topic), make_events(30))
    assert consume(topic, **options).events == 30


@pytest.mark.parametrize("source", ["java file", "environment"])
def test_a_sasl_login_over_tls(broker, client, tmp_path, monkeypatch, source):
    flags = ["--client", client]
    if source == "java file":
        (path := tmp_path / "client.properties").write_text(
            f"# As Kafka's own tools take it\nbootstrap.servers={broker.secure_address}\n"
            "security.protocol = SASL_SSL\nsasl.mechanism: SCRAM-SHA-512\n"
            "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule \\\n"
            f"  required username=\"{USER}\" password='{PASSWORD}';\n"
            f"ssl.truststore.type=PEM\nssl.truststore.location={broker.certificate}\n"
        )
        flags += ["--client-config", path]
    else:
        variables = {
            "BOOTSTRAP_SERVERS": broker.secure_address,
            "SECURITY_PROTOCOL": "sasl_ssl",
            "SASL_USERNAME": USER,
            "SASL_PASSWORD": PASSWORD,
            "SSL_CA_LOCATION": str(broker.certificate),
        }
        for name, value in variables.items():
            monkeypatch.setenv(f"KAFKA_{name}", value)
    topic, kept = new_name(), tmp_path / "kept"
    published = cli(
        "publish", write_csv(tmp_path / "e.csv", make_events(50)), "--topic", topic, *flags
    )
    assert (published.status, published.out) == (0, f"published 50 records to {topic}\n")
    flags += [
        "--checkpoint",
        kept,
        "--report",
        kept / "report.html",
        "--predictions-topic",
        new_name(),
    ]
    ran = cli("consume", topic, "--until-end", "--json", *flags)
    assert (ran.status, untimed(ran.out)["events"]) == (0, 50)
    written = b"".join(path.read_bytes() for path in kept.rglob("*") if path.is_file())
    assert PASSWORD.encode() not in written + ran.err.encode() + ran.out.encode()
