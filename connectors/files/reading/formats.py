"""The formats that can be read, and how a file's format is told."""

import importlib
import re
from typing import Any, NamedTuple

from stream_clf.errors import UsageError, suggestion


class Format(NamedTuple):
    reader: str
    """`module.Class` in this package: a subclass of `FileReader`."""
    suffixes: tuple[str, ...]
    opening: bytes
    """A pattern for how such a file starts. The first format that matches is taken."""


_COMMENTS = rb"(?:\s*+[%#].*+)*+\s*+"
FORMATS = {
    "parquet": Format("parquet.ParquetFile", (".parquet", ".pq", ".parq"), rb"PAR1[\0-\x1f]"),
    "arff": Format("arff.ArffFile", (".arff",), _COMMENTS + rb"(?i:@relation|@attribute)"),
    "jsonl": Format("jsonl.JsonFile", (".jsonl", ".ndjson", ".json"), rb'\s*+(\[\s*+)?\{\s*["}]'),
    "vw": Format(
        "pairs.VowpalWabbitFile", (".vw",), _COMMENTS + rb"([-+.,\d]+[ \t]+)+[^\s|]*[ \t]*\||\|"
    ),
    "libsvm": Format(
        "pairs.LibsvmFile",
        (".libsvm", ".svm", ".svmlight"),
        rb"(?m)" + _COMMENTS + rb"([-+.,\d]+\s+)*(qid|\d+):[-+.\deE]+(\s|$)",
    ),
    "csv": Format("csv.CsvFile", (".csv", ".tsv", ".tab", ".psv"), rb""),
}

_COMPRESSION_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$")


def check_format(format: str | None) -> None:
    if format is not None and format not in FORMATS:
        cure = suggestion(format, FORMATS) or f"; use one of {', '.join(FORMATS)}"
        raise UsageError(f"there is no format {format!r}{cure}")


def reader_class(format: str | None, name: str, opening: bytes) -> Any:
    """The reader for a stated format, or else for the file's suffix, or else for its opening."""
    name = _COMPRESSION_SUFFIX.sub("", name.lower())
    by_suffix = (f for f in FORMATS.values() if name.endswith(f.suffixes))
    by_opening = (f for f in FORMATS.values() if re.match(f.opening, opening))
    chosen = FORMATS[format] if format else next(by_suffix, None) or next(by_opening)
    module, _, class_name = chosen.reader.partition(".")
    return getattr(importlib.import_module(f".{module}", __package__), class_name)
