import datetime as dt
import json
import math
import random
import re

import numpy as np
import pytest
from reading_helpers import plain

from stream_clf.compiled import kernel
from stream_clf.connectors.decoding import JsonDecoder
from stream_clf.connectors.fields import Fields
from stream_clf.features.json_reader import JsonReader
from stream_clf.features.keys import shown
from stream_clf.features.labels import canonical, canonical_ids
from stream_clf.features.numbers import scan_number, short_number
from stream_clf.features.roles import Roles
from stream_clf.features.texts import Texts
from stream_clf.features.times import AMBIGUOUS, UNREADABLE, evident_date_order, read_times


@kernel
def scan_all(texts, values):
    for i in range(len(values) - 1):
        start, end = texts.offsets[i], texts.offsets[i + 1]
        value, stop = scan_number(texts.data, start, end)
        is_short, short = short_number(texts.data, start, end)
        values[i, 0] = value if stop == end else math.nan
        values[i, 1] = short if is_short else values[i, 0]


def test_numbers_are_read_as_python_reads_them():
    rng = random.Random(0)
    texts = [
        "".join(rng.choices("0123456789..-+eE/:", k=rng.randint(0, 10))) for _ in range(30_000)
    ]
    for _ in range(30_000):
        value = rng.gauss(0, 1) * 10 ** rng.choice([0, 0, 3, rng.randint(-250, 250)])
        texts += repr(value), f"{value:.{rng.randint(0, 12)}{rng.choice('eg')}}", f"{value:.4f}"
    texts += "1e400", "-1e400", "1e-400", "0e999", "1" + "0" * 30, "0." + "0" * 30 + "1"
    values = np.empty((len(texts) + 1, 2))
    scan_all(Texts.of([*texts, "9" * 30]), values)
    is_number = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?").fullmatch
    expected = np.array([float(text) if is_number(text) else math.nan for text in texts])
    usual = ~((abs(expected) > 1e270) | (abs(expected) < 1e-270))
    for found in values[:-1].T:
        np.testing.assert_array_equal(found[usual], expected[usual])
        np.testing.assert_allclose(found, expected, rtol=1e-15, atol=1e-320)


def read_json(records):
    texts = Texts.of(records)
    return JsonReader(Roles()).read(texts.data, texts.offsets[:-1], texts.offsets[1:])


def random_object(rng, depth=0):
    def value():
        text = "k" + "".join(rng.choices('ab"\\\n/é€😀', k=rng.randint(0, 5))) + "k"
        nested = random_object(rng, depth + 1) if depth < 3 and rng.random() < 0.5 else None
        return rng.choice([rng.gauss(0, 1e3), rng.randint(-9, 9), True, text, nested, [1.5, 2]])

    return {f'{i}"é': value() for i in range(rng.randint(0, 4))}


def flattened(value, name=None):
    if not isinstance(value, dict | list):
        return {} if value is None else {name: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    parts = (flattened(v, k if name is None else f"{name}.{k}") for k, v in members)
    return {key: leaf for part in parts for key, leaf in part.items()}


def test_json_is_read_as_python_reads_it():
    rng = random.Random(1)
    objects = [random_object(rng) for _ in range(2000)]
    styles = [{}, {"ensure_ascii": False}, {"indent": 1}, {"separators": ",:"}]
    read = read_json(json.dumps(o, **rng.choice(styles)) for o in objects)
    assert list(read.events.to_dicts()) == list(map(flattened, objects))


def test_damaged_json_is_refused_where_python_refuses_it():
    rng = random.Random(2)
    records = []
    for _ in range(5000):
        text = json.dumps(random_object(rng))
        at = rng.randrange(len(text))
        records.append(text[:at] + rng.choice(["", *'{}[]",:\\x']) + text[at + rng.randint(0, 2) :])
    for text, problem in zip(records, read_json(records).problems, strict=True):
        try:
            # Numbers such as 01, .5 and 1. are read, though JSON forbids them.
            is_valid = isinstance(json.loads(text, strict=False), dict)
        except ValueError:
            is_valid = problem == 0 and re.search(r"[\s\[,:-](0\d|\.\d)|\d\.\D", text)
        assert bool(is_valid) == (problem == 0), text


def test_json_limits():
    deep, long = '{"a":' * 100_000, json.dumps({"a" * 2000: 1})
    wide = json.dumps({"a": [1] * (2**20 + 1)})
    read = read_json([deep, long, wide, "[1]", "", '{"a":1}'])
    assert (read.problems != 0).tolist() == [True] * 5 + [False]
    assert list(read.events.to_dicts()) == [{"a": 1}]


def test_prose_also_yields_its_words():
    names = read_json(['{"t":"Größe 12345, OK!","c":"a_b"}']).events.names.to_list()
    assert list(map(shown, names)) == ["t=Größe 12345, OK!", "t:größe", "t:#####", "t:ok", "c=a_b"]


def test_messages_tell_which_gave_events():
    records = [b'{"a":1,"Label":"1.0"}', b"{", b'{"w":"x"}', b'{"id":5.0,"Label":["b",2]}']
    decoder = JsonDecoder(Fields(id="id", weight="w"))
    batch, kept = decoder.decode(Texts.of(records), str, Texts.of(["k", "", "", "j"]))
    read = plain([batch])
    assert (kept.tolist(), read.ids, read.labels) == ([0, 3], ["k", "5"], [1, (2, "b")])
    assert [(reject.where, reject.raw) for reject in read.rejects] == [
        ("1", b"{"),
        ("2", records[2]),
    ]


def test_labels_and_ids_have_one_spelling():
    texts = ["1", "1.0", " +1 ", "TRUE", "0.5", "Spam", "N/A", "", "NA", "9007199254740993", "[]"]
    expected = [1, 1, 1, True, 0.5, "Spam", None, None, "NA", 2**53 + 1, ()]
    assert [(type(x), x) for x in map(canonical, texts)] == [(type(x), x) for x in expected]
    assert canonical('{"b":true,"a":1,"c":false}') == ("a", "b")
    assert canonical("e\N{COMBINING ACUTE ACCENT}") == "é"
    ids = canonical_ids(Texts.of(["7", "7.00", "007", "v1.0", "null", "70"]))
    assert ids.to_list() == ["7", "7", "007", "v1.0", "", "70"]


SPELLINGS = [
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%Y-%m-%d %H:%M:%S,%f",
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y/%m/%d %H:%M",
    "%Y-%m-%d",
    "%Y%m%dT%H%M%SZ",
    "%d.%m.%Y %H:%M:%S",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a %b %d %H:%M:%S %Y",
    "%B %d, %Y %I:%M %p",
    "%d-%b-%y",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_are_read_as_strptime_reads_them(spelling):
    rng = random.Random(spelling)
    zones = [dt.timezone(dt.timedelta(minutes=m)) for m in (0, 330, -210)]
    moments = (
        dt.datetime.fromtimestamp(rng.uniform(0, 3e9), rng.choice(zones)) for _ in range(300)
    )
    texts = [moment.strftime(spelling) for moment in moments]
    parsed = (dt.datetime.strptime(text, spelling) for text in texts)
    epoch = dt.datetime.fromtimestamp(0, dt.UTC)
    expected = [(t.replace(tzinfo=t.tzinfo or dt.UTC) - epoch) // t.resolution for t in parsed]
    times, problems = read_times(Texts.of(texts))
    assert (times.tolist(), problems.any()) == (expected, False)


def test_epoch_units_and_bad_times():
    texts = ["1700000000.5", "1700000000500", "1700000000500000", "1700000000500000000"]
    assert set(read_times(Texts.of([*texts, "1.7000000005e9"]))[0]) == {1700000000500000}
    bad = ["", "2023-02-29", "2024-01-01 25:00", "2024-01-01 10:00 IST", "9" * 19, "é" * 99]
    assert read_times(Texts.of([*bad, "01/02/2024"]))[1].tolist() == [UNREADABLE] * 6 + [AMBIGUOUS]
    assert evident_date_order(Texts.of(["1/2/24", "1/13/24", "?"])) == "mdy"
    assert evident_date_order(Texts.of(["20240131", "20240201"])) == "ymd"
    assert evident_date_order(Texts.of(["1700000000"])) is None
