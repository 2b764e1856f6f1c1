"""What operators see: settings, mistakes, monitoring, the terminal and signals."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from broker import free_port
from prometheus_client.parser import text_string_to_metric_families
from replay_helpers import COMMAND, cli, make_events, write_csv
from topics import consuming, new_name, wait_until

from stream_clf.connectors import publish
from stream_clf.connectors.cli import live_view
from stream_clf.connectors.kafka.settings import read_settings
from stream_clf.connectors.kafka.status import Status
from stream_clf.errors import InputError, UsageError

AWKWARD = 'a"b\\c\n} 1\nforged_metric 2 \x1b[2J[bold]'


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("consume t", "--brokers HOST:PORT"),
        ("consume t --brokers host:port", "give --brokers as HOST:PORT"),
        ("consume a/b --brokers B", "no topic name"),
        ("consume t --brokers B --predictions-topic t", "also an input"),
        ("consume t --brokers B --labels-topic t", "also a topic of events"),
        ("consume t --brokers B --client java", "kafka-python or confluent"),
        ("consume t --brokers B --share 0/2", "--share needs --checkpoint"),
        ("consume t --brokers B --share 2/2 --checkpoint c", "0/2 to 1/2"),
        ("consume t --brokers B --group g", "--group needs --checkpoint"),
        ("consume t --brokers B --label-timeout 1d", "another file or topic"),
        ("consume t --brokers B --model logistik", "did you mean 'logistic'"),
        ("consume t --brokers B --client-config absent", "cannot read absent"),
        ("publish f.csv --brokers B", "--topic"),
        ("publish f.csv --brokers B --topic t --rate 0", "above 0"),
    ],
)
def test_a_mistake_gets_its_cure_before_any_connection(words, cure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = cli(*words.replace(" B", f" 127.0.0.1:{free_port()}").split())
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert cure in ran.err


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("sasl.username=u\nsasl.password=hunter2", "security.protocol is PLAINTEXT"),
        ("security.protocol=SASL_SSL\nsasl.password=hunter2", "needs sasl.username"),
        ("security.protocol=TLS", "one of PLAINTEXT, SSL"),
        ("security.protocol=SSL\nssl.truststore.location={path}", "not a PEM file"),
        ("security.protocol=SSL\nssl.ca.location=absent.pem", "not a file"),
        ("request.timeout.ms=5s", "whole number"),
        ("sasl.password=\\uhunter2", "not a properties file"),
    ],
)
def test_wrong_properties_are_named_without_their_secrets(text, cure, tmp_path):
    path = tmp_path / "client.properties"
    path.write_text(text.format(path=path))
    with pytest.raises(UsageError, match=cure) as raised:
        read_settings("127.0.0.1", "kafka-python", path)
    assert "hunt" not in str(raised.value)


def test_properties_as_a_cloud_console_gives_them(tmp_path, monkeypatch, caplog):
    path = tmp_path / "client.properties"
    path.write_text(
        "\ufeffbootstrap.servers=SASL_SSL://127.0.0.1:1, [::1]:2\r\nsecurity.protocol=SASL_SSL \r\n"
        "sasl.mechanisms=plain\r\nsession.timeout.ms=45000\r\nhunter2\r\n"
        "sasl.jaas.config=PlainLoginModule required username='u' password=\"a;b='\\\\\"c\";\r\n"
    )
    monkeypatch.setenv("KAFKA_SASL_USERNAME", "overridden")
    settings = read_settings(None, "confluent", path)
    assert settings.brokers == "127.0.0.1:1,[::1]:2"
    assert settings.login_properties() == {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "overridden",
        "sasl.password": "a;b='\"c",
    }
    assert "session.timeout.ms is not used" in caplog.text
    assert "hunter2" not in caplog.text
    assert "a;b" not in repr(settings)


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except urllib.error.URLError:
        return None, ""


def test_metrics_and_health(broker, topics, tmp_path):
    topic, port = topics.create(), free_port()
    topics.write(topic, [*make_events(250), None, b"?"])
    (properties := tmp_path / "client.properties").write_text("request.timeout.ms=1500")
    options = {"brokers": broker.address, "client_config": properties, "window": 100}

    def samples_served():
        families = text_string_to_metric_families(get(port, "/metrics")[1])
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    with consuming(topic, {AWKWARD: "logistic"}, monitor=port, **options):
        wait_until(lambda: samples_served().get(("stream_clf_events_total",)) == 250)
        wait_until(lambda: samples_served()["stream_clf_lag", "0", topic] == 0)
        served = samples_served()
        assert served["stream_clf_rejected_total",] == served["stream_clf_tombstones_total",] == 1
        assert 0.5 < served["stream_clf_window", "accuracy", " ".join(AWKWARD.split())] <= 1
        assert all(name.startswith("stream_clf_") for name, *_ in served)
        assert get(port, "/health") == (200, "ok\n")
        with broker.frozen():
            wait_until(lambda: get(port, "/health")[0] == 503)
        wait_until(lambda: get(port, "/health")[0] == 200)
    assert get(port, "/health")[0] is None


def test_log_lines_keep_names_as_text(monkeypatch, capsys):
    monkeypatch.setattr(live_view, "_SECONDS_PER_LINE", 0)
    with live_view.watching(may_draw=True) as watch:
        watch(Status(events=1234, rate=56, windows={AWKWARD: {"accuracy": 0.9}}, trouble=None))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("stream-clf: 1,234 events, 56/s, lag 0; a")
    assert line.endswith("\\x1b[2J[bold]: accuracy 0.9000")


def test_a_terminal_gets_a_live_view_and_sigterm_a_clean_end(broker, topics, tmp_path):
    topic = topics.create()
    topics.write(topic, make_events(1_500))
    flags = ["--brokers", broker.address, "--checkpoint", tmp_path, "--checkpoint-every", "5m"]
    screen, terminal = pty.openpty()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, screen)
        process = subprocess.Popen(
            [*COMMAND, "consume", topic, "--json", *flags],
            stdout=subprocess.PIPE,
            stderr=terminal,
            env=os.environ | {"TERM": "xterm"},
        )
        cleanup.callback(process.kill)
        cleanup.callback(os.close, terminal)
        shown, deadline = b"", time.monotonic() + 120
        while not re.search(rb"(?s)1,500 events.*lag 0.*last window.*accuracy.*0\.\d{4}", shown):
            assert time.monotonic() < deadline, shown
            shown += os.read(screen, 2**16) if select.select([screen], [], [], 1)[0] else b""
        process.send_signal(signal.SIGTERM)
        summary = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, summary["events"]) == (0, 1_500)
    wait_until(lambda: topics.group_offsets(summary["group"]) == {(topic, 0): 1_500})


def test_publish_keys_paces_and_rejects(kafka, topics, tmp_path):
    path, topic = tmp_path / "events.jsonl", new_name()
    path.write_text('{"ID": 7, "a": 1}\n{"a": \n{"ID": "7"}\n{"a": 3}\n' + '{"ID": "x"}\n' * 47)
    summary = publish(path, topic, key="id", partitions=3, rate=100, **kafka)
    assert (summary.published, summary.rejected) == (50, 1)
    assert "line 2" in summary.notes[-1]
    messages = topics.read(topic)
    assert len({m.partition() for m in messages if m.key() == b"7"}) == 1
    assert sorted(m.key() or b"" for m in messages)[:4] == [b"", b"7", b"7", b"x"]
    stamps = [m.timestamp()[1] for m in messages]
    assert max(stamps) - min(stamps) > 100


def test_publish_creates_no_topic_for_a_mistake(broker, topics, tmp_path):
    path, topic = write_csv(tmp_path / "events.csv", make_events(3)), new_name()
    with pytest.raises(InputError, match="no field 'cty' for --key; did you mean 'city'"):
        publish(path, topic, key="cty", brokers=broker.address)
    ran = cli("publish", tmp_path / "absent.csv", "--topic", topic, "--brokers", broker.address)
    assert (ran.status, "no file" in ran.err) == (1, True)
    assert not topics.partitions(topic)
