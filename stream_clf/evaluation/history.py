"""A history of windows that does not grow with the stream."""

from typing import Any

import numpy as np

from ..compiled import Ints
from ..saved import Tree
from .baselines import BASELINES
from .tally import METRICS
from .windows import Windows, bounds, plain

HISTORY_POINTS = 512

_ENDS = ("end", "scored", "time")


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
