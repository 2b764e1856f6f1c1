"""One model in an engine: with its answers put in the engine's terms."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..batch import NONE, Forecast, Labels, Lessons, Reasons
from ..compiled import FloatMatrix, Ints
from ..features.events import Events
from ..features.texts import Texts
from ..learners.base import Learner
from ..saved import Tree
from .alerts import Alerts
from .classes import Classes
from .held import concatenated
from .river_model import is_multilabel, runnable
from .settings import Settings


def run_models(
    models: Mapping[str, Any], stages: list[tuple[Events, Lessons]], explain: int
) -> dict[str, list[Forecast]]:
    return {
        name: [model.run(*stage, explain=explain) for stage in stages]
        for name, model in models.items()
    }


class Contestant:
    def __init__(self, model: Any, settings: Settings, classes: Classes) -> None:
        self.model = runnable(model)
        self._settings, self._classes = settings, classes
        self._multilabel = is_multilabel(model)
        has_alerts = (settings.threshold or settings.alert_rate) and not self._multilabel
        self._alerts = Alerts.of(settings) if has_alerts else None
        self._columns: list[int] = []
        """The class of each column of probabilities; it outlasts a change of model."""
        self._column_of = np.zeros(0, np.int64)

    def knows(self, label: Hashable) -> bool:
        """Whether the model has learned this class, or may have."""
        return not isinstance(self.model, Learner) or label in self.model.classes

    def decided(self, parts: list[Forecast], cold: int) -> Forecast:
        """One forecast from a batch's stages, after any threshold or alert rate.

        The first `cold` events get the class that silence means, with no probabilities.
        """
        forecast = parts[0] if len(parts) == 1 else _joined(parts)
        if cold:
            forecast = _overruled(forecast, cold, self._settings.unlabelled)
        return self._alerts.decide(forecast, self._settings) if self._alerts else forecast

    def coded(self, forecast: Forecast) -> tuple[Ints, FloatMatrix]:
        """Predictions as the engine's codes, and probabilities in this contestant's columns."""
        choices = forecast.predicted
        if not self._multilabel:
            choices = self._classes.encode(Labels(choices, forecast.classes))
        codes = self._classes.codes(forecast.classes)
        if codes == self._columns:
            return choices, forecast.probabilities
        self._columns = list(dict.fromkeys([*self._columns, *codes]))
        self._column_of = self._column_of[:0]
        probabilities = np.zeros((len(choices), len(self._columns)))
        probabilities[:, self.column_of()[1:][codes]] = forecast.probabilities
        return choices, probabilities

    def column_of(self) -> Ints:
        """The column of each class's code plus one, or -1."""
        if len(self._column_of) != len(self._classes) + 1:
            self._column_of = np.full(len(self._classes) + 1, NONE)
            self._column_of[1:][self._columns] = range(len(self._columns))
        return self._column_of

    def snapshot(self) -> Tree:
        return list(self._columns), self._alerts and self._alerts.snapshot()

    def restore(self, tree: Tree) -> None:
        columns, alerts = tree
        self._columns = list(columns)
        if self._alerts and alerts and self._alerts.rate == alerts["rate"]:
            self._alerts.restore(alerts | {"threshold": self._alerts.threshold})


def _overruled(forecast: Forecast, count: int, label: Hashable) -> Forecast:
    classes = list(dict.fromkeys([*forecast.classes, label]))
    probabilities = np.pad(
        forecast.probabilities, ((0, 0), (0, len(classes) - len(forecast.classes)))
    )
    predicted = forecast.predicted.copy()
    predicted[:count], probabilities[:count] = classes.index(label), np.nan
    return Forecast(classes, predicted, probabilities, forecast.reasons)


def _joined(parts: list[Forecast]) -> Forecast:
    reasons = [part.reasons for part in parts if part.reasons is not None]
    whole = None
    if reasons:
        names = Texts.concatenate([part.names for part in reasons])
        whole = Reasons(names, concatenated([part.amounts for part in reasons]))
    classes: list[Hashable] = parts[-1].classes
    probabilities = concatenated([part.probabilities for part in parts])
    return Forecast(classes, concatenated([part.predicted for part in parts]), probabilities, whole)
