"""Reading JSON by a form, against reading each record by itself."""

import json
import random

import pytest

from stream_clf.features import json_form
from stream_clf.features.json_form import FormReader
from stream_clf.features.json_reader import JsonReader
from stream_clf.features.roles import Roles
from stream_clf.features.texts import Texts

NUMBERS = ["1", "-2.5", "0.12345678901234567", "1e3", "123456789", "null", "true", "-0"]
STRINGS = ['"a"', '"5"', '"two words"', '""', '"\\u00e9\\""', '"' + "x" * 20 + '"']
ODD = ["NaN", "[]", '{"z":1}', "[1,2]", "", "1 ", " 1", "1x", "nul", '"open', "-", "1.2.3"]
NAMES = ["a", "b", "a.b", "label", "label.x", "meta", "n" * 30, "é", 'q"']
ROLES = [Roles(), Roles(categorical=("meta.a", "b"), drop=("meta",)), Roles(text=("a",))]


def outline(rng, depth=0):
    """Text with # for each number and $ for each string."""
    kind = rng.choices("#${[", [6, 3, 2 * (depth < 2), depth == 1])[0] if depth else "{"
    comma, colon = rng.choice([(",", ":"), (", ", ": "), (" ,", " : ")])
    if kind == "[":
        return f"[{comma.join(outline(rng, 2) for _ in range(rng.randrange(4)))}]"
    if kind == "{":
        names = rng.sample(NAMES * rng.choice([1, 1, 2]), rng.randrange(3 if depth else 10))
        return f"{{{comma.join(json.dumps(n) + colon + outline(rng, depth + 1) for n in names)}}}"
    return kind


def filled(rng, text):
    def value(blank):
        usual = NUMBERS if blank == "#" else STRINGS
        return rng.choice(usual if rng.random() < 0.95 else NUMBERS + STRINGS + ODD)

    return "".join(value(c) if c in "#$" else c for c in text)


def read(reader, records):
    events, captured, problems = reader.read(
        records.data, records.offsets[:-1], records.offsets[1:]
    )
    texts = {name: values.to_list() for name, values in captured.items()}
    return list(events.to_dicts()), texts, problems.tolist()


@pytest.mark.parametrize("roles", ROLES)
def test_a_form_changes_no_reading(roles, monkeypatch):
    monkeypatch.setattr(json_form, "_RECORDS_PER_FORM", 20)
    rng, fitted = random.Random(0), 0
    by_form, alone = FormReader(roles, ["label"]), JsonReader(roles, ["label"])
    for _ in range(300):
        text = outline(rng)
        for _ in range(3):
            records = Texts.of(filled(rng, text) for _ in range(15))
            assert read(by_form, records) == read(alone, records)
            fitted += by_form.fits > 7
    assert fitted > 20


def test_a_wide_form_makes_no_matrix_for_tiny_records():
    reader = FormReader(Roles())
    read(reader, Texts.of([json.dumps(dict.fromkeys(range(100), 1))] * 3000))
    for record, width in ((json.dumps(dict.fromkeys(range(100), 2)), 100), ('{"0":1}', 0)):
        records = Texts.of([record] * 50)
        events = reader.read(records.data, records.offsets[:-1], records.offsets[1:]).events
        assert events.matrix.shape == (50, width)
