"""Plans that last from batch to batch, since making one takes longer than a small batch does."""

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints
from ..features.events import NO_EVENTS, Events
from ..features.gathering import Feed
from .model import NEEDS_ROOM, Model, Plan, Witness, follow

MOST_CELLS = 2**16
"""A plan with more labels or probabilities is not worth its memory to keep."""


class StandingPlan:
    """Either learns or predicts every event of batches that have the same columns and length."""

    def __init__(self, model: Model, events: Events, learns: bool) -> None:
        self.shape = events.columns, len(events)
        self._model, self._feed = model, Feed(events)
        self._feed.fit(model.features.example.dense)
        self._plan = plan = Plan(arrivals=self._feed, lessons=self._feed, witness=Witness())
        if learns:
            plan.rows, plan.weights = np.arange(len(events)), np.empty(len(events))
            plan.labels, plan.due = np.zeros((2, len(events)), np.int64)
        self._labels, self._weights = plan.labels, plan.weights
        self._carry_on = follow.bind(model, plan)

    def learn(self, events: Events, labels: Ints, weights: Floats | float) -> None:
        self._labels[:], self._weights[:] = labels, weights
        self._take(events)

    def predict(self, events: Events, classes: int) -> tuple[Ints, FloatMatrix]:
        self._plan.predicted = predicted = np.empty(len(events), np.int64)
        self._plan.probabilities = probabilities = np.zeros((len(events), classes))
        self._model.prepared = 0
        self._take(events)
        return predicted, probabilities

    def _take(self, events: Events) -> None:
        self._feed.events = events
        while self._carry_on() == NEEDS_ROOM:
            self._model.make_room(self._feed)
        # A batch may be a view of something huge, which must not be kept alive.
        self._feed.events = NO_EVENTS
