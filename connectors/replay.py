"""Runs logs through models: each event is predicted, then learned when its label comes."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from stream_clf.errors import UsageError
from stream_clf.saved import Tree

from .files.checkpoint import Checkpoint, Schedule, locked
from .files.output_paths import check_outputs
from .files.reading import FileSource
from .label_log import LabelLog
from .options import ReplayOptions
from .result import Result
from .run import Run, log_notes, logger
from .slices import Slicer
from .stopping import Stopped, StopSignals

Progress = Callable[[int, float | None], None]
"""Is told the number of events so far and, if it is known, the share of the input."""

_RESPONSE_SECONDS = 0.25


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
    inputs = [*paths, *([os.fspath(options.labels)] if options.labels else [])]
    if inputs.count("-") > 1:
        raise UsageError("standard input, -, can be read only once")
    check_outputs(options, inputs)
    with contextlib.ExitStack() as resources:
        return _Replay(paths or source, bool(paths), options, resources).play(progress)


def _paths_of(source: Any) -> list[str]:
    """Empty if the events are in memory."""
    items = source if isinstance(source, list | tuple) else [source]
    are_paths = all(isinstance(item, str | os.PathLike) for item in items)
    return list(map(os.fspath, items)) if are_paths else []


class _Replay:
    def __init__(
        self, source: Any, is_files: bool, options: ReplayOptions, resources: contextlib.ExitStack
    ) -> None:
        self._checkpoint, resumed = None, None
        if options.checkpoint:
            resources.enter_context(locked(options.checkpoint))
            self._checkpoint = Checkpoint(options.checkpoint)
            resumed = self._checkpoint.read()
        command = ["stream-clf", "replay", *source, *options.arguments()] if is_files else None
        labels_are_text = is_files or options.labels is not None
        self._run = run = resources.enter_context(
            Run(options, resumed, command=command, labels_are_text=labels_are_text)
        )
        inputs = resumed["inputs"] if resumed else {}
        self._source = _opened(source, is_files, options, run, inputs.get("events"))
        resources.callback(self._source.close)
        self._position = self._source.position()
        self._labels = None
        if options.labels:
            time = options.labels_time or options.time
            self._labels = LabelLog(run, options.labels, time, inputs.get("labels"))
            resources.callback(self._labels.source.close)
        seconds = min(options.checkpoint_every or _RESPONSE_SECONDS, _RESPONSE_SECONDS)
        self._slicer = Slicer(seconds, inputs.get("sliced"))
        self._schedule = Schedule(options.checkpoint_every)
        if resumed:
            logger.info(
                "resuming from %s after %s events", options.checkpoint, f"{run.engine.events:,}"
            )

    def play(self, progress: Progress | None) -> Result:
        with StopSignals() as stop:
            while (batch := self._source.read(_RESPONSE_SECONDS)) is not None:
                if self._labels:
                    self._labels.feed(batch)
                for part, is_last in self._slicer.slices(batch):
                    self._run.step(part)
                    if is_last and self._checkpoint:
                        self._position = self._source.position()
                    if progress:
                        progress(self._run.engine.events, self._share_done())
                    if stop.requested:
                        raise self._stopped(stop.requested)
                    if self._schedule.is_due():
                        self._commit()
            if self._labels:
                self._labels.feed(None)
            self._commit()
            return self._run.finish()

    def _share_done(self) -> float | None:
        total = self._source.bytes_total
        return self._source.bytes_done / total if total else None

    def _commit(self) -> None:
        self._run.note(*self._source.notes, *(self._labels.source.notes if self._labels else ()))
        with self._schedule.timing():
            if self._checkpoint:
                labels = self._labels and self._labels.source.position()
                inputs = {"events": self._position, "sliced": self._slicer.done(), "labels": labels}
                self._checkpoint.write(self._run.snapshot() | {"inputs": inputs})

    def _stopped(self, signal_number: int) -> Stopped:
        self._commit()
        message = f"stopped after {self._run.engine.events:,} events"
        if self._checkpoint:
            message += "; the same command resumes"
        elif self._run.options.outputs():
            message += "; no file was changed, and --checkpoint DIR would let a run resume"
        return Stopped(signal_number, message, self._run.result())


def _opened(source: Any, is_files: bool, options: ReplayOptions, run: Run, position: Tree) -> Any:
    if is_files:
        return FileSource(source, run.fields, options.format, position)
    from .memory_source import MemorySource

    return MemorySource(source, run.fields, position, options.checkpoint is not None)
