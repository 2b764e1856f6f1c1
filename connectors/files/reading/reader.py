"""What the reader of any format offers to a source."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_clf.errors import InputError
from stream_clf.limits import LONG_NAME, MAX_COLUMNS, MAX_NAME_BYTES

from ...decoding import Locate, Parsed
from ...fields import Fields, folded, listed
from .streams import Stream

Span = tuple[float, float]
"""A part of a file, from one fraction of its size to another."""

WHOLE: Span = (0.0, 1.0)


class Mark(NamedTuple):
    """A place between two records."""

    done: int
    """In a unit of the reader's own."""
    digest: str
    """Of what was read to get there."""


class Piece(NamedTuple):
    parsed: Parsed
    locate: Locate
    """Valid until the next piece is asked for."""
    mark: Mark
    bytes_done: int


class FileReader(ABC):
    """Reads one file. A format is a subclass, most often of `TextFile`, listed in `FORMATS`."""

    batches_ahead = 2

    def __init__(self, stream: Stream, fields: Fields, spellings: dict[str, str]) -> None:
        self.stream = stream
        self.name = stream.location.name
        self.fields = fields
        """As this file spells them, once its header is read."""
        self.spellings = spellings
        """The first file's column names, as any saved model spells them, by their folded form."""
        self.notes = list(stream.notes)
        self.publishing_notes: list[str] = []
        """What the file declares, and its records as JSON cannot."""

    @abstractmethod
    def pieces(self, span: Span, after: Mark | None) -> Iterator[Piece]:
        """The span's records that follow the mark. Spans that tile a file hold each record once."""

    @abstractmethod
    def json_pieces(self) -> Iterator[tuple[list[bytes], Piece]]:
        """Every piece, after the JSON objects that stand for its events."""

    def adopt_columns(self, names: Sequence[str]) -> list[str]:
        """Check a header against the named fields. Return it as the first file spells it."""
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{self.name} has more than {MAX_COLUMNS:,} columns")
        if any(len(name.encode()) > MAX_NAME_BYTES for name in names):
            raise InputError(f"{self.name}: {LONG_NAME}; is its first line a header?")
        own = {folded(name): name for name in names}
        if not self.spellings:
            learned = {folded(name): name for name in self.fields.learned}
            self.spellings |= {key: learned.get(key, name) for key, name in own.items()}
        elif lacking := [name for key, name in self.spellings.items() if key and key not in own]:
            self.notes.append(f"it lacks columns that the first file has: {listed(lacking)}")
        known = set(self.spellings.values())
        taken = known & set(names)
        columns, counts = [], Counter[str]()
        for name in names:
            if name not in known and self.spellings.get(folded(name), name) not in taken:
                name = self.spellings.get(folded(name), name)
            counts[name] += bool(name)
            columns.append(f"{name} ({counts[name]})" if counts[name] > 1 else name)
        self.fields = self.fields.spelled_as(columns)
        self.fields.require_in([name for name in columns if name], self.name)
        for name in (name for name, count in counts.items() if count > 1):
            if name in self.fields.captured():
                raise InputError(f"{self.name} has several columns named {name!r}; rename one")
            self.notes.append(f"a second column named {name!r} is read as '{name} (2)'")
        return columns

    def changed(self) -> InputError:
        return InputError(
            f"{self.name} has changed since the checkpoint was written; "
            "restore the file, or start again with a new checkpoint folder"
        )


def holds_middle(span: Span) -> bool:
    """Whether a file that cannot be split belongs to this span."""
    return span[0] <= 0.5 < span[1]
