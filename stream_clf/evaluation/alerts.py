"""Predicting a rare class by a threshold, or for a fixed share of events."""

import math

from ..batch import NONE, Forecast
from ..compiled import FloatMatrix, Floats, Ints, State, array, compiled, kernel
from .classes import default_positive
from .ranking import BINS, bin_of, bits_of
from .settings import Settings

_ALERTS_REMEMBERED = 20
_GOLDEN = (math.sqrt(5) - 1) / 2


class Alerts(State):
    """Flags the scores that rank highest among the recent ones.

    Alerts over or under the share so far are a debt, which is paid off over the next events.
    That holds the share while scores drift and every new one ranks high or low.
    """

    threshold: float
    rate: float
    recent: Ints = array("recent")
    counts: Ints = array("bins")
    """A Fenwick tree of how many recent scores are in each bin."""
    events: int
    debt: float
    has_choice: bool
    """Whether the model has yet given any chance to more than its first class."""

    @classmethod
    def of(cls, settings: Settings) -> "Alerts":
        alerts = cls(threshold=settings.threshold or 0.0, rate=settings.alert_rate or 0.0)
        if alerts.rate:
            alerts.resize("recent", min(max(round(_ALERTS_REMEMBERED / alerts.rate), 1000), 10**6))
            alerts.resize("bins", BINS + 1)
        return alerts

    def decide(self, forecast: Forecast, settings: Settings) -> Forecast:
        classes, positive = forecast.classes, settings.positive
        if positive is None and classes:
            positive = default_positive(classes[:2], settings.unlabelled)
        column = classes.index(positive) if positive in classes else NONE
        predicted = forecast.predicted.copy()
        _decide(self, forecast.probabilities, column, predicted)
        return forecast._replace(predicted=predicted)

    @compiled
    def below(self, place: int) -> int:
        total = 0
        while place > 0:
            total += self.counts[place]
            place &= place - 1
        return total

    @compiled
    def count(self, place: int, change: int) -> None:
        place += 1
        while place < len(self.counts):
            self.counts[place] += change
            place += place & -place

    @compiled
    def ranks_high(self, place: int) -> bool:
        memory = len(self.recent)
        if self.events >= memory:
            self.count(self.recent[self.events % memory], -1)
        self.recent[self.events % memory] = place
        self.count(place, 1)
        self.events += 1
        held, up_to = min(self.events, memory), self.below(place + 1)
        # Equal scores take turns, evenly spread.
        above = held - up_to + (up_to - self.below(place)) * (self.events * _GOLDEN % 1)
        flagged = above < self.rate * held - self.debt
        self.debt = max(self.debt + flagged - self.rate, -float(held))
        return flagged


@compiled
def _best_other(row: Floats, positive: int) -> int:
    best = NONE
    for column in range(len(row)):
        if column != positive and row[column] > (0.0 if best == NONE else row[best]):
            best = column
    return best


@kernel
def _decide(alerts: Alerts, probabilities: FloatMatrix, positive: int, predicted: Ints) -> None:
    for i in range(len(predicted)):
        score = probabilities[i, positive] if positive != NONE else 0.0
        other = _best_other(probabilities[i], positive)
        if not alerts.has_choice:
            alerts.has_choice = _best_other(probabilities[i], 0) != NONE
        if not alerts.has_choice or math.isnan(score) or predicted[i] == NONE:
            continue
        if alerts.rate:
            flagged = alerts.ranks_high(bin_of(bits_of(min(abs(score), 1.0))))
        else:
            flagged = score >= alerts.threshold
        if flagged:
            predicted[i] = positive
        elif other != NONE:
            predicted[i] = other
        else:
            predicted[i] = int(positive == 0)
