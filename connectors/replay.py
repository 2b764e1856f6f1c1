"""Runs logs through models: each event is predicted, then learned when its label comes."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stream_clf.batch import Batch
from stream_clf.errors import InputError, UsageError
from stream_clf.evaluation.clock import NO_TIME
from stream_clf.evaluation.windows import iso_time
from stream_clf.saved import Tree
from stream_clf.warming import warm_up

from .fields import Fields
from .files.checkpoint import CheckpointTimer, open_checkpoint
from .files.output_paths import check_outputs, is_stream
from .files.reading import FileSource
from .label_log import LabelLog
from .options import ReplayOptions
from .result import Result
from .run import Run, log_notes, logger
from .slices import PacedSlicer, Source
from .sorting import sorting
from .stopping import Stopped, StopSignals, stop_message

Progress = Callable[[int, float | None], None]
"""Is told the number of events so far and, if it is known, the share of the input."""

_SLICE_SECONDS = 0.25


def replay(source: Any, model: Any = None, **options: Any) -> Result:
    """Predict, score and learn every event of `source`, as `stream-clf replay` does.

    `source` is a path, a list of paths, a data frame, or an iterable of events or of `(x, y)`
    pairs. `model` is a spec such as `"logistic:l2=0.001"`, one of our learners, a river classifier
    or pipeline, a list of those, or a dict of them by name; models that are given learn in place.
    The other keywords are the command's options, such as `label_timeout="7d"`.
    """
    return log_notes(run_replay(source, ReplayOptions.of({"model": model, **options})))


def run_replay(source: Any, options: ReplayOptions, progress: Progress | None = None) -> Result:
    paths = _paths_of(source)
    inputs = [*paths, *map(os.fspath, options.labels)]
    if inputs.count("-") > 1:
        raise UsageError("standard input can be read only once; name - once")
    check_outputs(options, inputs)
    if options.has_cluster():
        from .cluster.replay import replay_on_cluster

        return replay_on_cluster(source, paths, options, progress)
    with contextlib.ExitStack() as resources:
        return Replay(source, paths, options, resources).play(progress)


def _paths_of(source: Any) -> list[str]:
    """Empty if the events are in memory."""
    items = source if isinstance(source, list | tuple) else [source]
    are_paths = all(isinstance(item, str | os.PathLike) for item in items)
    return list(map(os.fspath, items)) if are_paths else []


class Replay:
    def __init__(
        self, source: Any, paths: list[str], options: ReplayOptions, resources: contextlib.ExitStack
    ) -> None:
        self._checkpoint, resumed = open_checkpoint(options.checkpoint, resources)
        command = options.command(paths) if paths else None
        labels_are_text = bool(paths or options.labels)
        run = Run(options, resumed, command=command, labels_are_text=labels_are_text)
        self._run = resources.enter_context(run)
        positions = resumed["inputs"] if resumed else {}
        self._slices = _sliced(source, paths, options, run.fields, positions.get("events"))
        resources.callback(self._slices.source.close)
        self._labels = LabelLog(run, options, positions.get("labels")) if options.labels else None
        if self._labels:
            resources.callback(self._labels.source.close)
        self._timer, self._has_news = CheckpointTimer(options.checkpoint_every), False
        self._position = self._slices.position()
        self._resumed_at = run.engine.events if resumed else None
        self._loaded_time = NO_TIME if resumed else run.engine.clock.now

    def play(self, progress: Progress | None) -> Result:
        with StopSignals() as stop:
            # A first run compiles its models now, while the reader's thread compiles the reader.
            warm_up(self._run.engine)
            for batch, part in self._slices:
                # Before the step: the same Ctrl-C may have cut a pipe's last record short.
                self._honour(stop)
                if part is not None:
                    self._step(batch, part)
                if progress:
                    progress(self._run.engine.events, self._slices.share_done())
                if self._has_news and self._timer.is_due():
                    self._commit()
            self._honour(stop)
            self._position = self._slices.position()
            self._tell_of_resuming()
            self._refuse_to_save_a_repeat()
            # A repeat of this run could as well go on from the checkpoint before.
            if not self._timer.is_stretched:
                self._commit()
            if self._labels:
                self._labels.feed_rest()
            self._take_notes()
            return self._run.finish()

    def _step(self, batch: Batch, part: Batch) -> None:
        self._tell_of_resuming()
        if self._labels:
            # For the whole batch, so that the order of rejects does not depend on the slices.
            self._labels.feed(batch)
        self._run.step(part)
        self._position, self._has_news = self._slices.position(), True

    def _refuse_to_save_a_repeat(self) -> None:
        """Yesterday's log once more would displace the waiting events, and teach wrong labels."""
        options, engine = self._run.options, self._run.engine
        is_past = engine.clock.now == self._loaded_time and engine.clock.behind > engine.events / 2
        if is_past and options.save:
            raise InputError(
                f"{options.load} has seen events up to {iso_time(self._loaded_time)}, and none of "
                f"these is later; {options.save} was not written, so give the next log"
            )

    def _tell_of_resuming(self) -> None:
        """Only once the input has been found unchanged."""
        if self._resumed_at is not None:
            logger.info("resuming from the checkpoint, after %s events", f"{self._resumed_at:,}")
            self._resumed_at = None

    def _take_notes(self) -> None:
        self._run.note(*self._slices.source.notes, *(self._labels.notes if self._labels else ()))

    def _commit(self) -> None:
        self._take_notes()
        self._has_news = False
        with self._timer.timing():
            if self._checkpoint:
                labels = self._labels and self._labels.position
                inputs = {"events": self._position, "labels": labels}
                self._checkpoint.write(self._run.snapshot() | {"inputs": inputs})
                self._run.publish_files()

    def _honour(self, stop: StopSignals) -> None:
        if not stop.requested:
            return
        if self._has_news:
            self._commit()
        message = stop_message(self._run.engine.events, bool(self._checkpoint))
        if not self._checkpoint and self._run.options.outputs():
            message += "; no file was changed, and --checkpoint DIR would let a run resume"
        raise Stopped(stop.requested, message, self._run.result())


def _sliced(
    source: Any, paths: list[str], options: ReplayOptions, fields: Fields, position: Tree
) -> PacedSlicer:
    def opened(place: Tree) -> Source:
        if paths:
            return FileSource(paths, fields, options.format, place)
        from .memory_source import MemorySource

        return MemorySource(source, fields, place, options.checkpoint is not None)

    can_reread = not isinstance(source, Iterator) and not any(is_stream(Path(p)) for p in paths)
    seconds = min(options.checkpoint_every or _SLICE_SECONDS, _SLICE_SECONDS)
    may_sort = can_reread and options.time and options.settings().needs_time_order
    open_at = sorting(opened, options.settings()) if may_sort else opened
    return PacedSlicer(open_at, position, can_reread, seconds)
