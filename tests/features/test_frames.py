"""Columns that are read from their buffers give what their rows give."""

import datetime
import decimal
import gc
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from streams import learned

from stream_clf import InputError, LogisticRegression, saved
from stream_clf.connectors import replay
from stream_clf.features.mappings import events_of
from stream_clf.features.roles import Roles

TEXTS = ["a", "é ü", "", " 1.5", "N/A", "true", "New York", "a text of more than twelve bytes"]
WHOLE_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
CHOICES = {
    **{kind: ([0, 3, np.iinfo(kind).min, np.iinfo(kind).max], kind) for kind in WHOLE_TYPES},
    "double": ([0.1, -2.0, np.nan, np.inf], "double"),
    "single": ([0.1, -2.0], "float"),
    "flag": ([True, False], "bool"),
    "nothing": ([None], "null"),
    **{kind: (TEXTS, kind) for kind in ("string", "large_string", "string_view")},
    "coded": (TEXTS, pa.dictionary(pa.int8(), pa.string())),
}
ODD_CHOICES = {
    "day": ([datetime.date(2026, 1, 2)], "date32"),
    "price": ([decimal.Decimal("1.25")], pa.decimal128(5, 2)),
    "embedding": ([[0.1, 0.7], [None, 1e-3]], pa.list_(pa.float32())),
    "wait": ([datetime.timedelta(days=1, milliseconds=250)], pa.duration("us")),
    "hash": ([b"\0\1", b"\1\0", b"text"], "binary"),
    "tags": ([["x", "y"], []], pa.list_(pa.string())),
}


def table_of(choices, count, nulls=True):
    rng = random.Random(0)
    return pa.table(
        {
            name: pa.array(rng.choices(values + [None] * nulls, k=count), kind)
            for name, (values, kind) in choices.items()
        }
    )


def in_pieces(table):
    return pa.concat_tables([table[:5], table[5:5], table[5:77], table[77:]])


def assert_learned_as(frame, xs, size, **roles):
    labels, model = np.arange(len(xs)) % 3, LogisticRegression(**roles)
    expected = learned(LogisticRegression(**roles), zip(xs, labels.tolist(), strict=True))
    for start in range(0, len(xs), size):
        model.learn_many(frame[start : start + size], labels[start : start + size])
    assert saved.dumps(model.snapshot()) == saved.dumps(expected.snapshot())
    for start in (0, 7):
        chances = model.predict_proba_many(frame[start : start + 7])
        by_event = [list(model.predict_proba_one(x).values()) for x in xs[start : start + 7]]
        assert np.asarray(chances).tolist() == by_event


@pytest.mark.parametrize("size", [1, 37, 3000])
@pytest.mark.parametrize("convert", [pa.table, in_pieces, pl.DataFrame, pa.Table.to_pandas])
@pytest.mark.parametrize(
    "choices",
    [CHOICES, CHOICES | ODD_CHOICES, dict.fromkeys("abc", CHOICES["double"])],
    ids=["plain", "odd", "doubles"],
)
def test_columns_of_every_type(choices, convert, size):
    table = table_of(choices, 60 if size == 1 else 2500)[3:]
    assert_learned_as(convert(table), table.to_pylist(), size)


@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pa.Table.to_pandas])
@pytest.mark.parametrize("categorical", [["int8", "int64", "string"], ["flag", "uint64"]])
def test_columns_with_roles(categorical, convert, size):
    table = table_of(CHOICES | ODD_CHOICES, 100, nulls=False)
    roles = {"categorical": categorical, "text": "coded", "drop": list(ODD_CHOICES)}
    assert_learned_as(convert(table), table.to_pylist(), size, **roles)


@pytest.mark.parametrize("size", [1, 50, 400])
def test_columns_that_only_pandas_has(size):
    frame = pd.DataFrame(
        {
            0: np.arange(400),
            "objects": pd.Series(["a", None, np.nan, "7"] * 100, dtype=object),
            "masked": pd.array([1, None] * 200, "Int32"),
            "half": np.linspace(0, 1, 400),
        }
    )
    mixed = frame.assign(mixed=pd.Series([1, "a", 2.5, True] * 100, dtype=object))
    for each in (frame, frame[::-1], frame[[0, "half"]], mixed):
        assert_learned_as(each, each.to_dict("records"), size)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::2], np.s_[::-1], np.s_[9:, ::-1]])
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_views_of_arrays_by_columns(view, dtype):
    values = np.asfortranarray(np.random.default_rng(0).normal(size=(1001, 170)), dtype)[view]
    assert_learned_as(values, [dict(enumerate(row)) for row in values.tolist()], 2000)


@pytest.mark.parametrize("size", [1, 3000])
def test_sparse_entries_in_one_column_add_up(size):
    rng = np.random.default_rng(0)
    columns = (10 ** rng.uniform(0, 9, 2000 * 9)).astype(int) - 1
    parts = np.ones(len(columns)), columns, np.arange(2001) * 9
    xs = [{c: row.count(c) for c in row} for row in columns.reshape(-1, 9).tolist()]
    assert_learned_as(sparse.csr_array(parts, (2000, 10**9)), xs, size)


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pa.Table.to_pandas])
def test_threads_may_read_one_frame(convert):
    frame, labels = convert(in_pieces(table_of(CHOICES, 300))), np.arange(300) % 2

    def model_of_it(_):
        model = LogisticRegression()
        for _ in range(20):
            model.learn_many(frame, labels)
        return saved.dumps(model.snapshot())

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(model_of_it, range(8)))) == 1


def test_an_endless_text_is_refused_with_its_row():
    model = LogisticRegression()
    with pytest.raises(InputError, match="event 1 is refused: longer than"):
        model.learn_many(pl.DataFrame({"note": ["a", "b" * (2**24 + 1)]}), [0, 1])
    assert model.classes == []


def test_a_batch_is_not_kept_alive():
    model, values = LogisticRegression(), np.ones((9, 2))
    before, reference = pa.total_allocated_bytes(), weakref.ref(values)
    for frame in (values, table_of(CHOICES, 9)):
        model.learn_many(frame, [0, 1, 2] * 3)
        model.predict_many(frame)
    del values, frame
    gc.collect()
    assert reference() is None
    assert pa.total_allocated_bytes() <= before


def test_one_row_of_mixed_numbers_keeps_its_categories():
    frame = pd.DataFrame({"user": 2**60 + np.arange(20), "flag": [True, False] * 10, "size": 0.5})
    assert_learned_as(frame, frame.to_dict("records"), 1, categorical=["user", "flag"])


def test_a_sparse_vector_is_no_table():
    with pytest.raises(InputError, match="events by features"):
        LogisticRegression().learn_many(sparse.csr_array(np.eye(3))[0], [0, 1, 2])


@pytest.mark.parametrize("rows", [1, 10, 1000])
@pytest.mark.parametrize("second", [2.0, "text"])
def test_two_columns_of_one_name_are_refused(rows, second):
    columns = [[1.0] * rows, [second] * rows]
    by_pandas = pd.DataFrame(zip(*columns, strict=True), columns=["a", "a"])
    for frame in (by_pandas, pa.table(columns, ["a", "a"])):
        with pytest.raises(InputError, match="several columns named 'a'"):
            LogisticRegression().learn_many(frame, [0] * rows)


@pytest.mark.parametrize(
    "names",
    [[*CHOICES, "day", "tags", "embedding"], [*CHOICES, *ODD_CHOICES], ["price", "hash"]],
    ids=["through polars", "through Python", "flat"],
)
def test_a_parquet_file_reads_as_its_rows(names, tmp_path):
    table = table_of({name: (CHOICES | ODD_CHOICES)[name] for name in names}, 300)
    pq.write_table(table.append_column("label", [[0, 1] * 150]), tmp_path / "f.parquet")
    by_row = learned(LogisticRegression(), zip(table.to_pylist(), [0, 1] * 150, strict=True))
    assert replay(tmp_path / "f.parquet", "logistic").model.weights == by_row.weights


@pytest.mark.parametrize("categorical", [None, "a"])
@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical([3, None, 10**17]),
        pd.cut([1, 5, 9], 2),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.to_timedelta([1.5, None, 1e5], "s"),
        pd.Series([decimal.Decimal("0.1"), None, decimal.Decimal("Infinity")]),
        pd.Series([b"\0\1", b"\1\0", "text"]),
        pd.Series([2.5, "two words", False]),
        pd.Series([(1, 2), None, ("a",)]),
        pd.Series([datetime.date(2024, 3, 1), pd.NaT, np.nan]),
        pd.Series([None, None, None]),
        pd.Series([True, 1, 1.0], dtype=object),
        pd.Series([*map(pd.Timestamp, ["2024-03-01 12:00Z", "2024-03-01 13:00+01:00"]), None]),
        pd.Series([np.datetime64("2024-03-01T09:00", "ns"), "never", None], dtype=object),
    ],
    ids=range(13),
)
def test_a_pandas_column_of_any_values(column, categorical):
    frame = pd.DataFrame({"a": column, "b": ["x", "y", "z"]}).iloc[[0, 1, 2] * 20]
    assert_learned_as(frame, frame.to_dict("records"), 60, categorical=categorical)


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("at", datetime.datetime(2026, 1, 2), pa.timestamp("us", "+05:30")),
        ("sum", decimal.Decimal("1.5"), pa.decimal256(50, 2)),
        ("view", ["a", "b"], pa.list_view(pa.string())),
        ("*", [0.5], pa.list_(pa.float32())),
        ("pattern", {"^a$": 1.5, "b": 2.0}, pa.struct({"^a$": "f8", "b": "f8"})),
        ("wild", [np.inf, 1.0], pa.list_(pa.float64())),
        ("deep", [{"a": [-np.inf]}], pa.list_(pa.struct({"a": pa.list_(pa.float64())}))),
    ],
)
def test_columns_that_polars_would_refuse_or_change(name, value, kind, tmp_path):
    table = pa.table({name: pa.array([value] * 300, kind), "tags": [["p"], ["q"]] * 150})
    assert_learned_as(table, table.to_pylist(), 300)
    pq.write_table(table.append_column("label", [[0, 1] * 150]), tmp_path / "f.parquet")
    by_row = learned(LogisticRegression(), zip(table.to_pylist(), [0, 1] * 150, strict=True))
    replayed = replay(tmp_path / "f.parquet", "logistic").model
    assert (replayed.weights, replayed.counts) == (by_row.weights, by_row.counts)


def test_an_enum_beside_a_list():
    rates = pl.Series(["Fixed", "Floating"] * 150, dtype=pl.Enum(["Fixed", "Floating"]))
    frame = pl.DataFrame({"rate": rates, "tags": [["p"], ["q"]] * 150})
    assert_learned_as(frame, frame.to_dicts(), 300)


@pytest.mark.parametrize("categorical", [None, "sum"])
@pytest.mark.parametrize("convert", [pa.table, pa.record_batch, pl.DataFrame])
def test_decimals_are_their_nearest_floats(convert, categorical):
    rng = random.Random(0)
    sums = [decimal.Decimal(rng.randrange(10**9)).scaleb(-4) for _ in range(299)] + [None]
    columns = {"sum": pa.array(sums, pa.decimal128(20, 4)), "shop": pa.array(["p", "q"] * 150)}
    assert_learned_as(convert(columns), pa.table(columns).to_pylist(), 300, categorical=categorical)


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pd.DataFrame])
def test_infinity_can_be_a_category(convert):
    columns = {"a": [np.inf, -np.inf, 1.5] * 100}
    assert_learned_as(convert(columns), [{"a": a} for a in columns["a"]], 300, categorical="a")


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pd.DataFrame])
def test_a_name_that_arrow_cannot_carry_is_refused(convert):
    with pytest.raises(InputError, match="NUL"):
        LogisticRegression().learn_many(convert({"a\0b": ["x", "y"]}), [0, 1])


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pa.Table.to_pandas])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_times_are_the_same_categories_in_rows_frames_and_files(unit, zone, convert, tmp_path):
    day = datetime.datetime(2026, 1, 2)
    moments = [day, day.replace(hour=9), day.replace(microsecond=250_000)]
    clocks = [moment.time() for moment in moments]
    table = table_of({"at": (moments, pa.timestamp(unit, zone)), "on": (clocks, "time64[us]")}, 300)
    assert_learned_as(convert(table), table.to_pylist(), 300)
    assert_learned_as(convert(table.select(["at"])), table.select(["at"]).to_pylist(), 300)
    pq.write_table(table.append_column("label", [[0, 1] * 150]), tmp_path / "f.parquet")
    by_row = learned(LogisticRegression(), zip(table.to_pylist(), [0, 1] * 150, strict=True))
    assert replay(tmp_path / "f.parquet", "logistic").model.weights == by_row.weights


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("2024-03-31 09:30:00.250Z", "2024-03-31T09:30:00.25+00:00"),
        ("2024-03-31T09:30:00.000000001-0330", "2024-03-31T09:30:00-03:30"),
        ("2024-03-31 09:30:00+02", "2024-03-31T09:30:00+02:00"),
        ("2024-03-31 00:00:00.0", "2024-03-31"),
        ("00:00:00.000", "00:00:00"),
        *((text, text) for text in ("09:30:00Z", "1a:2b:3c.0", "00:11:22:33:44:55", "09:30")),
        *((text, text) for text in ("2024-03-31T09:30:00-00123", "2024-03-31T09:30:00-ab")),
    ],
)
def test_a_time_has_one_spelling(text, category):
    assert list(events_of([{"at": text}], Roles()).to_dicts()) == [{"at": category}]
