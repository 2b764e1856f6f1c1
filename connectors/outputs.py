"""Sends a run's predictions, window metrics and rejected records to its sinks."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from stream_clf.batch import Reject
from stream_clf.engine import Outcome
from stream_clf.evaluation.tally import METRICS
from stream_clf.saved import Tree

from .files.sinks import FileSink, open_sink
from .options import RunOptions
from .records import Predictions, Records, Rows
from .records.rows import Columns

_REJECT_COLUMNS = {"where": str, "cause": str, "record": str}


class Sink(Protocol):
    def write(self, records: Records) -> None: ...


class Outputs:
    """The files that the options name, and `extra` sinks by the same kinds."""

    def __init__(
        self, options: RunOptions, extra: Mapping[str, Sink], positions: Tree, has_ids: bool
    ) -> None:
        settings = options.settings()
        self._extra, self._checkpoint, self._reasons = extra, options.checkpoint, settings.explain
        self._paths, self._positions = options.record_files(), positions or {}
        self._has_ids = self._positions.get("has_ids", has_ids)
        self._metric_columns = _metric_columns(settings.window.timed)
        self._files: dict[str, FileSink] = {}
        self._closing = contextlib.ExitStack()
        try:
            for kind in self._paths:
                # Only the first events tell whether a format brings ids of its own.
                if kind != "predictions" or self._positions:
                    self._file(kind)
        except BaseException:
            self.close()
            raise

    def _file(self, kind: str) -> FileSink:
        if kind not in self._files:
            columns = {
                "predictions": Predictions.columns(self._has_ids, self._reasons),
                "metrics": self._metric_columns,
                "rejects": _REJECT_COLUMNS,
            }
            spool = self._checkpoint and self._checkpoint / f"{kind}.spool"
            position = self._positions.get(kind)
            self._files[kind] = open_sink(self._paths[kind], columns[kind], position, spool)
            self._closing.callback(self._files[kind].close)
        return self._files[kind]

    def write(self, outcome: Outcome) -> None:
        if len(outcome):
            if "predictions" not in self._files:
                self._has_ids |= outcome.ids is not None
            self._send("predictions", lambda: Predictions(outcome, self._has_ids, self._reasons))
        if len(outcome.windows):
            windows = outcome.windows
            self._send("metrics", lambda: Rows(self._metric_columns, list(windows.records())))

    def reject(self, rejects: Sequence[Reject]) -> None:
        if rejects:
            self._send("rejects", lambda: Rows(_REJECT_COLUMNS, list(map(_reject_row, rejects))))

    def keeps(self, kind: str) -> bool:
        return kind in self._paths or kind in self._extra

    def commit(self) -> Tree:
        """Make the files durable, and give the positions that they can be reopened at."""
        return {kind: self._file(kind).commit() for kind in self._paths} | {
            "has_ids": self._has_ids
        }

    def complete(self) -> None:
        for file in map(self._file, self._paths):
            file.complete()

    def publish(self) -> None:
        for file in map(self._file, self._paths):
            file.publish()

    def close(self) -> None:
        self._closing.close()

    def _send(self, kind: str, make: Callable[[], Records]) -> None:
        sinks: list[Sink] = [self._file(kind)] if kind in self._paths else []
        sinks += [self._extra[kind]] if kind in self._extra else []
        if sinks:
            records = make()
            for sink in sinks:
                sink.write(records)


def _metric_columns(timed: bool) -> Columns:
    edge = str if timed else int
    window = {"window": int, "start": edge, "end": edge, "events": int, "scored": int, "time": str}
    baselines = {"majority_accuracy": float, "last_label_accuracy": float}
    return {**window, "model": str, **dict.fromkeys(METRICS, float), "drift": str, **baselines}


def _reject_row(reject: Reject) -> dict[str, str]:
    record = reject.raw.decode(errors="backslashreplace")
    return {"where": reject.where, "cause": reject.cause, "record": record}
