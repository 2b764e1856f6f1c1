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
        self._metric_columns = _metric_columns(settings.window.timed)
        columns = {
            "predictions": Predictions.columns(has_ids, settings.explain),
            "metrics": self._metric_columns,
            "rejects": _REJECT_COLUMNS,
        }
        self._extra = extra
        self._files: dict[str, FileSink] = {}
        with contextlib.ExitStack() as opened:
            for kind, path in options.record_files().items():
                spool = options.checkpoint and options.checkpoint / f"{kind}.spool"
                self._files[kind] = open_sink(
                    path, columns[kind], (positions or {}).get(kind), spool
                )
                opened.callback(self._files[kind].close)
            self._closing = opened.pop_all()

    def write(self, outcome: Outcome) -> None:
        if len(outcome):
            self._send("predictions", lambda: Predictions(outcome))
        if len(outcome.windows):
            windows = outcome.windows
            self._send("metrics", lambda: Rows(self._metric_columns, list(windows.records())))

    def reject(self, rejects: Sequence[Reject]) -> None:
        if rejects:
            self._send("rejects", lambda: Rows(_REJECT_COLUMNS, list(map(_reject_row, rejects))))

    def commit(self) -> Tree:
        """Make the files durable, and give the positions that they can be reopened at."""
        return {kind: file.commit() for kind, file in self._files.items()}

    def complete(self) -> None:
        for file in self._files.values():
            file.complete()

    def publish(self) -> None:
        for file in self._files.values():
            file.publish()

    def close(self) -> None:
        self._closing.close()

    def _send(self, kind: str, make: Callable[[], Records]) -> None:
        if sinks := [named[kind] for named in (self._files, self._extra) if kind in named]:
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
