"""Closed windows in columns, and as records."""

import datetime
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..batch import sort_key
from ..compiled import FloatCube, FloatMatrix, IntMatrix
from .baselines import BASELINES
from .clock import NO_TIME
from .panes import NO_CUTS, Cuts
from .tally import ACCURACY, METRICS

_DRIFTS = {1: "rise", -1: "fall", 0: None}
_EPOCH = datetime.datetime(1970, 1, 1)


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
