"""Holds what the shares of a log gave, until it can be written out in the order of the log.

An event's number is known only once all earlier shares have been counted.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stream_clf import saved
from stream_clf.batch import Forecast, Reasons, Reject
from stream_clf.engine import Outcome, Windows
from stream_clf.evaluation.panes import Cuts
from stream_clf.features.texts import Texts
from stream_clf.saved import Tree

from ..files.output_file import OutputFile


class Spool:
    def __init__(self, path: Path, tree: Tree = None) -> None:
        self._file = OutputFile(path, tree and tree[0])
        self._chunks: list[tuple[int, int]] = tree[1] if tree else []

    def add(self, share: int, records: bytes) -> None:
        self._file.write(records)
        self._chunks.append((share, len(records)))

    def commit(self) -> Tree:
        self._file.publish()
        return self._file.commit(), self._chunks

    def of_share(self, index: int) -> Iterator[tuple[Outcome, list[Reject]]]:
        with self._file.reader() as file:
            start = 0
            for share, size in self._chunks:
                if share == index:
                    file.seek(start)
                    for outcome, rejects in saved.loads(file.read(size), str(self._file.path)):
                        yield _outcome_of(outcome), list(map(Reject._make, rejects))
                start += size

    def close(self) -> None:
        self._file.close()


def outcome_tree(outcome: Outcome, with_predictions: bool) -> Tree:
    def forecast_tree(name: str) -> Tree:
        classes, predicted, chances, reasons = outcome.forecasts[name]
        if not with_predictions:
            return [], predicted[:0], chances[:0], None
        if outcome.label_threshold is None:
            chances = outcome.probability(name)[:, None]  # The other classes' are never written.
        return classes, predicted, chances, reasons and (reasons.names.snapshot(), reasons.amounts)

    ids = outcome.ids.snapshot() if with_predictions and outcome.ids is not None else None
    forecasts = {name: forecast_tree(name) for name in outcome.forecasts}
    return vars(outcome) | {"ids": ids, "forecasts": forecasts, "windows": vars(outcome.windows)}


def _outcome_of(tree: Tree) -> Outcome:
    def forecast_of(classes: Tree, predicted: Tree, chances: Tree, reasons: Tree) -> Forecast:
        if len(predicted):
            chances = np.broadcast_to(chances, (len(predicted), len(classes)))
        reasons = reasons and Reasons(Texts(**reasons[0]), reasons[1])
        return Forecast(classes, predicted, chances, reasons)

    rebuilt = {
        "ids": tree["ids"] and Texts(**tree["ids"]),
        "forecasts": {name: forecast_of(*parts) for name, parts in tree["forecasts"].items()},
        "windows": Windows(**tree["windows"] | {"cuts": Cuts(*tree["windows"]["cuts"])}),
    }
    return Outcome(**tree | rebuilt)
