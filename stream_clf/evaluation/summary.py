"""The figures for a whole stream, as plain data."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..batch import NONE
from ..compiled import FloatCube, FloatMatrix, Floats
from .baselines import BASELINES
from .classes import Classes, default_positive
from .comparison import compare
from .curves import Levels
from .label_scoreboard import ScoredSets
from .ranking import Pool
from .scoreboard import Scoreboard
from .tally import CLASS_METRICS, ERRORS, HIT, METRICS, PREDICTED, TRUE, Scored, ratio
from .windows import confusion_of


@dataclass
class Totals:
    """A scoreboard's sums, for each model and then each baseline. Those of shards add up."""

    models: list[str]
    multilabel: bool
    classes: Classes
    positive: Hashable
    unlabelled: Hashable
    by_class: FloatCube
    sums: FloatMatrix
    blocks: FloatCube
    confusions: FloatCube
    pools: list[Pool]

    @classmethod
    def of(cls, board: Scoreboard) -> "Totals":
        board.fit_classes()
        by_class, sums = map(np.array, zip(*(t.totals() for t in board.tallies), strict=True))
        return cls(
            board.models,
            board.multilabel,
            board.classes,
            board.positive,
            board.unlabelled,
            by_class,
            sums,
            np.array([tally.blocks for tally in board.tallies]),
            np.array([card.confusion.total for card in board.cards]),
            [card.whole for card in board.cards],
        )

    @classmethod
    def merged(cls, parts: Sequence["Totals"], positive: Hashable) -> "Totals":
        """`positive` is the class that the settings name, if any."""
        classes, first = Classes(), parts[0]
        places = [[0, *(c + 1 for c in classes.codes(part.classes.values))] for part in parts]
        by_class = np.zeros((*first.by_class.shape[:2], len(classes) + 1))
        confusions = np.zeros((len(first.models), len(classes) + 1, len(classes) + 1))
        for part, place in zip(parts, places, strict=True):
            by_class[:, :, place] += part.by_class
            confusions[:, np.array(place)[:, None], place] += part.confusions
        seen = [classes.values[code] for code in np.flatnonzero(by_class[0, TRUE, 1:])]
        if positive is None and 0 < len(seen) <= 2 and not first.multilabel:
            positive = default_positive(seen, first.unlabelled)
        pools = [
            Pool.joined([part.pool_for(positive, model) for part in parts])
            for model in range(len(first.models))
        ]
        sums = np.sum([part.sums for part in parts], axis=0)
        blocks = np.concatenate([part.blocks for part in parts], axis=1)
        columns = by_class, sums, blocks, confusions, pools
        return cls(first.models, first.multilabel, classes, positive, first.unlabelled, *columns)

    def pool_for(self, positive: Hashable, model: int) -> Pool:
        if positive == self.positive:
            return self.pools[model]
        return Pool() if positive is None else self.pools[model].flipped()

    def true_classes(self) -> dict[Hashable, float]:
        weights = self.by_class[0, TRUE, 1:]
        order = self.classes.sorted_codes()
        return {
            self.classes.values[code]: _number(weights[code]) for code in order if weights[code]
        }

    def figures(self) -> dict[str, Any]:
        names = [*self.models, *BASELINES]
        scores = [{"name": name} | self._scores(index) for index, name in enumerate(names)]
        for index, model in enumerate(scores[: len(self.models)]):
            model["per_class"] = list(self._per_class(self.by_class[index]))
            if not self.multilabel:
                model |= self._ranking(self.pools[index])
                model["confusion"] = confusion_of(self.confusions[index], self.classes.values)
        return {
            "classes": [{"class": c, "weight": w} for c, w in self.true_classes().items()],
            "positive": self.positive,
            "multilabel": self.multilabel,
            "models": scores[: len(self.models)],
            "baselines": scores[len(self.models) :],
            "comparisons": compare(names, len(self.models), self.blocks),
        }

    def _scores(self, index: int) -> dict[str, Any]:
        values = np.full(len(METRICS), np.nan)
        positive = NONE if self.positive is None else self.classes.code_of[self.positive]
        kind = ScoredSets if self.multilabel else Scored
        scored = kind(order=self.classes.sorted_codes(), positive=positive)
        scored.measure(self.by_class[index], self.sums[index], self.by_class[index], values)
        named = dict(zip(METRICS, map(_defined, values), strict=True))
        names = METRICS if self.multilabel else CLASS_METRICS
        return {"errors": int(self.sums[index, ERRORS])} | {name: named[name] for name in names}

    def _ranking(self, pool: Pool) -> dict[str, Any]:
        if self.positive is None:
            return {"roc_auc_bound": None}
        auc, precision = map(_defined, pool.ranked().areas())
        bound = None if auc is None else 0.0 if pool.is_exact else Levels.of(pool).auc_bound()
        return {"roc_auc": auc, "average_precision": precision, "roc_auc_bound": bound}

    def _per_class(self, by_class: FloatMatrix) -> Iterator[dict[str, Any]]:
        for code in self.classes.sorted_codes():
            counts: Floats = by_class[:, code + 1]
            true, predicted, hit = counts[TRUE], counts[PREDICTED], counts[HIT]
            if true or predicted:
                yield {
                    "class": self.classes.values[code],
                    "support": _number(true),
                    "precision": _defined(ratio(hit, predicted)),
                    "recall": _defined(ratio(hit, true)),
                    "f1": _defined(ratio(2 * hit, true + predicted)),
                }

    def curves(self) -> dict[str, Any]:
        levels = dict(zip(self.models, map(Levels.of, self.pools), strict=True))
        return {
            name: {
                "precision_recall": None if self.positive is None else level.precision_recall(),
                "calibration": level.calibration(),
            }
            for name, level in levels.items()
        }


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _number(weight: float) -> float:
    return int(weight) if float(weight).is_integer() and weight < 2**53 else float(weight)


def added(parts: list[Any]) -> Any:
    """The sum of counts, or of nested mappings of counts."""
    if not isinstance(parts[0], dict):
        return sum(parts)
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: added([part[name] for part in parts if name in part]) for name in names}
