"""Feeds a run the labels of a file in order of time, just ahead of the events."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from stream_clf.batch import Batch
from stream_clf.engine import LateLabels
from stream_clf.features.events import Events
from stream_clf.saved import Tree

from .fields import Fields
from .files.output_paths import is_stream
from .files.reading import FileSource
from .run import Run

_NO_EVENTS = Events.dense((), np.empty((0, 0)))


class LabelLog:
    """A log that is in time order is streamed. Any other is sorted in memory, when first opened."""

    def __init__(self, run: Run, path: Path, time: str | None, position: Tree) -> None:
        self._run = run
        fields = Fields(run.fields.label, run.fields.id, time, date_order=run.fields.date_order)
        self.source = FileSource([path], fields, position=position)
        self._needs_sorting = position is None and not _is_in_time_order(path, fields)

    def feed(self, batch: Batch | None) -> None:
        """Give the run the labels that precede this batch's end or, without one, all the rest."""
        if self._needs_sorting:
            self._feed_sorted()
        while batch is None or self._run.engine.wants_labels(batch):
            if (labels := self.source.read()) is None:
                return
            self._run.add_labels(labels)

    def _feed_sorted(self) -> None:
        parts = [dataclasses.replace(b, events=_NO_EVENTS) for b in iter(self.source.read, None)]
        labels = LateLabels.in_time_order(parts)
        rejects = [reject for part in parts for reject in part.rejects]
        self._run.add_labels(
            Batch(_NO_EVENTS, labels.labels, None, labels.ids, labels.times, rejects)
        )
        self._needs_sorting = False


def _is_in_time_order(path: Path, fields: Fields) -> bool:
    if fields.time is None or is_stream(path):
        return True
    latest = np.iinfo(np.int64).min
    with contextlib.closing(FileSource([path], fields)) as source:
        for batch in iter(source.read, None):
            if batch.times is not None and len(batch):
                if (np.diff(batch.times) < 0).any() or batch.times[0] < latest:
                    return False
                latest = batch.times[-1]
    return True
