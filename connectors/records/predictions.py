"""The prediction records of one batch: for each event in turn, one for each model."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stream_clf.batch import NONE
from stream_clf.compiled import Floats, Ints
from stream_clf.evaluation.outcome import Outcome
from stream_clf.features.texts import Texts

from .cells import csv_cell, json_value
from .lines import Lines
from .rows import Columns, Rows

if TYPE_CHECKING:
    import polars as pl

Verdict = tuple[str, Hashable]

_PLAIN_BYTES = bytes(set(range(ord("!"), ord("~") + 1)) - set(b'",;\\'))
_FORMULA_STARTS = np.frombuffer(b"=+-@", np.uint8)


class Predictions:
    """Holds the outcome as it is, so that the work of encoding can fall to another thread."""

    def __init__(self, outcome: Outcome, has_ids: bool, reasons: int) -> None:
        self._outcome, self._models = outcome, list(outcome.forecasts)
        self._reason_count, self.ids = reasons, outcome.ids if has_ids else None
        if has_ids and self.ids is None:
            self.ids = Texts.blank(len(outcome))

    @staticmethod
    def columns(has_ids: bool, reasons: int) -> Columns:
        ids = {"id": str} if has_ids else {}
        verdict = {"model": str, "prediction": str, "probability": float}
        return {"event": int, **ids, **verdict, **_reason_columns(reasons)}

    def __len__(self) -> int:
        return len(self._outcome) * len(self._models)

    def csv_lines(self) -> memoryview:
        def middle(verdict: Verdict) -> bytes:
            return b",%b,%b," % tuple(map(csv_cell, verdict))

        ends = self._ends(b",%b,%b" * self._reason_count + b"\n", csv_cell)
        return self._lines(["", ",", ""], csv_cell, middle, ends)

    def json_lines(self) -> memoryview:
        def middle(verdict: Verdict) -> bytes:
            text = b',"model":%b,"prediction":%b,"probability":' % tuple(map(json_value, verdict))
            return text if self.ids is None else b'"' + text

        fields = "".join(f',"{name}":%b' for name in _reason_columns(self._reason_count))
        ends = self._ends(fields.encode() + b"}\n", json_value)
        fixed = ['{"event":', ',"id":"', "null"]
        return self._lines(fixed, lambda text: json_value(text)[1:-1], middle, ends)

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        rows = np.arange(len(self._outcome)).repeat(len(self._models))
        columns = [pl.Series("event", rows + self._outcome.first)]
        if self.ids is not None:
            columns.append(pl.Series("id", self.ids.to_list(), pl.String).gather(rows))
        verdicts, codes = self._verdicts()
        table = [{"model": name, "prediction": label} for name, label in verdicts]
        columns.extend(Rows({"model": str, "prediction": str}, table).frame()[codes])
        columns.append(pl.Series("probability", self._probabilities(), nan_to_null=True))
        for rank, (names, amounts) in enumerate(self._reasons(), 1):
            columns.append(pl.Series(f"reason_{rank}", [n or None for n in names], pl.String))
            columns.append(pl.Series(f"contribution_{rank}", amounts, nan_to_null=True))
        return pl.DataFrame(columns)

    def _lines(
        self,
        fixed: list[str],
        escaped: Callable[[str], bytes],
        middle: Callable[[Verdict], bytes],
        ends: list[bytes],
    ) -> memoryview:
        ids = Texts.of([]) if self.ids is None else self.ids
        verdicts, codes = self._verdicts()
        return Lines(
            first_event=self._outcome.first,
            models=len(self._models),
            fixed=Texts.of(fixed),
            ids=ids if _are_plain(ids) else Texts.of(map(escaped, ids.to_list())),
            middles=Texts.of(map(middle, verdicts)),
            middle_of_line=codes,
            probabilities=self._probabilities(),
            ends=Texts.of(ends),
        ).encode()

    def _verdicts(self) -> tuple[list[Verdict], Ints]:
        """Each pair of a model and a prediction, and each record's position among them."""
        verdicts: list[Verdict] = []
        codes = []
        for model in self._models:
            labels = self._outcome.predictions(model)
            codes.append(labels.codes + (len(verdicts) - NONE))
            verdicts += ((model, label) for label in (None, *labels.values))
        return verdicts, _interleaved(codes)

    def _probabilities(self) -> Floats:
        return _interleaved([self._outcome.probability(model) for model in self._models])

    def _ends(self, template: bytes, encoded: Callable[[object], bytes]) -> list[bytes]:
        """The template filled with each record's reasons or, if there are none, once as it is."""
        cells: list[Iterable[bytes]] = []
        for names, amounts in self._reasons():
            known = {name: encoded(name or None) for name in set(names)}
            numbers = json_value(amounts)[1:-1].replace(b"null", encoded(None))
            cells += map(known.__getitem__, names), numbers.split(b",")
        return list(map(template.__mod__, zip(*cells, strict=True))) if cells else [template]

    def _reasons(self) -> Iterator[tuple[list[str], Floats]]:
        """By rank, each record's feature and its contribution; empty and NaN where it has none."""
        if not (count := self._reason_count):
            return
        shape = len(self._outcome), len(self._models), count
        names, amounts = np.full(shape, "", object), np.full(shape, np.nan)
        for model, (*_, given) in enumerate(self._outcome.forecasts.values()):
            if given is not None:
                names[:, model] = np.array(given.names.to_list(), object).reshape(-1, count)
                is_named = np.diff(given.names.offsets).reshape(-1, count) > 0
                amounts[:, model] = np.where(is_named, given.amounts, np.nan)
        for rank in range(count):
            yield names[..., rank].ravel().tolist(), amounts[..., rank].flatten()


def _reason_columns(count: int) -> Columns:
    kinds = {"reason": str, "contribution": float}
    return {f"{name}_{rank + 1}": kind for rank in range(count) for name, kind in kinds.items()}


def _interleaved(by_model: list[NDArray[Any]]) -> NDArray[Any]:
    return by_model[0] if len(by_model) == 1 else np.stack(by_model, axis=1).ravel()


def _are_plain(texts: Texts) -> bool:
    """Whether they can all stand in CSV and in a JSON string as they are."""
    starts = texts.offsets[:-1]
    first_bytes = texts.data[starts[starts < len(texts.data)]]
    is_odd = texts.data.tobytes().translate(None, _PLAIN_BYTES)
    return not is_odd and not np.isin(first_bytes, _FORMULA_STARTS).any()
