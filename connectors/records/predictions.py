"""The prediction records of one batch: for each event in turn, one for each model."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_clf.batch import NONE, Forecast
from stream_clf.compiled import Floats, Ints
from stream_clf.features.texts import Texts

from .cells import csv_cell, json_value
from .lines import Lines
from .rows import Columns, Rows

if TYPE_CHECKING:
    import polars as pl

_PLAIN_BYTES = bytes(set(range(ord("!"), ord("~") + 1)) - set(b'",;\\'))
_FORMULA_STARTS = np.frombuffer(b"=+-@", np.uint8)


class Predictions:
    """Holds the arrays as they are, so that the work of encoding can fall to another thread."""

    def __init__(
        self, first_event: int, ids: Texts | None, forecasts: Mapping[str, Forecast]
    ) -> None:
        self.first_event, self.ids = first_event, ids
        self._forecasts = list(forecasts.values())
        self._verdicts: list[tuple[str, Hashable]] = [
            (name, label)
            for name, forecast in forecasts.items()
            for label in (None, *forecast.classes)
        ]

    @staticmethod
    def columns(has_ids: bool, reasons: int) -> Columns:
        ids = {"id": str} if has_ids else {}
        verdict = {"model": str, "prediction": str, "probability": float}
        return {"event": int, **ids, **verdict, **_reason_columns(reasons)}

    def __len__(self) -> int:
        return sum(len(forecast.predicted) for forecast in self._forecasts)

    def csv_lines(self) -> memoryview:
        middles = [b",%b,%b," % tuple(map(csv_cell, verdict)) for verdict in self._verdicts]
        ends = [b",%b\n" % b",".join(map(csv_cell, row.values())) for row in self._reasons().rows]
        return self._lines(["", ",", ""], csv_cell, middles, ends or [b"\n"])

    def json_lines(self) -> memoryview:
        middle = (b"" if self.ids is None else b'"') + b',"model":%b,"prediction":%b,"probability":'
        middles = [middle % tuple(map(json_value, verdict)) for verdict in self._verdicts]
        ends = [b",%b\n" % json_value(row)[1:] for row in self._reasons().rows]
        fixed = ['{"event":', ',"id":"', "null"]
        return self._lines(fixed, lambda text: json_value(text)[1:-1], middles, ends or [b"}\n"])

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        rows = np.arange(len(self) // len(self._forecasts)).repeat(len(self._forecasts))
        columns = [pl.Series("event", rows + self.first_event)]
        if self.ids is not None:
            columns.append(pl.Series("id", self.ids.to_list(), pl.String).gather(rows))
        verdicts = [{"model": name, "prediction": label} for name, label in self._verdicts]
        columns.extend(Rows({"model": str, "prediction": str}, verdicts).frame()[self._codes()])
        columns.append(pl.Series("probability", self._probabilities(), nan_to_null=True))
        return pl.DataFrame([*columns, *self._reasons().frame()])

    def _lines(
        self,
        fixed: list[str],
        escaped: Callable[[str], bytes],
        middles: list[bytes],
        ends: list[bytes],
    ) -> memoryview:
        ids = Texts.of([]) if self.ids is None else self.ids
        return Lines(
            first_event=self.first_event,
            models=len(self._forecasts),
            fixed=Texts.of(fixed),
            ids=ids if _are_plain(ids) else Texts.of(map(escaped, ids.to_list())),
            middles=Texts.of(middles),
            middle_of_line=self._codes(),
            probabilities=self._probabilities(),
            ends=Texts.of(ends),
        ).encode()

    def _codes(self) -> Ints:
        """Each record's position among the verdicts."""
        codes, first = [], 0
        for forecast in self._forecasts:
            codes.append(forecast.predicted + (first - NONE))
            first += 1 + len(forecast.classes)
        return _interleaved(codes)

    def _probabilities(self) -> Floats:
        return _interleaved([_of_predicted_class(forecast) for forecast in self._forecasts])

    def _reasons(self) -> Rows:
        reasons = [forecast.reasons for forecast in self._forecasts]
        count = max((r.amounts.shape[1] for r in reasons if r is not None), default=0)
        columns = _reason_columns(count)
        rows = [dict.fromkeys(columns) for _ in range(len(self) if count else 0)]
        fields = list(columns)
        for model, given in enumerate(reasons):
            if given is None:
                continue
            amounts = given.amounts.ravel().tolist()
            for position, name in enumerate(given.names.to_list()):
                if name:
                    event, rank = divmod(position, count)
                    row = rows[event * len(reasons) + model]
                    row[fields[2 * rank]], row[fields[2 * rank + 1]] = name, amounts[position]
        return Rows(columns, rows)


def _reason_columns(count: int) -> Columns:
    kinds = {"reason": str, "contribution": float}
    return {f"{name}_{rank + 1}": kind for rank in range(count) for name, kind in kinds.items()}


def _of_predicted_class(forecast: Forecast) -> Floats:
    count, width = forecast.probabilities.shape
    if not width:
        return np.full(count, np.nan)
    chosen = forecast.probabilities.take(np.arange(0, count * width, width) + forecast.predicted)
    chosen[forecast.predicted == NONE] = np.nan
    return chosen


def _interleaved(by_model: list[Any]) -> Any:
    return by_model[0] if len(by_model) == 1 else np.stack(by_model, axis=1).ravel()


def _are_plain(texts: Texts) -> bool:
    """Whether they can all stand in CSV and in a JSON string as they are."""
    starts = texts.offsets[:-1]
    first_bytes = texts.data[starts[starts < len(texts.data)]]
    is_odd = texts.data.tobytes().translate(None, _PLAIN_BYTES)
    return not is_odd and not np.isin(first_bytes, _FORMULA_STARTS).any()
