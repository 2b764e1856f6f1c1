import bz2
import gzip
import itertools
import lzma
import os
import random
import struct
import sys

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from reading_helpers import plain, read_files, written

from stream_clf import saved
from stream_clf.connectors.fields import Fields
from stream_clf.connectors.files.reading import FileSource, parquet
from stream_clf.errors import InputError, UsageError

COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def table(numbers):
    return ("n,label\n" + "".join(f"{n},{n % 2}\n" for n in numbers)).encode()


def numbers(read):
    return [event["n"] for event in read.events]


@pytest.fixture
def files(tmp_path, blocks_of, monkeypatch):
    """The numbers below 2,000 in files of several kinds."""
    blocks_of(400)
    monkeypatch.setattr(parquet, "_CELLS_PER_BATCH", 1)
    columns = {"n": range(600, 1800), "label": [0] * 1200}
    pq.write_table(pa.table(columns), tmp_path / "c.parquet", row_group_size=300)
    lines = "".join(f'{{"n":{n},"label":1}}\n' for n in range(1800, 2000))
    return [
        written(tmp_path / "a.csv", b"\xef\xbb\xbf" + table(range(300)).strip()),
        written(tmp_path / "empty.csv", table([])),
        written(tmp_path / "b.csv.gz", gzip.compress(table(range(300, 600)))),
        tmp_path / "c.parquet",
        written(tmp_path / "d.jsonl", lines),
    ]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_whole_or_refused(read, suffix):
    text = table(range(5000))
    packed = COMPRESSORS[suffix](text[:999]) + COMPRESSORS[suffix](text[999:])
    assert numbers(read(packed, f"f.csv.{suffix}")) == list(range(5000))
    for cut in (3, len(packed) // 2):
        with pytest.raises(InputError, match="cut short"):
            read(packed[:-cut], f"f.csv.{suffix}")


@pytest.mark.parametrize("share", [None, (1, 3)])
def test_resumes_after_every_batch(files, share):
    everything, seen = numbers(read_files(files, share=share)), []
    with FileSource(files, Fields(), share=share) as source:
        for batch in itertools.chain([None], source, [None]):
            seen += numbers(plain([batch] if batch else []))
            position = saved.loads(saved.dumps(source.position()))
            assert seen + numbers(read_files(files, share=share, position=position)) == everything
        assert source.bytes_done == source.bytes_total


def test_changed_input_is_refused_and_appended_input_is_read(files):
    with FileSource(files, Fields()) as source:
        assert len(plain(source).rows) == 2000
    with files[-1].open("a") as file:
        file.write('{"n":-1}\n')
    os.utime(files[0])
    assert numbers(read_files(files, position=source.position())) == [-1]
    with pytest.raises(InputError, match="other files"):
        read_files(files[:1], position=source.position())
    pq.write_table(pa.table({"n": [1], "label": [0]}), files[3].with_name("other"))
    changes = {0: table(range(301)), 3: files[3].with_name("other").read_bytes()}
    changes[4] = files[4].read_bytes().replace(b"1900", b"1901")
    for index, content in changes.items():
        original = files[index].read_bytes()
        written(files[index], content)
        with pytest.raises(InputError, match="has changed"):
            read_files(files, position=source.position())
        written(files[index], original)


@pytest.mark.parametrize("parts", [2, 3, 7, 40])
def test_shares_hold_each_record_once(files, parts):
    shares = [numbers(read_files(files, share=(part, parts))) for part in range(parts)]
    assert list(itertools.chain(*shares)) == list(range(2000))
    halves = [len(read_files(files[:1], share=(part, 2)).rows) for part in range(2)]
    assert min(halves) > 120


def test_a_split_never_cuts_a_quoted_line_break(tmp_path, blocks_of):
    blocks_of(400)
    broken = b'"' + b"1,1\n" * 400 + b'",1\n'
    late = written(tmp_path / "late.csv", table(range(200)) + broken)
    with pytest.raises(InputError, match="quoted line break"):
        read_files(late, share=(0, 2))
    early = written(tmp_path / "early.csv", b'n,label\n"a\nb",1\n' + broken)
    assert sum(len(read_files(early, share=(part, 2)).rows) for part in range(2)) == 2


def test_a_slow_pipe_gives_what_has_come(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", 0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        with FileSource("-", Fields()) as source:
            pipe.write(b"n,label\n1,a\n2,")
            assert numbers(plain([source.read()])) == [1]
            assert len(source.read(timeout=0.01)) == 0
            pipe.write(b"b\n")
            assert plain([source.read()]).rows == [({"n": 2}, "b")]
            assert source.bytes_total is None


def test_urls(files):
    for path in files:
        fsspec.filesystem("memory").pipe(f"/logs/{path.name}", path.read_bytes())
    urls = [f"memory://logs/{path.name}" for path in files]
    assert [n for i in range(3) for n in numbers(read_files(urls, share=(i, 3)))] == list(
        range(2000)
    )
    with pytest.raises(InputError) as refusal:
        read_files("memory://me:secret@logs/none.csv?token=secret")
    assert "secret" not in str(refusal.value)


def test_wrong_paths_and_formats(files):
    with pytest.raises(InputError, match=r"did you mean .*a\.csv"):
        read_files(files[0].with_suffix(".cvs"))
    with pytest.raises(InputError, match="folder"):
        read_files(files[0].parent)
    with pytest.raises(UsageError, match="did you mean 'jsonl'"):
        read_files(files, format="json")


def test_the_state_loader_refuses_damage_and_survives_forgery():
    tree = {"a": np.arange(6.0).reshape(2, 3), 1: (b"xy", [None, "s", 2.5]), "e": np.empty(0, "i8")}
    data, rng = saved.dumps(tree), random.Random(0)
    assert repr(saved.loads(data)) == repr(tree)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(InputError):
                saved.loads(damaged)
    header = data[32 : 32 + struct.unpack_from("<Q", data, 24)[0]]
    pieces = [b"", b"-1", b"1e99", b"9" * 30, b"null", b"[]", b"{}", b'"x"', b"[" * 5000, b"true"]
    refused = 0
    for _ in range(5000):
        at = rng.randrange(len(header))
        forged = header[:at] + rng.choice(pieces) + header[at + rng.randint(0, 7) :]
        body = data[:24] + struct.pack("<Q", len(forged)) + forged + data[32 + len(header) : -16]
        try:
            saved.loads(body + xxhash.xxh3_128_digest(body))
        except InputError:
            refused += 1
    assert refused > 2500
