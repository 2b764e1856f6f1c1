"""Scores multi-label predictions. An event counts as right if all of its labels are."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from ..batch import NONE, Labels
from ..compiled import FloatCube, FloatMatrix, Floats, Ints, compiled
from ..compiled.state import ArrayKind
from .classes import Classes
from .label_sets import Membership, chances_of, membership
from .panes import Cuts
from .ranking import EPSILON, NO_LOSSES
from .scoreboard import Predicted, Scoreboard
from .settings import Settings
from .tally import (
    ACCURACY,
    F1,
    HAMMING_LOSS,
    HIT,
    JUDGED,
    LOG_LOSS,
    LOSS,
    MACRO_F1,
    MICRO_F1,
    PRECISION,
    PREDICTED,
    RECALL,
    TRUE,
    WEIGHT,
    WRONG,
    Scored,
    ratio,
)

_RIGHT, _WRONG = 0, 1


class ScoredSets(Scored):
    """`truth` is all `_RIGHT`, and a choice says whether the whole set was."""

    on: Annotated[Membership, ArrayKind("bool", 2)]
    said: Annotated[Membership, ArrayKind("bool", 2)]

    @compiled
    def count_classes(self, counts: FloatMatrix, event: int, choice: int) -> None:
        weight = self.weights[event]
        for label in range(self.on.shape[1]):
            on, said = self.on[event, label], self.said[event, label]
            counts[TRUE, label + 1] += weight * on
            counts[PREDICTED, label + 1] += weight * said
            counts[HIT, label + 1] += weight * (on and said)

    @compiled
    def measure(
        self, by_class: FloatMatrix, sums: Floats, so_far: FloatMatrix, out: Floats
    ) -> None:
        true = predicted = hit = f1s = 0.0
        known = present = 0
        for code in self.order:
            true += by_class[TRUE, code + 1]
            predicted += by_class[PREDICTED, code + 1]
            hit += by_class[HIT, code + 1]
            known += so_far[TRUE, code + 1] + so_far[PREDICTED, code + 1] > 0
            both = by_class[TRUE, code + 1] + by_class[PREDICTED, code + 1]
            if both > 0:
                present += 1
                f1s += 2 * by_class[HIT, code + 1] / both
        out[ACCURACY] = ratio(sums[WEIGHT] - sums[WRONG], sums[WEIGHT])
        out[PRECISION], out[RECALL] = ratio(hit, predicted), ratio(hit, true)
        out[F1] = out[MICRO_F1] = ratio(2 * hit, true + predicted)
        out[MACRO_F1] = ratio(f1s, present)
        out[LOG_LOSS] = ratio(sums[LOSS], sums[JUDGED])
        out[HAMMING_LOSS] = ratio(true + predicted - 2 * hit, known * sums[WEIGHT])


class LabelScoreboard(Scoreboard):
    """Its `classes` are single labels; true labels and baselines come as codes of `sets`."""

    multilabel = True
    scored: ScoredSets

    def __init__(
        self, models: Sequence[str], settings: Settings, labels: Classes, sets: Classes
    ) -> None:
        super().__init__(models, settings, labels)
        self.scored = ScoredSets(positive=NONE)
        self._sets, self.threshold = sets, settings.threshold or 0.5
        for card in self.cards:
            card.confusion.resize("confusion_panes", 0)

    def _steady_run(self, truth: Ints) -> int:
        return min(len(truth), 2**22 // (len(self.classes) + 1))

    def _count(
        self, truth: Ints, predicted: Predicted, cuts: Cuts, values: FloatCube, sums: FloatCube
    ) -> list[FloatCube | None]:
        models, scored = len(self.models), self.scored
        sets = np.concatenate([truth, *predicted.choices[models:]])
        matrices = membership(Labels(sets, self._sets.values), self.classes)
        self.fit_classes()
        on, *baselines = np.split(matrices, len(self.tallies) - models + 1)
        scored.truth, scored.on = np.full(len(truth), _RIGHT), on
        for index, choices in enumerate(predicted.choices):
            if index < models:
                chances = self._by_label(predicted.probabilities[index], index)
                scored.said = chances >= self.threshold
                losses = np.where(choices == NONE, np.nan, self._losses(chances_of(on, chances)))
            else:
                scored.said, losses = baselines[index - models], NO_LOSSES
            verdicts = np.where((scored.said != on).any(axis=1) | (choices == NONE), _WRONG, _RIGHT)
            self.tallies[index].count(scored, verdicts, losses, values[index], sums[index])
        return [None] * models

    def _by_label(self, probabilities: FloatMatrix, model: int) -> FloatMatrix:
        columns = self.cards[model].judge.column_of[1:]
        labels = np.flatnonzero((columns != NONE) & (columns < probabilities.shape[1]))
        chances = np.zeros((len(probabilities), len(self.classes)))
        chances[:, labels] = probabilities[:, columns[labels]]
        return chances

    def _losses(self, chances: FloatMatrix) -> Floats:
        # Label by label in a fixed order: NumPy's own sums depend on how many labels are known.
        total = np.zeros(len(chances))
        for label in self.scored.order:
            total -= np.log(np.maximum(chances[:, label], EPSILON))
        return total
