import datetime as dt
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading_helpers import places, plain, read_files, written

from stream_clf.connectors.decoding import JsonDecoder
from stream_clf.connectors.fields import Fields
from stream_clf.connectors.files.reading import json_records
from stream_clf.errors import InputError
from stream_clf.features.roles import Roles
from stream_clf.features.texts import Texts
from stream_clf.limits import MAX_RECORD_BYTES

ARFF = """% made by hand
@RELATION r
@attribute a numeric
@attribute 'b c' REAL
@attribute class {x, 'y'}
@data

1,?,x,
{1 4, 2 y}
% a comment
{}
"""
SAMPLES = {
    "f.csv": 'n;t;label\n1,5;"a ""b""\nc";x\nNA;true;y\n1.234,5;;x\n',
    "f.jsonl": '{"a":{"b":[1,"x"]},"label":1}\n\n{"t":"two words","label":"0"}\n',
    "f.json": '[{"a":1,"label":"]"},\n {"b":"\\"{","label":2}]',
    "f.arff": ARFF.replace("class", "label"),
    "f.libsvm": "+1 qid:3 1:0.5 7:-2 # c\n-1 2:1e3\n",
    "f.vw": "1 2 'id|n a b:2 |m:3 c\n-1 | x:0.5 k:v\n",
}


def test_arff(read):
    result = read(ARFF, "f.arff")
    assert result.rows == [({"a": 1}, "x"), ({"a": 0, "b c": 4}, "y"), ({"a": 0, "b c": 0}, "x")]
    result = read(ARFF + "1,2\n1,2,x,4\n{9 1}\n1,2,'x\n{0 1\n{0 1,0 2}\n", "f.arff")
    assert places(result) == [f"line {line}" for line in range(12, 18)]


def test_arff_declarations_and_weights(read):
    header = "@relation r\n@attribute day {1,2}\n@attribute t string\n@attribute y {p,n}\n@data\n"
    result = read(header + "2,'it\\'s, 5%',p,{3}\n{2 n},{0.5}\n1,k,p % why\n", "data")
    assert result.events == [{"day": "2", "t": "it's, 5%"}, {"day": "1"}, {"day": "1", "t": "k"}]
    assert (result.labels, result.weights) == (["p", "n", "p"], [3, 0.5, 1])


def test_wide_sparse_arff_stays_sparse(read):
    header = "".join(f"@attribute w{i} numeric\n" for i in range(5000))
    result = read(header + "@attribute c {n,p}\n@data\n{7 2}\n{9 1,5000 p}\n", "f.arff")
    assert result.rows == [({"w7": 2}, "n"), ({"w9": 1}, "p")]


def test_many_short_sparse_rows_come_in_bounded_blocks(read):
    header = "".join(f"@attribute w{i} string\n" for i in range(250))
    assert len(read(header + "@attribute c {n}\n@data\n" + "{}\n" * 9000, "f.arff").rows) == 9000


def test_libsvm(read):
    result = read(SAMPLES["f.libsvm"] + "3:1\n1 2\n1 2:x\n0\n", "data")
    assert result.rows == [({"1": 0.5, "7": -2}, 1), ({"2": 1000}, -1), ({"3": 1}, None), ({}, 0)]
    assert places(result) == ["line 4", "line 5"]
    assert read("3,1 1:1\n2 1:1\n", "data").labels == [(1, 3), (2,)]


def test_vowpal_wabbit(read):
    result = read(SAMPLES["f.vw"] + "t2|n a a:1\n1 a b\n1:0.5 2:1 | a\n", "data")
    assert result.rows == [
        ({"n.a": 1, "n.b": 2, "m.c": 3}, 1),
        ({"x": 0.5, "k": "v"}, -1),
        ({"n.a": 2}, None),
    ]
    assert (result.weights, result.ids) == ([2, 1, 1], ["id", "", "t2"])
    assert places(result) == ["line 4", "line 5"]
    roles = Roles(drop=("n",), categorical=("x",))
    assert read(SAMPLES["f.vw"], "f.vw", roles=roles).events == [{"m.c": 3}, {"x": "0.5", "k": "v"}]


def test_bare_words_are_categories_unless_they_are_counted(read, tmp_path):
    result = read("1 |n a b 7 k=v |m:2 c | w j=5\n", "f.vw")
    assert result.events == [{"n": ["a", "b"], "n.7": 1, "n.k": "v", "m.c": 2, "": "w", "j=5": 1}]
    [[record]] = (block.records for block in json_records(tmp_path / "f.vw"))
    assert read(record, "f.jsonl").rows == result.rows


def test_json_as_it_is_saved(read):
    objects = [{"a": 1, "Label": "x"}, {"a": {"b": "]}"}, "Label": "y"}]
    spread = "\n".join(json.dumps(o, indent=2) for o in objects)
    wrapped = json.dumps(
        {"count": 2, "about": {"of": [{"name": "label"}]}, "data": objects}, indent=1
    )
    for text in (json.dumps(objects), json.dumps(objects, indent=2), spread, wrapped):
        assert read(text, "f.json").rows == [({"a": 1}, "x"), ({"a.b": "]}"}, "y")]
    with pytest.raises(InputError, match="cut short"):
        read(json.dumps(objects)[:-1], "f.json")


def test_json_fields_may_come_late_and_lines_may_be_broken(read, blocks_of):
    blocks_of(300)
    result = read('{"a":1}\n' * 500 + '{"a":\n{"a":"x","b":2,"label":1}\n', "f.jsonl")
    assert (result.rows[-1], places(result)) == (({"a": "x", "b": 2}, 1), ["line 501"])
    for name, message in (("lable", "did you mean 'lable'"), ("y", "one of its fields: 'y'")):
        with pytest.raises(InputError, match=message):
            read(f'{{"{name}":1}}\n', "f.jsonl")


def parquet_sample(path, nested):
    table = {
        "n": pa.array([1, None], pa.int8()),
        "f": pa.array([0.5, float("nan")], pa.float32()),
        "b": [True, None],
        "s": pa.array(["x", "7"]).dictionary_encode(),
        "o": [{"k": 2, "t": None}, {"k": 3, "t": "v"}],
        "t": pa.array(
            [dt.datetime(1970, 1, 2), dt.datetime(1970, 1, 3)], pa.timestamp("ns", "UTC")
        ),
        "label": [1.0, None],
    }
    pq.write_table(pa.table(table | ({"l": [["p", "q"], None]} if nested else {})), path)
    return path


@pytest.mark.parametrize("nested", [False, True])
def test_parquet(tmp_path, nested):
    result = read_files(parquet_sample(tmp_path / "data", nested), time="t")
    first = {"n": 1, "f": 0.5, "b": 1, "s": "x", "o.k": 2} | ({"l": ["p", "q"]} if nested else {})
    assert result.rows == [(first, 1), ({"s": 7, "o.k": 3, "o.t": "v"}, None)]
    assert result.times == [86400 * 10**6, 2 * 86400 * 10**6]


PARQUET_COLUMNS = {
    "half": (pa.array([1.5, None], pa.float32()).cast(pa.float16()), [1.5, None]),
    "unsigned": (pa.array([2**63, 1], pa.uint64()), [2.0**63, 1]),
    "decimal": (pa.array([Decimal("1.25"), None]), [1.25, None]),
    "date": (pa.array([dt.date(2024, 3, 1), None]), ["2024-03-01", None]),
    "dictionary": (pa.array(["a", None]).dictionary_encode(), ["a", None]),
    "view": (pa.array(["a", "b"], pa.string_view()), ["a", "b"]),
    "bytes": (pa.array([b"a", b"\xff"]), ["a", "0xff"]),
    "moment": (pa.array([dt.datetime(2024, 3, 1, 9, 30), None]), ["2024-03-01T09:30:00", None]),
    "nothing": (pa.nulls(2), [None, None]),
    "code": (pa.array([5.0, 6.5]), ["5", "6.5"]),
}


@pytest.mark.parametrize("metadata", [None, {"comment": "as Spark writes"}])
@pytest.mark.parametrize("name", PARQUET_COLUMNS)
def test_parquet_column_types(tmp_path, name, metadata):
    column, expected = PARQUET_COLUMNS[name]
    fields = [pa.field(name, column.type, metadata=metadata), pa.field("label", pa.int64())]
    pq.write_table(pa.table([column, [-(2**63), 10]], pa.schema(fields)), tmp_path / "f")
    result = read_files(tmp_path / "f", roles=Roles(categorical=("code",) * (name == "code")))
    assert [event.get(name) for event in result.events] == expected
    assert result.labels == [-(2**63), 10]


def test_binary_ids_stay_apart_in_files_and_as_keys(tmp_path):
    ids = [number.to_bytes(8) for number in (1, 2, 256, 65, 65 << 8, 2**64 - 1)]
    table = pa.table({"id": pa.array([*ids, None], pa.binary(8)), "label": [1] * 7})
    pq.write_table(table, tmp_path / "f")
    expected = [f"0x{each.hex()}" for each in ids]
    assert read_files(tmp_path / "f", id="id").ids == [*expected, ""]
    batch, _ = JsonDecoder(Fields()).decode(Texts.of(["{}"] * 7), str, Texts.of([*ids, "é"]))
    assert batch.ids.to_list() == [*expected, "é"]


def test_the_parts_of_an_export_in_folders(tmp_path):
    table = pa.table({"country": ["NO", "PE"], "label": [1, 0]})
    pq.write_to_dataset(table, tmp_path, ["country"])
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(InputError, match=r"as in .*/\*/\*\.parquet$"):
        read_files(tmp_path)
    [note] = read_files(sorted(tmp_path.glob("*/*.parquet"))).notes
    assert "named by 'country'" in note


def test_a_parquet_row_that_is_too_long_is_rejected_alone(tmp_path):
    texts = ["a", "b" * (MAX_RECORD_BYTES + 1), "c"]
    pq.write_table(pa.table({"s": texts, "n": [1, 2, 3], "label": [4, 5, 6]}), tmp_path / "f")
    result = read_files(tmp_path / "f")
    assert result.rows == [({"s": "a", "n": 1}, 4), ({"s": "c", "n": 3}, 6)]
    assert places(result) == ["row 2"]


def test_parquet_rejects_and_damage(tmp_path):
    path = parquet_sample(tmp_path / "f.parquet", nested=True)
    assert places(read_files(path, weight="s")) == ["row 1"]
    with pytest.raises(InputError, match="cut short"):
        read_files(written(path, path.read_bytes()[:-9]))


def test_six_formats_give_the_same_events(tmp_path):
    rng = random.Random(0)
    rows = [({name: rng.gauss(0, 9) for name in "123"}, rng.choice([-1, 1])) for _ in range(99)]
    cells = "".join(",".join(map(str, [*x.values(), y])) + "\n" for x, y in rows)
    pairs = [(y, " ".join(f"{k}:{v}" for k, v in x.items())) for x, y in rows]
    texts = {
        "csv": "1,2,3,label\n" + cells,
        "arff": "".join(f"@attribute {n} real\n" for n in [*"123", "label"]) + "@data\n" + cells,
        "jsonl": "".join(json.dumps(x | {"label": y}) + "\n" for x, y in rows),
        "libsvm": "".join(f"{y} {x}\n" for y, x in pairs),
        "vw": "".join(f"{y} | {x}\n" for y, x in pairs),
    }
    pq.write_table(pa.Table.from_pylist([x | {"label": y} for x, y in rows]), tmp_path / "parquet")
    for path in [tmp_path / "parquet", *(written(tmp_path / k, v) for k, v in texts.items())]:
        assert read_files(path).rows == read_files(path, format=path.name).rows == rows


@pytest.mark.parametrize("name", [*SAMPLES, "f.parquet"])
def test_records_as_json_decode_to_the_same_events(tmp_path, name):
    path = tmp_path / name
    written(path, SAMPLES[name]) if name in SAMPLES else parquet_sample(path, nested=True)
    records = Texts.of(record for block in json_records(path) for record in block.records)
    fields = Fields(id="tag", weight="importance") if name == "f.vw" else Fields()
    decoded, expected = plain([JsonDecoder(fields).decode(records, str)[0]]), read_files(path)
    assert (decoded.rows, decoded.ids, decoded.weights) == (
        expected.rows,
        expected.ids,
        expected.weights,
    )


def damaged(rng, text):
    data = bytearray(text)
    for _ in range(rng.randint(1, 12)):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 3)] = rng.choices(
            b"\"',;:|{}[]\\\n\r \t%#-.e19\xff\xe2", k=rng.randint(0, 3)
        )
    return bytes(data)


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_lose_nothing_whatever_the_block_size(read, blocks_of, name):
    rng, sample = random.Random(name), SAMPLES[name].encode()
    header, body = b"", sample
    if name in ("f.csv", "f.arff"):
        at = sample.index(b"\n", sample.find(b"@data") + 1) + 1
        header, body = sample[:at], sample[at:]
    elif name == "f.json":
        header, body = b"[", sample[1:-1] + b","
    for _ in range(60):
        content = header + body * 12 + damaged(rng, body * 4) + b"]" * (name == "f.json")
        results = []
        for block in (rng.randint(1, 40), 10_000):
            blocks_of(block, head=len(header + body * 10))
            try:
                results.append(result := read(content, name))
            except InputError as error:
                assert "array never closes" in str(error)
        assert results[:1] == results[1:], content
        if name not in ("f.csv", "f.json"):
            comment = {"f.arff": b"%", "f.jsonl": b"\0"}.get(name, b"#")
            lines = [line.strip() for line in content[len(header) :].split(b"\n")]
            records = sum(line[:1] not in (b"", comment) for line in lines)
            assert len(result.rows) + len(result.rejects) == records, content


def test_csv_lines_are_all_accounted_for(read):
    rng = random.Random(5)
    for _ in range(100):
        body = damaged(rng, b"1.5,x y,1\n-2,,0\n" * 6).replace(b'"', b"")
        result = read(b"a,b,label\n" + b"1,x,1\n" * 30 + body)
        lines = sum(bool(line.strip(b", \t\r")) for line in body.split(b"\n"))
        assert len(result.rows) + len(result.rejects) == 30 + lines, body


@pytest.mark.parametrize("name", [*SAMPLES, "f.parquet"])
def test_damaged_headers_give_events_or_a_message(tmp_path, read, name):
    rng, refused = random.Random(name), 0
    sample = (
        SAMPLES[name].encode()
        if name in SAMPLES
        else parquet_sample(tmp_path / "p", True).read_bytes()
    )
    for _ in range(150):
        try:
            refused += bool(read(damaged(rng, sample), name).rejects)
        except InputError as error:
            refused += 1
            assert name in str(error)
    assert refused > 30


def test_a_dotted_name_that_begins_as_the_label_does_is_a_feature(tmp_path):
    texts = {"f.csv": "label.source,label\n2,1\n", "f.jsonl": '{"label.source":2,"label":1}'}
    for name, text in texts.items():
        assert read_files(written(tmp_path / name, text)).rows == [({"label.source": 2}, 1)]
