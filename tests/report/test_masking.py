import shlex

import pytest

from stream_clf.connectors.report.masking import masked_command, masked_urls


@pytest.mark.parametrize(
    "words",
    [
        ["https://ann:hunter2@example.com/events.csv"],
        ["s3://ann:hunter2/@hunter2?@bucket/events.csv"],
        ["https://example.com/events.csv?sig=hunter2"],
        ["https://example.com/events.csv?user=a@b&sig=hunter2"],
        ["simplecache::s3://ann:hunter2@bucket/events.csv"],
        ["--schema-registry=https://ann:hunter2@example.com"],
        ["--schema-registry", "ann:hunter2@example.com:8081"],
        ["--kafka-option", "sasl.password=a,b hunter2"],
        ["--kafka-option=sasl_plain_password=hunter2"],
        ["--kafka-option", "basic.auth.user.info=ann:hunter2"],
        ["--kafka-option", "sasl.jaas.config=Module required password='hunter2';"],
        ["--kafka-option", "sasl.oauthbearer.config=hunter2"],
        ["--kafka-option", "ssl.key.pem=-----BEGIN\nhunter2"],
        ["--kafka-option", '{"secretAccessKey": "hunter2"}'],
        ["--api-token", "hunter2"],
        ["--password=hunter2"],
    ],
)
def test_secrets_are_masked(words):
    shown = masked_command(["stream-clf", "consume", *words, "--label", "fraud"])
    assert "hunter2" not in shown
    assert shown.endswith("--label fraud")


def test_an_ordinary_command_can_be_pasted_into_a_shell():
    words = ["stream-clf", "replay", "day=1/my log.csv", "--model", "logistic:l2=0.1,scale=false"]
    words += ["--id", "key", "--drop", "password", "--positive", "$(it's)", "--brokers", "a:9092"]
    assert shlex.split(masked_command(words).replace("\\\n", "")) == words


def test_addresses_in_notes_are_masked():
    note = "https://ann:hunter2@example.com/a.csv line 3: is 'a@b' a number?"
    assert masked_urls(note) == "https://***@example.com/a.csv line 3: is 'a@b' a number?"
