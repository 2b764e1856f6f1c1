"""Closed windows in columns, and a bounded history of them."""

import datetime
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..compiled import FloatCube, FloatMatrix, IntMatrix, Ints
from ..saved import Tree
from .baselines import BASELINES
from .classes import sort_key
from .clock import NO_TIME
from .panes import NO_CUTS, Cuts
from .tally import ACCURACY, METRICS

HISTORY_POINTS = 512

_DRIFTS = {1: "rise", -1: "fall", 0: None}
_EPOCH = datetime.datetime(1970, 1, 1)
_ENDS = ("end", "scored", "time")


@dataclass
class Windows:
    """The windows that one step closed."""

    models: list[str]
    metrics: tuple[str, ...]
    """The names in `METRICS` that apply to this stream."""
    timed: bool
    cuts: Cuts = NO_CUTS
    """Arrays by window; `records` says what they mean."""
    values: FloatCube = field(default_factory=lambda: np.zeros((0, 0, len(METRICS))))
    """`[window, models and then BASELINES, METRICS]`; NaN where undefined."""
    drift: IntMatrix = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    """`[window, model]`: 1 if the error rose, -1 if it fell, otherwise 0."""
    confusions: list[tuple[list[Hashable], list[FloatCube | None], int]] = field(
        default_factory=list
    )

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def concatenate(cls, parts: Sequence["Windows"]) -> "Windows":
        last = parts[-1]
        parts = [part for part in parts if len(part)] or [last]
        if len(parts) == 1:
            return parts[0]
        return cls(
            last.models,
            last.metrics,
            last.timed,
            Cuts(*map(np.concatenate, zip(*(part.cuts for part in parts), strict=True))),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.drift for part in parts]),
            [confusion for part in parts for confusion in part.confusions],
        )

    def records(self, confusion: bool = True) -> Iterator[dict[str, Any]]:
        """One mapping for each window and model, with None for what is undefined.

        `window` counts from 0. `start` and `end` are numbers of scored events or, for windows by
        time, ISO times; `end` is just past the window. `events` is how many it holds, `scored` how
        many were scored up to its end, and `time` the latest event time so far. Then come `model`,
        each of `metrics`, `drift` ("rise", "fall" or None), `majority_accuracy` and
        `last_label_accuracy`. The only key that is not flat is `confusion`, as in the summary.
        """
        places = [METRICS.index(name) for name in self.metrics]
        matrices = self._matrices()
        for row, cut in enumerate(map(Cuts._make, np.array(self.cuts).T.tolist())):
            values = plain(self.values[row][:, places])
            baselines = zip(BASELINES, values[len(self.models) :], strict=True)
            shared = {f"{name}_accuracy": metrics[ACCURACY] for name, metrics in baselines}
            head = {"window": cut.number} | bounds(cut._asdict(), self.timed)
            for index, model in enumerate(self.models):
                record = (
                    head | {"model": model} | dict(zip(self.metrics, values[index], strict=True))
                )
                record |= {"drift": _DRIFTS[self.drift[row, index]]} | shared
                yield record | {"confusion": next(matrices)} if confusion else record

    def _matrices(self) -> Iterator[dict[str, Any] | None]:
        for classes, cubes, count in self.confusions:
            for window in range(count):
                yield from (
                    None if cube is None else confusion_of(cube[window], classes) for cube in cubes
                )


def confusion_of(matrix: FloatMatrix, classes: list[Hashable]) -> dict[str, Any]:
    """Rows are true classes and columns predicted ones; only classes that occur are listed."""
    used = np.flatnonzero((matrix.sum(axis=0) + matrix.sum(axis=1))[1:]).tolist()
    places = np.array(sorted(used, key=lambda code: sort_key(classes[code])), np.int64) + 1
    if (matrix == matrix.round()).all() and matrix.max() < 2**53:
        matrix = matrix.astype(np.int64)
    return {
        "classes": [classes[place - 1] for place in places],
        "matrix": matrix[np.ix_(places, places)].tolist(),
        "unpredicted": matrix[places, 0].tolist(),
    }


def plain(values: FloatMatrix) -> list[list[float | None]]:
    return [[None if math.isnan(value) else value for value in row] for row in values.tolist()]


def iso_time(time: int) -> str | None:
    if time == NO_TIME:
        return None
    limits = (datetime.datetime.min - _EPOCH, datetime.datetime.max - _EPOCH)
    since = min(max(datetime.timedelta(microseconds=time), limits[0]), limits[1])
    return f"{(_EPOCH + since).isoformat()}Z"


def bounds(cut: dict[str, Any], timed: bool) -> dict[str, Any]:
    edges = {name: iso_time(cut[name]) if timed else cut[name] for name in ("start", "end")}
    return edges | {"events": cut["events"], "scored": cut["scored"], "time": iso_time(cut["time"])}


class History:
    """Every window so far, in at most `HISTORY_POINTS` points of equally many windows.

    A point's metric is the mean over its windows, weighted by their events.
    """

    def __init__(self, models: int, tree: Tree = None) -> None:
        shape = (HISTORY_POINTS, models + len(BASELINES), len(METRICS))
        self._sums: dict[str, Any] = {"values": np.zeros(shape), "weights": np.zeros(shape)}
        self._sums |= {name: np.zeros((HISTORY_POINTS, models)) for name in ("rises", "falls")}
        self._sums["events"] = np.zeros(HISTORY_POINTS)
        self._edges: dict[str, Any] = {
            name: np.zeros(HISTORY_POINTS, np.int64) for name in ("start", *_ENDS)
        }
        self._pending: list[Windows] = []
        self._width, self._windows = 1, 0
        if tree:
            self._width, self._windows, columns = tree
            for name, column in (self._sums | self._edges).items():
                column[: len(columns[name])] = columns[name]

    def add(self, windows: Windows) -> None:
        if len(windows):
            self._pending.append(
                Windows([], (), False, windows.cuts, windows.values, windows.drift)
            )
            if len(self._pending) > 64 or len(windows) > HISTORY_POINTS:
                self._fold()

    def _fold(self) -> None:
        if not self._pending:
            return
        windows, self._pending = Windows.concatenate(self._pending), []
        cuts = windows.cuts._asdict()
        weights = ~np.isnan(windows.values) * cuts["pane_events"][:, None, None].astype(float)
        added = {"values": np.nan_to_num(windows.values) * weights, "weights": weights}
        added |= {"rises": windows.drift > 0, "falls": windows.drift < 0}
        added["events"] = cuts["pane_events"]
        start = 0
        while start < len(windows):
            if self._windows == HISTORY_POINTS * self._width:
                self._coarsen()
            end = min(len(windows), start + HISTORY_POINTS * self._width - self._windows)
            points, place = np.divmod(self._windows + np.arange(end - start), self._width)
            for name, column in self._sums.items():
                _add_rows(column, points, added[name][start:end])
            self._edges["start"][points[place == 0]] = cuts["start"][start:end][place == 0]
            is_last = np.append(points[1:] != points[:-1], True)
            for name in _ENDS:
                self._edges[name][points[is_last]] = cuts[name][start:end][is_last]
            self._windows += end - start
            start = end

    def _coarsen(self) -> None:
        half = HISTORY_POINTS // 2
        for column in self._sums.values():
            column[:half] = column[::2] + column[1::2]
            column[half:] = 0
        for name, column in self._edges.items():
            column[:half] = column[name in _ENDS :: 2]
        self._width *= 2

    def _columns(self) -> dict[str, Any]:
        self._fold()
        points = -(-self._windows // self._width)
        return {name: column[:points].copy() for name, column in (self._sums | self._edges).items()}

    def flags(self) -> list[dict[str, int]]:
        """For each model, how many windows were flagged."""
        columns = self._columns()
        counts = (columns[name].sum(axis=0).astype(int).tolist() for name in ("rises", "falls"))
        return [{"rises": rises, "falls": falls} for rises, falls in zip(*counts, strict=True)]

    def to_dict(self, like: Windows) -> dict[str, Any]:
        columns = self._columns()
        with np.errstate(invalid="ignore"):
            means = (columns["values"] / columns["weights"]).transpose(1, 2, 0)
        places = [METRICS.index(name) for name in like.metrics]
        series = [dict(zip(like.metrics, plain(m[places]), strict=True)) for m in means]
        for index, model in enumerate(series[: len(like.models)]):
            model |= {n: columns[n][:, index].astype(int).tolist() for n in ("rises", "falls")}
        names = ("start", "end", "events", "scored", "time")
        rows = zip(*(columns[name].astype(np.int64).tolist() for name in names), strict=True)
        points = [bounds(dict(zip(names, row, strict=True)), like.timed) for row in rows]
        return {
            "windows": self._windows,
            "windows_per_point": self._width,
            "timed": like.timed,
            **{name: [point[name] for point in points] for name in names},
            "models": dict(zip(like.models, series, strict=False)),
            "baselines": dict(zip(BASELINES, series[len(like.models) :], strict=True)),
        }

    def snapshot(self) -> Tree:
        columns = self._columns()
        return self._width, self._windows, columns


def _add_rows(column: Any, points: Ints, rows: Any) -> None:
    """Add row by row in order, so that sums do not depend on batches."""
    width = column[0].size
    places = points[:, None] * width + np.arange(width)
    np.add.at(column.reshape(-1), places.ravel(), rows.astype(float, copy=False).ravel())
