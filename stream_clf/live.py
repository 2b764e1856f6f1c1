"""Predicting and learning event by event, inside a service of one's own."""

import datetime
import os
import threading
import time
from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from . import learners, saved
from .batch import NONE, Batch, Labels
from .compiled import Ints
from .engine import Engine, LateLabels, Outcome, Settings
from .errors import InputError, UsageError
from .evaluation.label_sets import as_label
from .features.labels import canonical_ids
from .features.mappings import events_of
from .features.roles import Roles
from .features.texts import Texts
from .features.times import read_times

Time: TypeAlias = datetime.datetime | float | str

_FATES = ("joined", "repeated", "too_late", "empty")
_WINDOWS_KEPT = 1000


class Prediction(NamedTuple):
    label: Any
    """None until the model has learned something; a tuple for a multi-label model."""
    probability: float | None
    probabilities: dict[Any, float]
    reasons: dict[str, float]
    """The strongest contributions, if `explain` was set."""


class LiveClassifier:
    """Predicts an event now, and scores and learns it when its label comes. Threads may share it.

    `model` is a learner, a spec such as `"logistic"`, or any river classifier.
    `settings` are those of `Settings`, such as `label_timeout`, `unlabelled`, `window`,
    `positive`, `threshold`, `alert_rate` and `explain`. A `time` is a datetime, an ISO string or
    an epoch number, and is now by default.
    """

    def __init__(self, model: Any = None, **settings: Any) -> None:
        model = learners.as_model(learners.DEFAULT if model is None else model)
        name = getattr(model, "name", type(model).__name__)
        self._start(Engine({name: model}, Settings(**settings, late_labels=True)))

    def _start(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.RLock()
        (self._name,) = engine.models
        self.windows: deque[dict[str, Any]] = deque(maxlen=_WINDOWS_KEPT)
        """The latest closed windows, oldest first. Pop them to pass them on."""

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {"state": saved.dumps(self._engine.snapshot()), "windows": list(self.windows)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        self._start(Engine.restore(saved.loads(pickled["state"]), allow_pickle=True))
        self.windows.extend(pickled["windows"])

    @property
    def model(self) -> Any:
        return self._engine.models[self._name]

    def predict(
        self, x: Mapping[Any, Any], id: Hashable, *, time: Time | None = None, weight: float = 1.0
    ) -> Prediction:
        """Predict an event, and keep it until the label for `id` comes."""
        if not 0 <= weight < np.inf:
            raise InputError(f"a weight must be a finite number of 0 or more, not {weight}")
        events = events_of([x], getattr(self.model, "roles", Roles()))
        unlabelled, weights = Labels(np.array([NONE]), []), np.array([weight], float)
        times = _times(time)
        with self._lock:
            outcome = self._step(Batch(events, unlabelled, weights, _ids(id), times))
        return _prediction(outcome, self._name)

    def label(self, id: Hashable, y: Any, *, time: Time | None = None) -> str:
        """Give an event's label: a class, or a list or set of labels. Return what became of it.

        That is "joined", "repeated" (the first label stands), "too_late", "empty" (no label or no
        id) or "unmatched" (it is kept in case its event is still to come).
        """
        if isinstance(y, str) and not y.strip():
            y = None
        labels = Labels.of([as_label(y)])
        with self._lock:
            before = self._engine.label_counts()
            self._step(None, LateLabels(_ids(id), labels, _times(time), np.zeros(1, np.int64)))
            after = self._engine.label_counts()
        return next((fate for fate in _FATES if after[fate] > before[fate]), "unmatched")

    def _step(self, batch: Batch | None, late: LateLabels | None = None) -> Outcome:
        outcome = self._engine.process(batch, late)
        self.windows.extend(outcome.windows.records())
        return outcome

    def metrics(self) -> dict[str, Any]:
        """The model's figures so far, with the counts of events and labels and the baselines."""
        with self._lock:
            summary = self._engine.summary()
        (figures,) = summary.pop("models")
        return {**figures, **summary}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, the metrics and the waiting events, atomically."""
        with self._lock:
            saved.write(path, self._engine.snapshot())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, allow_pickle: bool = False, **settings: Any
    ) -> Self:
        """Go on from `save`, or from a model or replay that was saved.

        `settings` replace those that were saved; if any differs, the metrics start afresh.
        """
        tree = saved.read(path)
        if not isinstance(tree, dict) or len(tree.get("models", ())) != 1:
            raise UsageError(f"{path} must hold exactly one model")
        settings = tree.get("settings", {}) | {"delay": None, "late_labels": True} | settings
        live = cls.__new__(cls)
        live._start(Engine.restore(tree, Settings(**settings), allow_pickle=allow_pickle))
        return live


def _ids(given: Hashable) -> Texts:
    return canonical_ids(Texts.of(["" if given is None else str(given)]))


def _times(given: Time | None) -> Ints:
    if given is None:
        return np.array([time.time_ns() // 1000])
    text = given.isoformat() if isinstance(given, datetime.date) else str(given)
    times, problems = read_times(Texts.of([text]))
    if problems[0]:
        raise InputError(f"cannot read the time {given!r}; give a datetime, ISO or epoch time")
    return times


def _prediction(outcome: Outcome, model: str) -> Prediction:
    classes, _, probabilities, reasons = outcome.forecasts[model]
    (code,), values = outcome.predictions(model)
    if code == NONE:
        return Prediction(None, None, {}, {})
    named = (
        zip(reasons.names.to_list(), reasons.amounts[0].tolist(), strict=True) if reasons else ()
    )
    chance = float(outcome.probability(model)[0])
    if np.isnan(chance):
        return Prediction(values[code], None, {}, {})
    chances = dict(zip(classes, probabilities[0].tolist(), strict=True))
    return Prediction(values[code], chance, chances, {name: n for name, n in named if name})
