import csv
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest

from stream_clf.batch import NONE, Forecast, Reasons
from stream_clf.connectors.files.sinks import open_sink
from stream_clf.connectors.records import Predictions, Rows
from stream_clf.errors import InputError, StreamClfError
from stream_clf.evaluation.outcome import Outcome
from stream_clf.features.texts import Texts

AWKWARD = ['say "hi"', "a,b", "two\nlines", "back\\slash", "é☃", "", "\x1b[2J", "tab\there"]


def forecast(probabilities, classes=("no", "yes"), reasons=None):
    chosen = np.asarray(probabilities, float)
    predicted = np.where(np.isnan(chosen), NONE, 1)
    return Forecast(list(classes), predicted, np.column_stack([1 - chosen, chosen]), reasons)


def predictions(first, ids, forecasts, reasons=0):
    return Predictions(Outcome(first, ids, forecasts, windows=None), ids is not None, reasons)


def from_json(records):
    return [json.loads(line) for line in bytes(records.json_lines()).splitlines()]


def from_csv(records):
    return list(csv.reader(io.StringIO(bytes(records.csv_lines()).decode(), newline="")))


def test_probabilities_read_back_exactly():
    rng = np.random.default_rng(0)
    edges = [0, 1, 0.5, 0.1, 1e-6, np.nextafter(1, 0), np.nextafter(0.5, 0), np.nextafter(0.1, 0)]
    values = np.concatenate([edges, rng.random(20_000), 10 ** rng.uniform(-6, 0, 20_000)])
    records = predictions(0, None, {"m": forecast(values)})
    assert [float(row[-1]) for row in from_csv(records)] == values.tolist()
    assert [row["event"] for row in from_json(records)] == list(range(len(values)))


def test_the_three_encodings_agree_on_awkward_text():
    count = len(AWKWARD)
    reasons = Reasons(Texts.of(AWKWARD), np.arange(count, dtype=float).reshape(-1, 1))
    forecasts = {
        "a:x=1,y=2": forecast([np.nan] + [0.75] * (count - 1), ("no", 'y"es\n'), reasons),
        "b": forecast([0.5] * count),
    }
    records = predictions(98, Texts.of(AWKWARD), forecasts, reasons=1)
    rows = from_json(records)
    assert list(rows[0]) == list(Predictions.columns(has_ids=True, reasons=1))
    assert [row["id"] for row in rows[::2]] == AWKWARD
    assert [row["reason_1"] or "" for row in rows[::2]] == AWKWARD
    assert (rows[0]["prediction"], rows[0]["probability"]) == (None, None)
    assert list(rows[4].values())[:5] == [100, "two\nlines", "a:x=1,y=2", 'y"es\n', 0.75]
    assert records.frame().to_dicts() == rows
    assert from_csv(records) == [["" if v is None else str(v) for v in r.values()] for r in rows]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_a_spreadsheet_finds_no_formula_in_csv(text):
    records = predictions(0, Texts.of([text]), {"m": forecast([1], ("no", text))})
    assert from_csv(records) == [["0", f"'{text}", "m", f"'{text}", "1.0"]]
    assert from_csv(Rows({"raw": str}, [{"raw": text}])) == [[f"'{text}"]]
    assert from_json(records)[0]["id"] == text


def test_signed_numbers_stay_numbers_in_csv():
    records = predictions(0, Texts.of(["-7"]), {"m": forecast([1], ("-1", "+1"))})
    assert from_csv(records) == [["0", "-7", "m", "+1", "1.0"]]


def numbers(*values):
    return Rows({"n": int}, [{"n": value} for value in values])


def numbers_in(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path)["n"].to_list()
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return (pl.read_csv if ".csv" in path.name else pl.read_ndjson)(data)["n"].to_list()


@pytest.mark.parametrize("name", ["o.csv", "o.csv.gz", "o.jsonl", "o.parquet"])
def test_a_resumed_sink_drops_what_followed_its_commit(name, tmp_path):
    path, spool = tmp_path / name, tmp_path / "spool"
    sink = open_sink(path, {"n": int}, None, spool)
    sink.write(numbers(1, 2))
    position = sink.commit()
    sink.write(numbers(666, 667, 668))
    sink.commit()
    sink.close()
    sink = open_sink(path, {"n": int}, position, spool)
    sink.write(numbers(3))
    sink.complete()
    sink.publish()
    sink.close()
    assert numbers_in(path) == [1, 2, 3]


def test_a_changed_output_is_not_resumed(tmp_path):
    path = tmp_path / "o.csv"
    sink = open_sink(path, {"n": int})
    sink.write(numbers(1))
    position = sink.commit()
    sink.publish()
    sink.close()
    path.write_text("n\n2\n3\n")
    with pytest.raises(InputError, match="not as the checkpoint left it"):
        open_sink(path, {"n": int}, position)
    assert path.read_text() == "n\n2\n3\n"


def test_two_runs_cannot_write_one_file(tmp_path):
    sink = open_sink(tmp_path / "o.csv", {"n": int})
    with pytest.raises(StreamClfError, match="another run is writing"):
        open_sink(tmp_path / "o.csv", {"n": int})
    sink.complete()
    sink.publish()
    sink.close()
    assert [path.name for path in tmp_path.iterdir()] == ["o.csv"]
