"""Files of every released format version open whole.

After adding a learner, or raising the version, run this file as a script to write what is missing.
"""

import gzip
import json
import math
from pathlib import Path

import numpy as np
import pytest
from streams import learned, messy

import stream_clf
from stream_clf import saved
from stream_clf.learners import LEARNERS, from_spec

FIXTURES = Path(__file__).parent / "fixtures"
CURRENT = FIXTURES / f"version-{saved.VERSION}"


def answers(model, events):
    return [model.predict_proba_one(x) for x in events]


def test_every_learner_has_a_file_of_the_current_version():
    assert {path.name.partition(".")[0] for path in CURRENT.glob("*.model.gz")} == set(LEARNERS)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.model.gz")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_saved_file_predicts_as_it_did_and_learns_on(path, tmp_path):
    (tmp_path / "model").write_bytes(gzip.decompress(path.read_bytes()))
    model = stream_clf.load(tmp_path / "model")
    expected = json.loads(path.with_name(f"{model.name}.json").read_text())
    assert answers(model, expected["events"]) == [pytest.approx(p) for p in expected["answers"]]
    assert learned(model, messy(20, seed=2)).counts["learned"] == 170


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved, "VERSION", saved.VERSION + 1)
        data = saved.dumps({})
    with pytest.raises(stream_clf.InputError, match="upgrade"):
        saved.loads(data)


@pytest.mark.parametrize(
    ("key", "spoil", "message"),
    [
        ("fields", lambda fields: fields.replace("l1", "l3"), "fields differ: rule.l1"),
        ("numbers", lambda numbers: numbers[:-1], "not one that this release wrote"),
        ("numbers", lambda numbers: numbers + 1, "sizes of its arrays"),
        ("numbers", lambda numbers: -numbers, "sizes of its arrays"),
        ("lines", lambda lines: lines[:-8], "sizes of its arrays"),
        ("kept", lambda kept: kept[:-1], "sizes of its arrays"),
        ("kept", lambda kept: ~kept, "sizes of its arrays"),
        ("classes", lambda classes: [*classes, "more"], "counts of classes"),
    ],
)
def test_a_model_that_does_not_add_up_is_refused(key, spoil, message, tmp_path):
    learned(from_spec("logistic"), messy(50)).save(tmp_path / "model")
    tree = saved.read(tmp_path / "model")
    model = tree["models"]["logistic"]
    part = model if key in model else model["state"]
    part[key] = spoil(part[key])
    saved.write(tmp_path / "model", tree)
    with pytest.raises(stream_clf.InputError, match=message):
        stream_clf.load(tmp_path / "model")


def test_plain_data_comes_back_as_it_was():
    tree = {"$tuple": [(1, b"x"), {2: None, "$dict": 10**30}], "text": {"é\ud800": -math.inf}}
    assert saved.loads(saved.dumps(tree)) == tree
    for array in (np.zeros((0, 3)), np.float32([[1, 2], [3, 4]]).T, np.array(True)):
        np.testing.assert_array_equal(saved.loads(saved.dumps(array)), array, strict=True)


if __name__ == "__main__":
    CURRENT.mkdir(parents=True, exist_ok=True)
    for name in LEARNERS:
        if not (path := CURRENT / f"{name}.model.gz").exists():
            model, events = learned(from_spec(name), messy(150)), [x for x, _ in messy(4, seed=1)]
            model.save(path)
            path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            record = {"events": events, "answers": answers(model, events)}
            (CURRENT / f"{name}.json").write_text(json.dumps(record) + "\n")
