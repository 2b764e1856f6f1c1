"""Scores the predictions of every model and baseline as their labels come."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..batch import NONE
from ..compiled import FloatCube, FloatMatrix, Floats, Ints
from ..saved import Tree
from . import drift
from .baselines import BASELINES
from .card import Card
from .classes import Classes, default_positive
from .confusion import MAX_WINDOW_CLASSES
from .held import Table, sliced, taken
from .history import History
from .panes import Cuts, Panes
from .ranking import EXACT_EVENTS, NO_LOSSES, UNWEIGHTED
from .schedule import Scorable
from .settings import Settings
from .tally import (
    AVERAGE_PRECISION,
    CLASS_METRICS,
    LABEL_METRICS,
    METRICS,
    ROC_AUC,
    SUMS,
    Scored,
    Tally,
)
from .windows import Windows

_PIECE = EXACT_EVENTS // 2


class Predicted(NamedTuple):
    """The columns of a table of predictions."""

    weights: Floats
    stamps: Ints
    choices: list[Ints]
    """Codes of classes, for each model and then each baseline."""
    probabilities: list[FloatMatrix]

    def table(self) -> Table:
        return [self.weights, self.stamps, *self.choices, *self.probabilities]

    @classmethod
    def of(cls, table: Table) -> "Predicted":
        models = (len(table) - 2 - len(BASELINES)) // 2
        return cls(table[0], table[1], table[2:-models], table[-models:])

    @classmethod
    def nothing(cls, stamps: Ints, models: int) -> "Predicted":
        """For events that were not predicted. They have no weight, so they are never scored."""
        count = len(stamps)
        choices = [np.full(count, NONE)] * (models + len(BASELINES))
        return cls(np.zeros(count), stamps, choices, [np.zeros((count, 0))] * models)


class Scoreboard:
    multilabel = False

    def __init__(self, models: Sequence[str], settings: Settings, classes: Classes) -> None:
        self.models, self.classes = list(models), classes
        self.panes = Panes.of(settings)
        self.tallies = [Tally() for _ in (*models, *BASELINES)]
        for counts in self.tallies:
            counts.resize("panes", len(self.panes.sizes))
        self.cards = [Card(len(self.panes.sizes)) for _ in models]
        self.history = History(len(models))
        self.seen: list[int] = []
        """The first few true classes, in order."""
        self._named = NONE if settings.positive is None else classes.codes([settings.positive])[0]
        self.scored = Scored(positive=self._named)
        self._room, self.unlabelled = -1, settings.unlabelled

    @property
    def metrics(self) -> tuple[str, ...]:
        return LABEL_METRICS if self.multilabel else CLASS_METRICS

    @property
    def positive(self) -> Hashable:
        code = self.scored.positive
        return None if code == NONE else self.classes.values[code]

    def no_windows(self) -> Windows:
        return Windows(self.models, self.metrics, self.panes.timed)

    def fit_classes(self) -> None:
        if self._room != len(self.classes):
            self._room = len(self.classes)
            self.scored.order = self.classes.sorted_codes()
            for state in (*self.tallies, *(card.confusion for card in self.cards)):
                state.resize("classes", self._room + 1)

    def score(self, scorables: list[Scorable], columns: list[Ints], closing: bool) -> Windows:
        """`columns` gives each model's `Judge.column_of`. `closing` closes the open window."""
        self.fit_classes()
        for card, column_of in zip(self.cards, columns, strict=True):
            if card.judge.column_of is not column_of:
                card.judge.column_of = column_of
        closed = []
        for truth, table in scorables:
            whole = [truth, *table]
            if len(truth) and truth.min() == NONE:
                whole = taken(whole, np.flatnonzero(truth != NONE))
            start = 0
            while start < len(whole[0]):
                end = start + self._steady_run(whole[0][start : start + _PIECE])
                piece = sliced(whole, start, end)
                closed.append(self._score(piece[0], Predicted.of(piece[1:])))
                start = end
        if closing:
            closed.append(self._close())
        windows = Windows.concatenate(closed) if closed else self.no_windows()
        self.history.add(windows)
        return windows

    def _steady_run(self, truth: Ints) -> int:
        """How many events can be scored before a new class changes how that is done."""
        if len(self.seen) > MAX_WINDOW_CLASSES or len(self.seen) == len(self.classes):
            return len(truth)
        is_new = np.ones(len(self.classes), bool)
        is_new[self.seen] = False
        if is_new[truth[0]]:
            is_new[truth[0]] = False
            self._meet(int(truth[0]))
        return int(is_new.take(truth).argmax()) or len(truth)

    def _meet(self, code: int) -> None:
        self.seen.append(code)
        if len(self.seen) > MAX_WINDOW_CLASSES:
            for card in self.cards:
                card.confusion.resize("confusion_panes", 0)
        if self._named != NONE or len(self.seen) > 3:
            return
        earlier, self.scored.positive = self.scored.positive, NONE
        if len(self.seen) <= 2:
            chosen = default_positive(
                [self.classes.values[seen] for seen in self.seen], self.unlabelled
            )
            self.scored.positive = self.classes.code_of[chosen]
        if self.scored.positive != earlier:
            for card in self.cards:
                card.rescore(flip=len(self.seen) == 2)

    def _close(self) -> Windows:
        none = np.zeros(0, np.int64)
        return self._score(none, Predicted.nothing(none, len(self.models)), closing=True)

    def _score(self, truth: Ints, predicted: Predicted, closing: bool = False) -> Windows:
        cuts, scored = self.panes.cut(predicted.stamps, closing), self.scored
        scored.weights, count = predicted.weights, len(cuts.ends)
        if count or len(scored.ends):
            scored.ends, scored.panes = cuts.ends, cuts.panes
        values = np.full((len(self.tallies), count, len(METRICS)), np.nan)
        sums = np.empty((len(self.tallies), count, SUMS))
        confusions = self._count(truth, predicted, cuts, values, sums)
        if not count:
            return self.no_windows()
        flags = np.zeros((len(self.models), count), np.int64)
        for index, card in enumerate(self.cards):
            drift.flag(card.drift, sums[index], cuts.pane_events, flags[index])
        matrices = [(self.classes.values, confusions, count)]
        columns = cuts, values.transpose(1, 0, 2), flags.T, matrices
        return Windows(self.models, self.metrics, self.panes.timed, *columns)

    def _count(
        self, truth: Ints, predicted: Predicted, cuts: Cuts, values: FloatCube, sums: FloatCube
    ) -> list[FloatCube | None]:
        """Fill in the closing windows' metrics and their panes' sums; return their confusions."""
        scored, confusions = self.scored, []
        scored.truth = truth
        weights = predicted.weights if (predicted.weights != 1).any() else UNWEIGHTED
        for index, choices in enumerate(predicted.choices):
            losses = NO_LOSSES
            if index < len(self.cards):
                card = self.cards[index]
                card.judge.positive = scored.positive
                losses, keys = card.judge(predicted.probabilities[index], truth, choices)
                confusions.append(card.confusion.count(scored, choices))
                ranked = card.rank(keys, weights, cuts)
                if scored.positive != NONE:
                    values[index, :, ROC_AUC : AVERAGE_PRECISION + 1] = ranked
            self.tallies[index].count(scored, choices, losses, values[index], sums[index])
        return confusions

    def snapshot(self) -> Tree:
        self.fit_classes()
        return {
            "panes": self.panes.snapshot(),
            "tallies": [counts.snapshot() for counts in self.tallies],
            "cards": [card.snapshot() for card in self.cards],
            "history": self.history.snapshot(),
            "seen": list(self.seen),
            "positive": self.scored.positive,
        }

    def restore(self, tree: Tree) -> None:
        self.panes.restore(tree["panes"])
        parts = zip((*self.tallies, *self.cards), tree["tallies"] + tree["cards"], strict=True)
        for part, saved in parts:
            part.restore(saved)  # type: ignore[attr-defined]
        self.history = History(len(self.models), tree["history"])
        self.seen, self.scored.positive, self._room = list(tree["seen"]), tree["positive"], -1
