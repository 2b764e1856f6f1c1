import datetime

import pytest

from stream_clf import UsageError
from stream_clf.evaluation.settings import Settings, Span

MINUTE = 60 * 10**6


@pytest.mark.parametrize(
    ("given", "span"),
    [
        (1000, Span(1000)),
        ("10,000", Span(10_000)),
        ("1h30m", Span(90 * MINUTE, True)),
        ("1.5H", Span(90 * MINUTE, True)),
        (" 90 minutes", Span(90 * MINUTE, True)),
        ("250ms", Span(250_000, True)),
        (datetime.timedelta(days=7), Span(7 * 24 * 60 * MINUTE, True)),
    ],
)
def test_spans(given, span):
    settings = Settings(window=given)
    assert settings.window == span
    assert Settings(**settings.to_dict()) == settings


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(({"window": bad}, "--window") for bad in ("", "0", -5, "1M", "1.5", "3 moons", "9" * 30)),
        ({"window": 1000, "slide": 300}, "must divide"),
        ({"window": "1h", "slide": 100}, "must divide"),
        ({"window": "1h", "slide": "1s"}, "at least"),
        ({"delay": 5, "late_labels": True}, "leave out --delay"),
        ({"delay": 10**7}, "--max-waiting"),
        ({"label_timeout": "1h"}, "another file or topic"),
        ({"late_labels": True, "unlabelled": 0}, "needs --label-timeout"),
        ({"alert_rate": "5"}, "0.01 or 1%"),
        ({"threshold": 0.5, "alert_rate": 0.1}, "not both"),
        ({"explain": -1}, "--explain"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(UsageError, match=message):
        Settings(**given)
