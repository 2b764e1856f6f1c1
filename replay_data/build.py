"""Writes the sample logs again: `python -m stream_clf.replay_data.build`."""

import csv
import gzip
import io
import json
from collections.abc import Iterable
from typing import Any

from river import datasets

from . import FOLDER, payments
from .payments import Row


def contents() -> dict[str, str]:
    """The text of each sample, by file name."""
    logs = payments.generate()
    return {
        "phishing.csv.gz": _csv(_rows(datasets.Phishing(), {True: "phishing", False: "safe"})),
        "segments.jsonl.gz": "".join(
            json.dumps(row) + "\n" for row in _rows(datasets.ImageSegments(), {})
        ),
        "payments.csv.gz": _csv(logs.payments),
        "payment_labels.csv.gz": _csv(logs.labels),
        "payments_labelled.csv.gz": _csv(logs.labelled),
    }


def _rows(dataset: Iterable[tuple[Any, Any]], class_names: dict[Any, str]) -> list[Row]:
    return [x | {"label": class_names.get(y, y)} for x, y in dataset]


def _csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


if __name__ == "__main__":
    for name, text in contents().items():
        (FOLDER / name).write_bytes(gzip.compress(text.encode(), mtime=0))
