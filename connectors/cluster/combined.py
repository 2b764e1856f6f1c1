"""Several shares' results as those of one run: its records, summary, report and saved file."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from stream_clf.batch import Reject
from stream_clf.engine import Engine, Outcome, merged_curves, merged_summary
from stream_clf.evaluation.history import History

from ..run import Run


class CombinedRun(Run):
    """A run that takes no steps of its own, and is handed its shares' engines at the end."""

    def combine(self, shares: "Combined", earlier: int) -> None:
        """`earlier` is the number of events that were done before this run resumed."""
        self._combined, self.engine = shares, cast(Engine, shares)
        self._start = self._start[0], earlier
        self._events = self._scored = self._windows = 0

    def append(self, engine: Engine, records: Iterable[tuple[Outcome, list[Reject]]]) -> None:
        """Write out the next share's records, numbered as in the whole log."""
        earlier_windows = self._windows
        for outcome, rejects in records:
            shifted = _shifted(outcome, self._events, self._scored, earlier_windows)
            self._windows += len(outcome.windows)
            self._combined.windows.add(shifted.windows)
            self._reject(rejects)
            self._outputs.write(shifted)
        self._events += engine.events
        self._scored += engine.labelled


class Combined:
    """Stands for an engine. All else, such as the events that still wait, is the last one's."""

    def __init__(self, engines: Sequence[Engine], models: Mapping[str, Any]) -> None:
        self._engines, self.windows = engines, History(len(models))
        self._learners = [engine for engine in engines if engine.events] or [engines[0]]
        self._learners[-1].replace_models(models)
        self.events = sum(engine.events for engine in engines)
        self.labelled = sum(engine.labelled for engine in engines)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_learners")[-1], name)

    def summary(self) -> dict[str, Any]:
        summary = merged_summary(self._engines)
        # Each share's model has counted what it took over from the others too.
        for figures, model in zip(summary["models"], self.models.values(), strict=True):
            figures["counts"] = dict(model.counts)
        return summary

    def history(self) -> dict[str, Any]:
        return self.windows.to_dict(self.no_windows())

    def curves(self) -> dict[str, Any]:
        return merged_curves(self._engines)


def _shifted(outcome: Outcome, events: int, scored: int, windows: int) -> Outcome:
    cuts = outcome.windows.cuts
    cuts = cuts._replace(number=cuts.number + windows, scored=cuts.scored + scored)
    if not outcome.windows.timed:
        cuts = cuts._replace(start=cuts.start + scored, end=cuts.end + scored)
    shifted = dataclasses.replace(outcome.windows, cuts=cuts)
    return dataclasses.replace(outcome, first=outcome.first + events, windows=shifted)
