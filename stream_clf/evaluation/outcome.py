"""What one step of the engine gives."""

from dataclasses import dataclass

import numpy as np

from ..batch import NONE, Forecast, Labels
from ..compiled import Floats
from ..features.texts import Texts
from .label_sets import chances_of, sets_of
from .windows import Windows


@dataclass
class Outcome:
    """Nothing in it changes later."""

    first: int
    """The number of the batch's first event, counted from 0."""
    ids: Texts | None
    forecasts: dict[str, Forecast]
    """By model, for each event of the batch, after any threshold or alert rate."""
    windows: Windows
    label_threshold: float | None = None
    """For multi-label forecasts, the probability from which a label is on."""

    def __len__(self) -> int:
        return len(next(iter(self.forecasts.values())).predicted)

    def predictions(self, model: str) -> Labels:
        """Each event's predicted class or, in a multi-label stream, tuple of labels."""
        classes, predicted, probabilities, _ = self.forecasts[model]
        if self.label_threshold is None:
            return Labels(predicted, classes)
        codes, sets = sets_of(probabilities >= self.label_threshold, classes)
        return Labels(np.where(predicted == NONE, NONE, codes), sets)

    def probability(self, model: str) -> Floats:
        """The probability of each prediction; NaN where there is none."""
        _, predicted, probabilities, _ = self.forecasts[model]
        chances = np.ones(len(predicted))
        if self.label_threshold is not None:
            for label in chances_of(probabilities >= self.label_threshold, probabilities).T:
                chances *= label
        elif probabilities.size:
            chances = probabilities[np.arange(len(self)), predicted]
        return np.where(predicted == NONE, np.nan, chances)
