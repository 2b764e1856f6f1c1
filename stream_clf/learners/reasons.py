"""Keeps the strongest contributions to each prediction."""

import numpy as np

from ..batch import Reasons
from ..compiled import FloatMatrix, IntMatrix, compiled
from ..features.events import Events
from ..features.gathering import Feed
from ..features.keys import CATEGORY_MARK, WORD_MARK
from ..features.texts import Texts
from .model import Model, Witness

_SHOWN = np.arange(256, dtype=np.uint8)
_SHOWN[[CATEGORY_MARK, WORD_MARK]] = list(b"=:")


class Explainer(Witness):
    """A contribution is a feature's part in the lead of the predicted class over the runner-up."""

    sources: IntMatrix
    amounts: FloatMatrix
    # Then they are sorted afterwards: ranking each as it comes would take quadratic time.
    keeps_all: bool

    def __init__(self, events: Events, most: int) -> None:
        super().__init__(
            sources=np.full((len(events), most), -1),
            amounts=np.zeros((len(events), most)),
            keeps_all=most >= events.matrix.shape[1] + len(events.keys),
        )

    @compiled
    def see(self, model: Model, feed: Feed, row: int) -> None:
        example, verdict, shares = model.features.example, model.verdict, model.shares
        if model.classes < 2:
            return
        for k in range(verdict.classes):
            model.mix[k] = 0.0
        model.mix[verdict.best()], model.mix[verdict.best_but(verdict.best())] = 1.0, -1.0
        for i in range(example.size):
            shares[i] = 0.0
        model.rule.explain(model.features, verdict, model.mix, shares)
        kept = 0
        for i in range(example.size):
            if example.given[i] == example.given[i] and abs(shares[i]) > 0:
                in_matrix = i < example.dense and feed.dense_gaps[i] == 0
                if in_matrix:
                    given = feed.events.matrix[row, feed.dense_columns[i]]
                    in_matrix = given == given
                source = feed.dense_columns[i] if in_matrix else example.sources[i]
                if self.keeps_all:
                    self.sources[row, kept], self.amounts[row, kept] = source, shares[i]
                    kept += 1
                else:
                    self._offer(row, source, shares[i])

    @compiled
    def _offer(self, row: int, source: int, amount: float) -> None:
        sources, amounts = self.sources[row], self.amounts[row]
        place = len(amounts) - 1
        if abs(amount) > abs(amounts[place]):
            while place and abs(amount) > abs(amounts[place - 1]):
                sources[place], amounts[place] = sources[place - 1], amounts[place - 1]
                place -= 1
            sources[place], amounts[place] = source, amount

    def reasons(self, events: Events) -> Reasons:
        if self.keeps_all:
            order = np.argsort(-np.abs(self.amounts), axis=1, kind="stable")
            self.sources = np.take_along_axis(self.sources, order, 1)
            self.amounts = np.take_along_axis(self.amounts, order, 1)
        names = Texts.concatenate([Texts.of([""]), events.columns.names, events.names])
        chosen = names.take(self.sources.ravel() + 1)
        return Reasons(Texts(offsets=chosen.offsets, data=_SHOWN[chosen.data]), self.amounts)
