import codecs
import csv
import io
import random

import pytest
from reading_helpers import places, read_files, written

from stream_clf.connectors.fields import Fields
from stream_clf.connectors.files.reading import FileSource
from stream_clf.errors import InputError
from stream_clf.features.roles import Roles
from stream_clf.limits import MAX_COLUMNS, MAX_RECORD_BYTES

CLEAN = "age,pay,city,label\n31,1234.5,York,1\n45,0.25,,0\n,-7,Ely,1\n"
ROWS = [
    ({"age": 31, "pay": 1234.5, "city": "York"}, 1),
    ({"age": 45, "pay": 0.25}, 0),
    ({"pay": -7, "city": "Ely"}, 1),
]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "no last line break": CLEAN.strip(),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n,,\n"),
    "title": "Pay, by label\n\n" + CLEAN,
    "padded title": "Pay report,,,\nlabel,2024,,\n,,,\n" + CLEAN,
    "stated separator": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.50"'),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-7", "($7.00)"),
    "percent": CLEAN.replace("0.25", "25%"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "other case": CLEAN.replace("label", " LABEL"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.split())),
    "repeated header": CLEAN.replace("\n45", "\nage,pay,city,label\n45"),
    "missing spelled": CLEAN.replace("\n,", "\nNA,").replace(",,", ",NULL,"),
    "float labels": CLEAN.replace(",1\n", ",1.0\n"),
}


@pytest.mark.parametrize("kind", SAVED)
def test_reads_as_the_clean_file(read, kind):
    result = read(SAVED[kind])
    assert (result.rows, result.rejects) == (ROWS, [])


def test_empty_cells_are_missing(read):
    assert read("age,pay,y\n31,,1\n,2.5,0", label="y").rows == [({"age": 31}, 1), ({"pay": 2.5}, 0)]


def test_words_that_look_like_gaps_or_numbers_stay_categories(read):
    events = read('country,ip,slot,label\nNA,192.168.100.200,09:30,1\nUS,10.0.0.1,"1,5",0\n').events
    assert events[0] == {"country": "NA", "ip": "192.168.100.200", "slot": "09:30"}


def test_an_unclear_comma_is_noted(read):
    result = read('n,label\n"1,234",1\n999,0\n')
    assert result.events == [{"n": 1234}, {"n": 999}]
    assert "thousands separator" in result.notes[0]


def test_a_column_may_change_after_many_blocks(read, blocks_of):
    blocks_of(500)
    rows = ["7,x,1"] * 2000 + ["2.5,x,1", "N/A,3,1", "oops,4,1"] + ["y,5,1"] * 500 + ["8,z,1"]
    events = read("\n".join(["a,b,label", *rows])).events
    assert events[2000:2003] == [{"a": 2.5, "b": "x"}, {"b": 3}, {"a": "oops", "b": 4}]
    assert events[2003:] == [{"a": "y", "b": 5}] * 500 + [{"a": 8, "b": "z"}]


def test_the_matrix_holds_only_columns_with_numbers_and_tokens_are_in_key_order(tmp_path):
    path = written(tmp_path / "f.csv", "a,b,c,d,e,f,label\n1,x,y,,z,w,1\n")
    with FileSource(path, Fields()) as source:
        events = source.read().events
    assert events.columns.names.to_list() == ["a"]
    assert events.keys.tolist() == sorted(events.keys)


def test_bad_rows_are_rejected_with_their_lines(read):
    result = read('a,b,label\n1,"two\nlines",1\n1,2,3,4\n5,"open,1\n6,"x",0\n7,y')
    assert result.rows == [({"a": 1, "b": "two\nlines"}, 1), ({"a": 6, "b": "x"}, 0)]
    assert places(result) == ["line 4", "line 5", "line 7"]
    assert [reject.raw for reject in result.rejects] == [b"1,2,3,4", b'5,"open,1', b"7,y"]
    assert result.rejects[2].cause == "2 fields, but the header has 3"


def test_loose_quotes_are_text(read):
    events = read('t,label\n5" nail,1\n"Hi" she said,0\n"a \\"b\\" c",1\n').events
    assert [event["t"] for event in events] == ['5" nail', '"Hi" she said', 'a "b" c']


def test_bad_weights_and_times_are_rejected(read):
    rows = "id,t,w,label\n7.0,1700000000,2,1\n8,soon,1,1\n9,5,-1,1\n 12345678901234567891 ,6,,0\n"
    result = read(rows, id="id", time="t", weight="w")
    assert (result.ids, result.weights) == (["7", "12345678901234567891"], [2, 1])
    assert (result.times, result.events) == ([1700000000 * 10**6, 6 * 10**6], [{}, {}])
    assert places(result) == ["line 3", "line 4"]
    assert "'t' is 'soon'" in result.rejects[0].cause


def test_day_and_month_are_told_apart_or_asked_for(read):
    assert read("t,label\n01/02/1970,1\n13/02/1970,1\n", time="t").times[0] == 31 * 86400 * 10**6
    with pytest.raises(InputError, match=r"line 2.*--date-order"):
        read("t,label\n01/02/1970,1\n", time="t")
    assert read("t,label\n01/02/1970,1\n", time="t", date_order="mdy").times == [86400 * 10**6]


def test_several_label_fields_give_sets(read):
    result = read("x,b,a\n1,1,true\n2,0,0\n3,,\n4,2,0\n", label=("b", "a"))
    assert (result.labels, places(result)) == ([("a", "b"), (), None], ["line 5"])


def test_roles(read):
    roles = Roles(categorical=("ZIP",), drop=("x",))
    assert read("zip,x,label\n10.0,1,1\n", roles=roles).events == [{"zip": "10"}]


def test_files_may_differ_in_order_and_case(tmp_path):
    first = written(tmp_path / "1.csv", "a,b,label\n1,2,x\n")
    second = written(tmp_path / "2.csv", "Label;B;A\nx;2;1\n")
    assert read_files([first, second]).rows == [({"a": 1, "b": 2}, "x")] * 2


def test_separators_are_told_without_a_named_field(read):
    for text in ("a;b\n1,5;2,5\n1,5;2,5\n", "  a    b\n1.5  2.5\n 1.5 2.5 \n"):
        assert read(text, needs_label=False).events == [{"a": 1.5, "b": 2.5}] * 2


def test_no_header_and_no_label(read):
    assert read("1.5,2,x\n3,4,y\n", label="3").rows[0] == ({"1": 1.5, "2": 2}, "x")
    assert read("a,b\n1,2\n", needs_label=False).rows == [({"a": 1, "b": 2}, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,lable\n1,2\n", "did you mean 'lable'"),
        ("a,y\n1,2\n", "one of its fields: 'a', 'y'"),
        ("1.5,2,x\n3,4,y\n", "no header.*--label 3"),
        ("label,label\n1,2\n", "several columns"),
        ("", "is empty"),
        (b"PK\3\4\0\0\0\0", "workbook"),
        ("label" + ",a" * MAX_COLUMNS + "\n", "columns"),
        ("a" * (MAX_RECORD_BYTES + 9), "longer than 16 MiB"),
    ],
    ids=range(8),
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("size", [MAX_RECORD_BYTES + 1, 3 * MAX_RECORD_BYTES])
def test_a_huge_line_is_rejected_alone(read, size):
    result = read("a,label\n1,1\n" + "x" * size + ",1\n2,0\n3\n")
    assert (result.labels, places(result)) == ([1, 0], ["line 3", "line 5"])
    assert "longer than" in result.rejects[0].cause


@pytest.mark.parametrize("block", [1, 7, 100, 10_000])
def test_agrees_with_the_csv_module(read, blocks_of, block):
    rng = random.Random(block)

    def cell():
        if rng.random() < 0.6:
            return round(rng.gauss(0, 10 ** rng.randint(0, 7)), rng.randint(0, 9))
        return "k" + "".join(rng.choices('ab ,"\n\\é', k=rng.randint(0, 9))) + "k"

    events = [{name: cell() for name in "abcd"} for _ in range(150)]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["label", *"abcd"])
    writer.writeheader()
    writer.writerows({"label": 1, **event} for event in events)
    blocks_of(block)
    result = read(text.getvalue())
    assert (result.events, result.rejects) == (events, [])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
@pytest.mark.parametrize(("separator", "point"), [(",", "."), (";", ","), (",", ","), ("\t", ".")])
def test_wide_rows_agree_with_the_csv_module(read, separator, point, quoting, ending):
    rng = random.Random(f"{separator}{point}{quoting}{ending}")

    def word():
        letters = 'ab ,;"\n' if rng.random() < 0.05 else "ab,;"
        return "k" + "".join(rng.choices(letters, k=rng.choice([0, 3, 9, 70]))) + "k"

    def number():
        return round(rng.gauss(0, 10 ** rng.randint(0, 5)), rng.randint(0, 4))

    makers = {name: rng.choice([word, number, number]) for name in "abcdefghijklmnopqrst"}
    events = [{n: make() for n, make in makers.items() if rng.random() < 0.9} for _ in range(300)]
    text = io.StringIO()
    style = {"delimiter": separator, "quoting": quoting, "lineterminator": ending}
    writer = csv.DictWriter(text, ["label", *makers], **style)
    writer.writeheader()
    for event in events:
        commas = {n: str(v).replace(".", ",") for n, v in event.items() if point == ","}
        writer.writerow({"label": 1, **event, **commas})
    result = read(text.getvalue())
    assert (result.events, result.rejects) == (events, [])


def test_a_decimal_comma_is_text_in_a_column_that_began_with_words(read, blocks_of):
    blocks_of(2000)
    header, numbers = ";".join("abcdefghi") + ";word;label\n", "1,5;" * 9
    rows = [f"{numbers}{word};1\n" for word in ["x"] * 150 + ["7"] * 3000 + ["2,5"] * 5]
    assert read(header + "".join(rows)).events[-2]["word"] == "2,5"


def test_a_minus_may_follow_its_number(tmp_path):
    path = written(tmp_path / "f.csv", "a;label\n1.234,50-;1\n7-;0\n2,5;1\n")
    assert read_files(path).events == [{"a": -1234.5}, {"a": -7}, {"a": 2.5}]


def test_currency_signs_as_windows_saves_them(tmp_path):
    text = "amount;label\n19,37 €;a\n1\xa0113,61 €;b\n£5,00;a\n"
    result = read_files(written(tmp_path / "f.csv", text.encode("cp1252")))
    assert result.events == [{"amount": 19.37}, {"amount": 1113.61}, {"amount": 5}]
