"""Gives the records of files in any format as JSON objects."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_clf.batch import Reject

from ...decoding import assemble
from ...fields import Fields
from .source import Files, Paths


class Published(NamedTuple):
    records: list[bytes]
    rejects: list[Reject]
    notes: list[str]
    """How the files were read, so far."""


def json_records(paths: Paths, format: str | None = None) -> Iterator[Published]:
    """Blocks of JSON objects that decode to the events that reading the files gives."""
    files = Files(paths, format)
    for location in files.locations:
        with files.open(location, Fields(needs_label=False)) as reader:
            pieces = reader.json_pieces()
            files.notes += (f"{reader.name}: {n}" for n in dict.fromkeys(reader.publishing_notes))
            for records, piece in pieces:
                rejects = assemble(piece.parsed, Fields(label=()), piece.locate)[0].rejects
                yield Published(records, rejects, files.notes)
