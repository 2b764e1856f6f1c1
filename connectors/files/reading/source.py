"""Reads files one after another as batches, a step ahead of the caller."""

import contextlib
import os
import queue
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_clf.batch import Batch, Labels
from stream_clf.errors import InputError, UsageError
from stream_clf.features.events import NO_EVENTS
from stream_clf.features.texts import Texts
from stream_clf.saved import Tree

from ...decoding import assemble
from ...fields import Fields, listed
from .formats import check_format, reader_class
from .reader import WHOLE, FileReader, Mark, Span
from .streams import STANDARD_INPUT, Location, Stream

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_LARGEST_REUSED_BYTES = 30 * 2**20


class _Progress(NamedTuple):
    """How far one file was read, and its size and time then."""

    size: int | None
    modified: int | None
    done: int
    digest: str


class _Step(NamedTuple):
    batch: Batch | None
    files: tuple[_Progress | None, ...]
    bytes_done: int


class Files:
    """Input files, checked to exist."""

    def __init__(self, paths: Paths, format: str | None) -> None:
        check_format(format)
        several = [paths] if isinstance(paths, str | os.PathLike) else paths
        self.locations = [Location(path) for path in several]
        if sum(location.path == STANDARD_INPUT for location in self.locations) > 1:
            raise UsageError("standard input can be read only once; name - once")
        self.format = format
        self.notes: list[str] = []
        self.stopped = threading.Event()
        self._spellings: dict[str, str] | None = None
        if keys := _partition_keys(self.locations):
            self.notes.append(
                f"the files' folders are named by {listed(keys)}, which is only a field "
                "if the files hold it too"
            )

    @contextlib.contextmanager
    def open(self, location: Location, fields: Fields) -> Iterator[FileReader]:
        first = self.locations[0]
        if self._spellings is None:
            self._spellings = {}
            if location is not first and first.size is not None:
                with self.open(first, fields):
                    pass
        try:
            with contextlib.closing(Stream(location, self.stopped)) as stream:
                cls = reader_class(self.format, location.name, stream.opening)
                reader = cls(stream, fields, self._spellings)
                notes = [f"{location.name}: {note}" for note in reader.notes]
                self.notes += [note for note in notes if note not in self.notes]
                yield reader
        except OSError as error:
            raise location.failure(error) from None


class FileSource:
    """Gives the events of `paths`, or with `share=(i, n)` those of part `i` of `n`, from 0."""

    def __init__(
        self,
        paths: Paths,
        fields: Fields,
        format: str | None = None,
        position: Tree = None,
        share: tuple[int, int] | None = None,
    ) -> None:
        self._files = Files(paths, format)
        self._fields = fields
        self._share = share or (0, 1)
        self._spans = _spans(self._files.locations, *self._share)
        sizes = [location.size for location in self._files.locations]
        self._sizes = [
            round((n or 0) * (b - a)) for n, (a, b) in zip(sizes, self._spans, strict=True)
        ]
        self.bytes_total = None if None in sizes else sum(self._sizes)
        self.notes = self._files.notes
        """How files were read, where that is not plain. It grows as they are opened."""
        self._step = _Step(None, self._resumed(position), 0)
        self._ending: BaseException | bool = False
        self._ready: queue.Queue[_Step | BaseException] = queue.Queue(FileReader.batches_ahead)
        self._thread = threading.Thread(target=self._run, name="stream-clf reader", daemon=True)
        self._thread.start()

    @property
    def bytes_done(self) -> int:
        return self._step.bytes_done

    def read(self, timeout: float | None = None) -> Batch | None:
        """The next batch; None at the end; an empty batch if none came within `timeout` seconds."""
        if not self._ending:
            try:
                step = self._ready.get(timeout=timeout)
            except queue.Empty:
                return _empty_batch(self._fields)
            if isinstance(step, BaseException):
                self._ending = step
            else:
                self._step, self._ending = step._replace(batch=None), step.batch is None
                return step.batch
        if isinstance(self._ending, BaseException):
            raise self._ending
        return None

    def position(self) -> Tree:
        """Where a new source goes on after the last batch that `read` returned."""
        return {"share": self._share, "files": [file and tuple(file) for file in self._step.files]}

    def close(self) -> None:
        self._ending = True
        self._files.stopped.set()
        with contextlib.suppress(queue.Empty):
            while True:
                self._ready.get_nowait()
        self._thread.join(timeout=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.read, None)

    def _resumed(self, position: Tree) -> tuple[_Progress | None, ...]:
        if position is None:
            return ()
        if tuple(position["share"]) != self._share or len(position["files"]) > len(self._spans):
            raise InputError(
                "the checkpoint was written for other files, or another number of workers; "
                "give the same ones, or start again with a new checkpoint folder"
            )
        return tuple(file and _Progress(*file) for file in position["files"])

    def _run(self) -> None:
        # Once glibc has freed a block this large, it reuses those of batches; a fresh one costs
        # as much to clear as to fill.
        np.empty(_LARGEST_REUSED_BYTES, np.uint8)
        try:
            for step in self._steps(self._step.files):
                if self._files.stopped.is_set():
                    return
                self._ready.put(step)
        except BaseException as error:
            if not self._files.stopped.is_set():
                self._ready.put(error)

    def _steps(self, earlier: tuple[_Progress | None, ...]) -> Iterator[_Step]:
        files, bytes_done = list(earlier), 0
        for i, (location, span) in enumerate(zip(self._files.locations, self._spans, strict=True)):
            files += [None] * (i == len(files))
            before, was_finished = files[i], i + 1 < len(earlier)
            stamp = location.size, location.modified
            is_same = before is not None and location.modified and before[:2] == stamp
            if span[0] < span[1] and not (was_finished and is_same):
                with self._files.open(location, self._fields) as reader:
                    self._ready.maxsize = reader.batches_ahead
                    if before and span != WHOLE and before.size != location.size:
                        raise reader.changed()
                    for piece in reader.pieces(span, before and Mark(before.done, before.digest)):
                        if was_finished:
                            raise reader.changed()
                        files[i] = _Progress(*stamp, *piece.mark)
                        batch = assemble(piece.parsed, reader.fields, piece.locate)[0]
                        done = piece.bytes_done - round((location.size or 0) * span[0])
                        done = done if location.size is None else min(max(done, 0), self._sizes[i])
                        yield _Step(batch, tuple(files), bytes_done + done)
            bytes_done += self._sizes[i]
        last = max((i for i, file in enumerate(files) if file), default=-1)
        yield _Step(None, tuple(files[: last + 1]), bytes_done)


def _partition_keys(locations: Sequence[Location]) -> list[str]:
    """Of folders such as `country=NO/`, if the files lie in more than one."""
    pairs = {pair for file in locations for pair in re.findall(r"(\w+)=([^/]*)/", file.name)}
    return sorted(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)


def _spans(locations: Sequence[Location], part: int, parts: int) -> list[Span]:
    """What each file gives to one of equal parts of all the bytes."""
    if not 0 <= part < parts:
        raise UsageError(f"there is no part {part} among {parts}; parts count from 0")
    if parts == 1:
        return [WHOLE] * len(locations)
    for location in locations:
        if location.size is None:
            raise UsageError(f"workers cannot share {location.name}; save it to a file first")
    sizes = np.array([max(location.size or 0, 1) for location in locations])
    bounds = np.array([[sizes.sum() * part // parts], [sizes.sum() * (part + 1) // parts]])
    fractions = np.clip((bounds - (np.cumsum(sizes) - sizes)) / sizes, 0, 1)
    return list(zip(*fractions.tolist(), strict=True))


def _empty_batch(fields: Fields) -> Batch:
    return Batch(
        NO_EVENTS,
        Labels.of(()),
        None if fields.weight is None else np.empty(0),
        None if fields.id is None else Texts.of(()),
        None if fields.time is None else np.empty(0, np.int64),
    )
