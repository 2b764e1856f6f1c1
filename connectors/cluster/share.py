"""A worker's part in a split replay: one share of the log for one round, or part of a merge."""

import collections
import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stream_clf import merge, saved
from stream_clf.batch import Batch
from stream_clf.engine import Engine, Settings
from stream_clf.errors import InputError
from stream_clf.evaluation.label_sets import labels_in
from stream_clf.saved import Tree

from ..fields import Fields
from ..files.reading import FileSource
from ..files.reading.streams import Location
from ..models import frozen, thawed
from ..run import respell
from ..slices import Slicer
from .spool import outcome_tree

# Opening a share in its middle means reading up to there, so readers stay open between rounds.
# They are only a shortcut: a task that finds none opens its own.
_readers: dict[tuple[str, int], "_Reader"] = {}
_ended_jobs: collections.deque[str] = collections.deque(maxlen=1024)


@dataclasses.dataclass(frozen=True)
class SplitJob:
    name: str
    paths: list[str]
    sizes: list[int | None]
    format: str | None
    fields: Fields
    spellings: Mapping[Hashable, Hashable]
    settings: Settings
    shares: int
    keeps_predictions: bool


class ShareProgress(NamedTuple):
    """How far a share has come, as plain data."""

    engine: bytes = saved.dumps({})
    """A snapshot without its models."""
    position: Tree = None
    events: int = 0
    part_done: float = 0.0
    is_done: bool = False
    notes: tuple[str, ...] = ()
    labels: tuple[Hashable, ...] = ()
    """Those that it has read."""


class Turn(NamedTuple):
    share: ShareProgress
    models: bytes
    records: bytes
    """For the spool."""


def merged(parts: Sequence[Mapping[str, Any]], base: Mapping[str, Any]) -> dict[str, Any]:
    return {name: merge([part[name] for part in parts], base[name]) for name in base}


def merge_group(parts: Sequence[bytes], base: bytes) -> bytes:
    return frozen(merged(list(map(thawed, parts)), thawed(base)))


def without_models(engine: Engine) -> bytes:
    return saved.dumps(engine.snapshot() | {"models": None})


def engine_of(share: ShareProgress, models: bytes, settings: Settings) -> Engine:
    return Engine.restore(saved.loads(share.engine) | {"models": saved.loads(models)}, settings)


def take_turn(index: int, share: ShareProgress, job: SplitJob, models: bytes, count: int) -> Turn:
    """Go on from the merged `models` for `count` events. The same arguments give the same turn."""
    engine = engine_of(share, models, job.settings)
    reader = _reader_at(job, index, share)
    records, labels = [], dict.fromkeys(share.labels)
    try:
        for batch in reader.take(count):
            respell(job.spellings, batch)
            labels |= dict.fromkeys(x for value in batch.labels.values for x in labels_in(value))
            outcome = outcome_tree(engine.process(batch), job.keeps_predictions)
            records.append((outcome, batch.rejects))
    except BaseException:
        reader.source.close()
        raise
    _readers[job.name, index] = reader
    if reader.is_done or job.name in _ended_jobs:
        _close(job.name, index)
    notes = tuple(dict.fromkeys([*share.notes, *reader.source.notes]))
    progress = reader.position(), engine.events, reader.share_done() or 0.0, reader.is_done
    share = ShareProgress(without_models(engine), *progress, notes, tuple(labels))
    return Turn(share, frozen(engine.models), saved.dumps(records))


def end_job(name: str) -> None:
    _ended_jobs.append(name)
    for job, index in list(_readers):
        if job == name:
            _close(job, index)


def _close(job: str, index: int) -> None:
    if reader := _readers.pop((job, index), None):
        reader.source.close()


def _reader_at(job: SplitJob, index: int, share: ShareProgress) -> "_Reader":
    if reader := _readers.pop((job.name, index), None):
        if reader.position() == share.position:
            return reader
        reader.source.close()
    # Each share finds its own ends from the sizes, so all must see the same.
    for location, size in zip(map(Location, job.paths), job.sizes, strict=True):
        if location.size != size:
            raise InputError(
                f"{location.name} has {size:,} bytes, but {location.size} for a worker; "
                "split only files that have stopped growing, on storage that all workers share"
            )
    return _Reader(job, index, share.position)


class _Reader(Slicer):
    """Cuts by count and not by time, so that rounds end at the same events in every run."""

    def __init__(self, job: SplitJob, index: int, position: Tree) -> None:
        def open_at(place: Tree) -> FileSource:
            return FileSource(job.paths, job.fields, job.format, place, (index, job.shares))

        super().__init__(open_at, position, can_reread=True)
        self._parts, self.is_done = iter(self), False

    def take(self, count: int) -> Iterator[Batch]:
        self.size = count
        for _, part in self._parts:
            if part is not None:
                yield part
                self.size -= len(part)
                if not self.size:
                    return
        self.is_done = True
