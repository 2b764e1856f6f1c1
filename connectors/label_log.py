"""Feeds a run the labels of a file in order of time, just ahead of the events."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from stream_clf.batch import Batch
from stream_clf.engine import LateLabels
from stream_clf.errors import InputError
from stream_clf.features.events import NO_EVENTS
from stream_clf.saved import Tree

from .fields import Fields, MissingField
from .files.output_paths import is_stream
from .files.reading import FileSource
from .options import ReplayOptions
from .run import Run

_UNTIMED = "without --time no label is late: each is learned right after its event is predicted"
_CURES = {
    "--id": "give the id's field the name that it has among the events",
    "--time": "name the one that says when each label came with --labels-time",
}


class LabelLog:
    """A log that is in time order is streamed. Any other is sorted in memory, when first opened."""

    def __init__(self, run: Run, options: ReplayOptions, position: Tree) -> None:
        paths, fields = options.labels, run.fields.of_labels(options.labels_time)
        self._run, self.position = run, position
        with _with_cures_for_labels():
            self._needs_sorting = position is None and not _is_in_time_order(paths, fields)
            self.source = FileSource(paths, fields, position=position)
            # Reading now shows a missing field or a changed log before anything is written.
            self._next = self.source.read()

    @property
    def notes(self) -> list[str]:
        if self._run.fields.time is None:
            return [*self.source.notes, _UNTIMED]
        return self.source.notes

    def feed(self, batch: Batch) -> None:
        """Give the run the labels that precede this batch's end."""
        while self._next is not None and self._run.engine.wants_labels(batch):
            self._feed_next(self._next)

    def feed_rest(self) -> None:
        """After the last event. Unless they are to be saved, labels are used as they are read."""
        while self._next is not None:
            if self._run.options.save is None:
                self._run.catch_up()
            self._feed_next(self._next)

    def _feed_next(self, labels: Batch) -> None:
        if self._needs_sorting:
            labels = _sorted(itertools.chain([labels], self.source))
        self._run.add_labels(labels)
        self.position = self.source.position()
        self._next = self.source.read()


@contextlib.contextmanager
def _with_cures_for_labels() -> Iterator[None]:
    """--id and --time name the events' fields too, so changing them is no cure."""
    try:
        yield
    except MissingField as error:
        if error.option not in _CURES:
            raise
        raise InputError(f"{error.facts}; {_CURES[error.option]}") from None


def _sorted(batches: Iterable[Batch]) -> Batch:
    parts = [dataclasses.replace(batch, events=NO_EVENTS) for batch in batches]
    labels = LateLabels.in_time_order(parts)
    rejects = [reject for part in parts for reject in part.rejects]
    return Batch(NO_EVENTS, labels.labels, None, labels.ids, labels.times, rejects)


def _is_in_time_order(paths: Sequence[Path], fields: Fields) -> bool:
    if fields.time is None or any(map(is_stream, paths)):
        return True
    latest = np.iinfo(np.int64).min
    with FileSource(paths, fields) as source:
        for batch in source:
            if batch.times is not None and len(batch):
                if (np.diff(batch.times) < 0).any() or batch.times[0] < latest:
                    return False
                latest = batch.times[-1]
    return True
