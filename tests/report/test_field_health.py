"""Field health against plain counts, and its findings on streams with and without faults."""

import json

import numpy as np
import pytest
from engine_streams import batch_of, pieces
from river import datasets

from stream_clf import saved
from stream_clf.batch import Batch, Labels
from stream_clf.connectors import replay
from stream_clf.evaluation import field_sample
from stream_clf.evaluation.field_health import MAX_FIELDS, FieldHealth
from stream_clf.features.mappings import events_of
from stream_clf.features.roles import Roles

COUNT = 2000
WORDS = ["late", "parcel", "refund", "thanks", "broken", "box", "never", "again", "quick", "card"]


def batch_from(events, labels):
    return Batch(events_of(events, Roles()), Labels.of(labels))


def watched(*batches):
    health = FieldHealth()
    for batch in batches:
        health.add(batch)
    return health


def found_in(summary):
    return {finding["kind"]: finding["fields"] for finding in summary["findings"]}


def ordinary(count=COUNT, share=0.3):
    rng = np.random.default_rng(1)
    labels = (rng.random(count) < share).astype(int).tolist()
    events = [
        {
            "amount": round(rng.normal(label), 3),
            "age": int(rng.integers(18, 90)) if rng.random() < 0.8 else None,
            "city": ["New York", "York", "Oslo"][rng.integers(3)],
            "note": " ".join(rng.choice(WORDS, 5)),
            "doors": ["2", "4", "5more"][rng.integers(3)],
            "tags": ["a", "b"][: rng.integers(3)],
        }
        for label in labels
    ]
    return events, labels


def findings_with(value_of, share=0.3):
    """What is found once every event has a field `extra` of `value_of(number, label, rng)`."""
    rng = np.random.default_rng(2)
    labels = (rng.random(COUNT) < share).astype(int).tolist()
    events = [{"extra": value_of(i, label, rng)} for i, label in enumerate(labels)]
    return list(found_in(watched(batch_from(events, labels)).summary()))


def test_fields_are_described_as_plain_counts_give():
    events, labels = ordinary()
    summary = watched(batch_from(events, labels)).summary()
    rows = {row["name"]: row for row in summary["fields"]}
    assert {name: row["kind"] for name, row in rows.items()} == {
        "age": "number",
        "amount": "number",
        "city": "category",
        "doors": "mixed",
        "note": "text",
        "tags": "category",
    }
    for name in ("age", "amount", "city", "note", "doors"):
        values = [event[name] for event in events if event[name] is not None]
        assert rows[name]["distinct"] == len(set(values))
        assert rows[name]["missing"] == pytest.approx(1 - len(values) / COUNT)
        if rows[name]["kind"] == "number":
            assert (rows[name]["low"], rows[name]["high"]) == (min(values), max(values))
    assert rows["tags"]["missing"] == pytest.approx(np.mean([not e["tags"] for e in events]))
    assert rows["city"]["example"] == events[0]["city"]
    assert (summary["sampled"], summary["findings"]) == (COUNT, [])


FAULTS = {
    "copy": ("leak", lambda i, y, rng: y),
    "named copy": ("leak", lambda i, y, rng: ["no", "yes"][y]),
    "copy with slips": ("leak", lambda i, y, rng: y ^ (i % 400 == 0)),
    "reason codes": ("leak", lambda i, y, rng: f"r{20 * y + rng.integers(20)}"),
    "noisy amount": ("leak", lambda i, y, rng: rng.normal(12 * y)),
    "amount only when positive": ("leak", lambda i, y, rng: rng.random() if y else None),
    "case id only when positive": ("leak", lambda i, y, rng: f"case{i}" if y else None),
    "one stray": ("stray_text", lambda i, y, rng: "oops" if i == 7 else rng.random()),
    "placeholder": ("stray_text", lambda i, y, rng: "NA" if i % 2 else rng.random()),
    "dollars": ("unit", lambda i, y, rng: f"${rng.random():.2f}"),
    "kilograms": ("unit", lambda i, y, rng: f"{rng.integers(99)} kg"),
    "counter": ("id", lambda i, y, rng: 500 + i),
    "token": ("id", lambda i, y, rng: f"k{rng.bytes(8).hex()}"),
    "epoch seconds": ("timestamp", lambda i, y, rng: 1_700_000_000 + i // 3),
    "epoch milliseconds": ("timestamp", lambda i, y, rng: 1_700_000_000_000 + i),
    "ISO time": ("timestamp", lambda i, y, rng: f"2024-03-01T10:{i // 60:02}:{i % 60:02}Z"),
    "day first": ("timestamp", lambda i, y, rng: f"{1 + i % 28}/03/2024"),
    "one number": ("constant", lambda i, y, rng: 3),
    "one category": ("constant", lambda i, y, rng: "web"),
}
HARMLESS = {
    "strong number": lambda i, y, rng: rng.normal(4 * y),
    "strong category": lambda i, y, rng: "ab"[y ^ (rng.random() < 0.03)],
    "flag that is 1 or absent": lambda i, y, rng: 1 if rng.random() < 0.1 else None,
    "large whole amounts": lambda i, y, rng: int(rng.integers(10**9, 2 * 10**9)),
    "many categories": lambda i, y, rng: f"shop{rng.integers(900)}",
    "addresses": lambda i, y, rng: f"10.1.20.{rng.integers(200)}",
    "prose": lambda i, y, rng: " ".join(rng.choice(WORDS, 9)) if i else "645",
    "extremes": lambda i, y, rng: [np.inf, -np.inf, 1e308, -1e308, 0.0, -0.0][rng.integers(6)],
}


@pytest.mark.parametrize("share", [0.3, 0.02])
@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_found(name, share):
    kind, value_of = FAULTS[name]
    # Five slips beside forty positives make a good feature, not a copy.
    is_blurred = name == "copy with slips" and share < 0.1
    assert findings_with(value_of, share) == ([] if is_blurred else [kind])


@pytest.mark.parametrize("share", [0.3, 0.02])
@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_fields_raise_no_alarm(name, share):
    assert findings_with(HARMLESS[name], share) == []


@pytest.mark.parametrize("stream", [datasets.Phishing, datasets.ImageSegments, datasets.Bananas])
def test_public_streams_raise_no_alarm(stream):
    assert watched(batch_from(*zip(*stream(), strict=True))).summary()["findings"] == []


def test_runs_of_one_label_do_not_make_a_field_look_like_it():
    rng = np.random.default_rng(0)
    batch = batch_of(rng.integers(3, size=(COUNT, 1)), np.arange(COUNT) // 1000)
    assert watched(batch).summary()["findings"] == []


def test_one_of_several_labels_can_be_given_away():
    rng = np.random.default_rng(0)
    on = rng.random((COUNT, 3)) < 0.4
    labels = [tuple(name for name, is_on in zip("abc", row, strict=True) if is_on) for row in on]
    batch = batch_of(np.column_stack([rng.random(COUNT), on[:, 1]]), labels)
    assert found_in(watched(batch).summary()) == {"leak": ["x1"]}


def test_labels_that_come_separately_are_not_looked_at():
    health = FieldHealth()
    health.add(batch_of(np.arange(COUNT)[:, None] % 2, np.arange(COUNT) % 2), labelled=False)
    assert health.summary()["findings"] == []


@pytest.mark.parametrize(("classes", "is_many"), [(40, False), (900, True)])
def test_a_label_with_very_many_values(classes, is_many):
    rng = np.random.default_rng(0)
    batch = batch_of(rng.random((COUNT, 1)), rng.integers(classes, size=COUNT).tolist())
    assert ("many_classes" in found_in(watched(batch).summary())) == is_many


def test_one_stray_text_in_a_long_stream_is_found_and_memory_stays_flat():
    rng = np.random.default_rng(0)
    block = batch_of(rng.random((100_000, 4)), rng.integers(2, size=100_000).tolist())
    health = watched(*[block] * 20, batch_from([{"x2": "see the note"}], [0]), *[block] * 20)
    summary = health.summary()
    assert summary["sampled"] <= field_sample.MAX_EVENTS < summary["events"] == 4_000_001
    assert len(saved.dumps(health.snapshot())) < 6 * 2**20
    (finding,) = summary["findings"]
    assert "'x2' (once: 'see the note' in event 2,000,000)" in finding["message"]


def test_the_sample_falls_in_step_with_no_rhythm():
    positions = np.arange(2**20)
    matrix = np.column_stack([np.where(positions % n, 1.0, np.nan) for n in (2, 3, 64)])
    rows = watched(batch_of(matrix, [0] * len(matrix))).summary()["fields"]
    assert [row["missing"] for row in rows] == pytest.approx([1 / 2, 1 / 3, 1 / 64], abs=0.002)


def test_endless_new_fields_fit(monkeypatch):
    monkeypatch.setattr(field_sample, "MAX_VALUES", 2000)
    health, sizes = FieldHealth(), []
    for start in range(0, 40_000, 5000):
        events = [{f"k{start + i}": "a" if i % 2 else 1} for i in range(5000)]
        health.add(batch_from(events, [0] * 5000))
        sizes.append(len(saved.dumps(health.snapshot())))
    assert sizes[-1] < 1.3 * sizes[1]
    assert len(health.summary()["fields"]) == MAX_FIELDS


@pytest.mark.parametrize("size", [1, 7, 190])
def test_batches_and_restarts_change_nothing(size, monkeypatch):
    monkeypatch.setattr(field_sample, "MAX_VALUES", 1000)
    events, labels = ordinary(600)
    events[501]["amount"] = "lots"
    whole = batch_from(events, labels)
    health = FieldHealth()
    for number, piece in enumerate(pieces(whole, size)):
        health.add(piece)
        if number % 40 == 1:
            tree, health = saved.loads(saved.dumps(health.snapshot())), FieldHealth()
            health.restore(tree)
            health.summary()
    expected = watched(whole).summary()
    assert expected["sampled"] < 600
    assert found_in(expected) == {"stray_text": ["amount"]}
    assert health.summary() == json.loads(json.dumps(expected, allow_nan=False))


def test_numbers_in_a_matrix_count_as_they_do_in_entries():
    rng = np.random.default_rng(0)
    matrix = np.where(rng.random((300, 3)) < 0.2, np.nan, rng.integers(50, size=(300, 3)))
    dense = batch_of(matrix, rng.integers(2, size=300).tolist())
    sparse = Batch(events_of(dense.events.to_dicts(), Roles()), dense.labels)
    assert watched(dense).summary() == watched(sparse).summary()


def test_shares_merge_into_the_whole():
    events, labels = ordinary()
    events[1500]["age"] = "old"
    for event, label in zip(events, labels, strict=True):
        event["verdict"] = label
    first, second = map(watched, pieces(batch_from(events, labels), COUNT // 2))
    first.merge(second)
    assert first.summary() == watched(batch_from(events, labels)).summary()
    assert found_in(first.summary()) == {"leak": ["verdict"], "stray_text": ["age"]}


def test_merging_many_shares_stays_bounded_and_even():
    long, short = (
        batch_of(np.full((n, 1), v), [0] * n) for n, v in ((200_000, 1), (20_000, np.nan))
    )
    health = watched(long)
    for _ in range(10):
        health.merge(watched(short))
    summary = health.summary()
    assert summary["sampled"] <= field_sample.MAX_EVENTS
    assert summary["fields"][0]["missing"] == pytest.approx(0.5, abs=0.01)


def test_a_file_gives_the_findings_however_its_columns_are_held(tmp_path):
    rows = [f"{'oops' if i == 900 else i % 97},{'' if i % 50 else i},{i % 2}" for i in range(COUNT)]
    (tmp_path / "log.csv").write_text("\n".join(["amount,rare,label", *rows]))
    events = [dict(zip(("amount", "rare"), row.split(","), strict=False)) for row in rows]
    expected = watched(batch_from(events, [i % 2 for i in range(COUNT)])).summary()
    assert replay(tmp_path / "log.csv", model="logistic")["field_health"] == expected
    assert found_in(expected) == {"stray_text": ["amount"]}
