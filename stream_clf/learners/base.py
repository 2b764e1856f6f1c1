"""river's classifier protocol, for every learner."""

import copy
import dataclasses
import math
import os
import threading
import weakref
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from river import base

from .. import saved
from ..batch import NONE, Forecast, Labels, Lessons, is_label
from ..compiled import Ints
from ..errors import InputError, UsageError
from ..features import frames
from ..features.events import Events
from ..features.featurizer import Featurizer
from ..features.gathering import Feed
from ..features.mappings import events_of
from ..features.roles import Roles, field_names
from ..limits import MAX_CLASSES
from . import parameters
from .model import NEEDS_ROOM, OPENING_LESSONS, Model, Plan, Witness, follow
from .one_event import Doors
from .reasons import Explainer
from .rule import Rule

Event = Mapping[Any, Any]

_NO_EVENTS = Events.dense((), np.empty((0, 0)))
_NO_INTS = np.empty(0, np.int64)
NO_LESSONS = Lessons(_NO_EVENTS, _NO_INTS, Labels(_NO_INTS, []), np.empty(0), _NO_INTS)


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Parametrised(base.Classifier):
    """Annotated class attributes become keyword parameters, which river clones and shows."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)


class Learner(_Parametrised):
    """A subclass declares its parameters and makes its `Rule`."""

    name: ClassVar[str]

    scale: bool = parameters.flag(True)
    max_features: int = parameters.whole(2**18, 64, 2**28)
    categorical: Any = parameters.fields()
    text: Any = parameters.fields()
    drop: Any = parameters.fields()

    def _new_rule(self) -> Rule:
        raise NotImplementedError

    def _max_width(self) -> int:
        """How wide `Example.vector` may get; 0 if the rule does not read it."""
        return 0

    def _configure(self, model: Model) -> None:
        """Hand the parameters to the rule: by default, to its fields of the same names."""
        for name, value in self._parameters().items():
            if name in model.rule.fields and value is not None:
                setattr(model.rule, name, value)

    def _learned(self) -> dict[str, Any]:
        """What `describe` shows of this kind of learner."""
        return {}

    def __post_init__(self) -> None:
        self._lock = threading.RLock()
        self._classes: list[Hashable] = []
        self._class_index: dict[Hashable, int] = {}
        self._merged_openings: list[float] = []
        self._state: Model | None = None
        self._close_doors()

    def __setattr__(self, name: str, value: Any) -> None:
        field = self.__dataclass_fields__.get(name)
        if field is None or "allowed" not in field.metadata:
            object.__setattr__(self, name, value)
            return
        allowed = field.metadata["allowed"]
        if not allowed.accepts(value):
            raise UsageError(f"{self.name}: {name} must be {allowed.wording}, not {value!r}")
        if allowed.fixed and getattr(self, "_classes", None) and value != getattr(self, name):
            raise UsageError(f"{self.name}: {name} cannot change once the model has learned")
        object.__setattr__(self, name, value)
        if getattr(self, "_state", None) is not None:
            with self._lock:
                self._close_doors()
                if self._classes:
                    self._reconfigure()
                else:
                    self._state = None

    def _close_doors(self) -> None:
        self._doors = Doors(weakref.proxy(self))

    def _reconfigure(self) -> None:
        self._configure(self._model)
        self._model.prepared = 0

    def _parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {f.name for f in dataclasses.fields(self) if not f.metadata["allowed"].fixed}

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _model(self) -> Model:
        # Made on first use, since river's wrappers clone freely.
        if self._state is None:
            features = Featurizer(self.max_features, self._max_width(), self.scale)
            self._state = Model(features, self._new_rule())
            self._configure(self._state)
        return self._state

    @property
    def roles(self) -> Roles:
        return Roles(*map(field_names, (self.categorical, self.text, self.drop)))

    @property
    def classes(self) -> list[Hashable]:
        """The labels learned so far, in order of first appearance."""
        return list(self._classes)

    @property
    def counts(self) -> dict[str, int]:
        """Events learned; values skipped as infinite or clipped as outliers; features dropped."""
        features = self._model.features
        return {
            "learned": features.events,
            "values_skipped": features.skipped,
            "values_clipped": features.scaler.clipped,
            "features_dropped": features.dropped,
        }

    def learn_one(self, x: Event, y: Any, w: float = 1.0) -> None:
        """Learn one event. With no label (None or NaN) or a weight of 0, nothing changes."""
        if not 0 < w < math.inf:
            _check_weights(np.array([w], float))
            return
        # Here and below, `with` would cost twice as much as taking the lock by hand.
        self._lock.acquire()
        try:
            label = self._class_index.get(y)
            if label is None:
                if not is_label(y):
                    return
                self._doors.load(x)  # a refused event must not leave a new class behind
                self._add_classes([y])
                label = self._class_index[y]
            door = self._doors.load(x)
            door.label[0] = label
            door.weight[0] = w
            if door.learn() == NEEDS_ROOM:
                door.retry(door.learn)
        finally:
            self._lock.release()

    def predict_one(self, x: Event) -> Any:  # type: ignore[override]
        """The likeliest class; of equals, the one seen first. None before any class is known."""
        self._lock.acquire()
        try:
            door = self._doors.load(x)
            best = door.predict()
            if best == NEEDS_ROOM:
                best = door.retry(door.predict)
            return self._classes[best] if best >= 0 else None
        finally:
            self._lock.release()

    def predict_proba_one(self, x: Event) -> dict[Any, float]:  # type: ignore[override]
        self._lock.acquire()
        try:
            door = self._doors.load(x)
            if door.predict() == NEEDS_ROOM:
                door.retry(door.predict)
            classes, values = self._classes, door.probabilities
            if len(classes) == 2:
                return {classes[0]: values[0], classes[1]: values[1]}
            return dict(zip(classes + self._unseen_boolean(), values.tolist(), strict=False))
        finally:
            self._lock.release()

    def _unseen_boolean(self) -> list[Hashable]:
        # river's wrappers look up both True and False.
        lone = len(self._classes) == 1 and isinstance(self._classes[0], bool | np.bool_)
        return [not self._classes[0]] if lone else []

    def decision_one(self, x: Event) -> dict[Any, float]:
        """Each class's score, before it is turned into a probability."""
        with self._lock:
            self.predict_one(x)
            return dict(zip(self._classes, self._model.verdict.scores.tolist(), strict=False))

    def explain_one(self, x: Event) -> dict[str, float]:
        """Each feature's part in the predicted class's lead over the runner-up, strongest first."""
        events = events_of([x], self.roles)
        reasons = self.run(events, explain=len(events.keys)).reasons
        if reasons is None:
            return {}
        amounts = zip(reasons.names.to_list(), reasons.amounts[0].tolist(), strict=True)
        return {name: amount for name, amount in amounts if amount}

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn rows in order, exactly as `learn_one` would."""
        labels = frames.labels_of(y)
        weights = np.asarray(1.0 if w is None else w, float)
        rows, chunks = frames.row_count(X), frames.chunks_of(X, self.roles)
        sizes = {rows, len(labels.codes), len(weights) if weights.ndim else rows}
        if len(sizes) > 1:
            raise InputError(f"X, y and w must be equally long, not {sorted(sizes)}")
        if rows == 1 and (x := frames.only_row(X)) is not None:
            label = None if labels.codes[0] == NONE else labels.values[labels.codes[0]]
            self.learn_one(x, label, weights.item())
            return
        _check_weights(weights)
        weights, start = np.broadcast_to(weights, rows), 0
        with self._lock:
            if len(self._classes) + len(labels.values) > MAX_CLASSES:
                self._check_class_count(self._new_classes(labels))
            for events in chunks:
                span = slice(start, start + len(events))
                part = Labels(labels.codes[span], labels.values)
                self.run(_NO_EVENTS, _lessons_of(events, part, weights[span]))
                start = span.stop

    def predict_many(self, X: Any) -> Any:
        """A series of the frame's own library, or an array."""
        forecast = self._forecast(X)
        return frames.series_like(X, forecast.classes, forecast.predicted)

    def predict_proba_many(self, X: Any) -> Any:
        """A frame of the same library, or an array, with a column for each of `classes`."""
        forecast, unseen = self._forecast(X), self._unseen_boolean()
        matrix = (
            np.pad(forecast.probabilities, ((0, 0), (0, 1))) if unseen else forecast.probabilities
        )
        return frames.frame_like(X, forecast.classes + unseen, matrix)

    def _forecast(self, frame: Any) -> Forecast:
        with self._lock:
            parts = [self.run(events) for events in frames.chunks_of(frame, self.roles)]
        if len(parts) == 1:
            return parts[0]
        predicted = np.concatenate([part.predicted for part in parts])
        return Forecast(
            parts[0].classes, predicted, np.concatenate([p.probabilities for p in parts])
        )

    def run(self, events: Events, lessons: Lessons = NO_LESSONS, explain: int = 0) -> Forecast:
        """Predict a batch, learning `lessons` on the way; keep `explain` reasons for each event."""
        with self._lock:
            model, labels = self._model, self._class_codes(lessons.labels)
            arrivals = Feed(events)
            explainer = Explainer(len(events), explain) if explain else None
            plan = Plan(
                arrivals=arrivals,
                predicted=np.empty(len(events), np.int64),
                probabilities=np.zeros((len(events), len(self._classes))),
                lessons=arrivals if lessons.events is events else Feed(lessons.events),
                rows=lessons.rows,
                labels=labels,
                weights=lessons.weights,
                due=lessons.due,
                witness=explainer or Witness(),
            )
            for feed in (arrivals, plan.lessons):
                feed.fit(model.features.example.dense)
            carry_on = follow.bind(model, plan)
            while carry_on() == NEEDS_ROOM:
                model.make_room(arrivals, plan.lessons)
            reasons = explainer.reasons(events) if explainer else None
            return Forecast(self.classes, plan.predicted, plan.probabilities, reasons)

    def _class_codes(self, labels: Labels) -> Ints:
        if not all(value in self._class_index for value in labels.values):
            self._add_classes(self._new_classes(labels))
        positions = [self._class_index.get(value, NONE) for value in labels.values]
        in_order = positions == list(range(len(positions)))
        return labels.codes if in_order else np.array(positions)[labels.codes]

    def _new_classes(self, labels: Labels) -> list[Hashable]:
        """The labels in use that are no class yet, in order of first appearance."""
        count = len(labels.codes)
        firsts = np.full(len(labels.values) + 1, count)
        firsts[labels.codes[::-1]] = np.arange(count)[::-1]
        used = (labels.values[code] for code in np.argsort(firsts[:-1]) if firsts[code] < count)
        return [label for label in dict.fromkeys(used) if label not in self._class_index]

    def _check_class_count(self, new: list[Hashable]) -> None:
        if len(self._classes) + len(new) > MAX_CLASSES:
            raise InputError(
                f"more than {MAX_CLASSES:,} classes (such as {new[-1]!r}); is the label an id or "
                "a quantity?"
            )

    def _add_classes(self, new: list[Hashable]) -> None:
        self._check_class_count(new)
        for label in new:
            self._class_index[label] = len(self._classes)
            self._classes.append(label)
        if self._model.fit_classes(len(self._classes)):
            self._close_doors()
        if new:
            self._reconfigure()

    def strongest_features(self, count: int) -> dict[str, float]:
        """The features that the model leans on most, with their strength in scaled units."""
        with self._lock:
            model = self._model
            if model.classes < 2:
                return {}
            strengths = model.rule.strengths(model.features, model.classes)
            vocabulary = model.features.vocabulary
            strengths = np.where(vocabulary.keys != 0, strengths, 0)
            slots = np.argsort(-strengths, kind="stable")[:count].tolist()
            return {vocabulary.name(s): float(strengths[s]) for s in slots if strengths[s] > 0}

    def describe(self, most: int = 20) -> dict[str, Any]:
        """Plain data on what the model is and has learned."""
        return {
            "learner": self.name,
            "parameters": self._parameters(),
            "classes": dict(zip(self._classes, self._model.class_totals.tolist(), strict=False)),
            "features": int(np.count_nonzero(self._model.features.vocabulary.keys)),
            "counts": self.counts,
            "strongest_features": self.strongest_features(most),
            **(self._learned() if self._classes else {}),
        }

    def _openings(self) -> list[float]:
        """Digests of the first lessons of this model, or of all that were merged into it."""
        own = [self._model.opening] if self._model.features.events >= OPENING_LESSONS else []
        return self._merged_openings or own

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically, as data only. `stream_clf.load` reads it back."""
        with self._lock:
            saved.write(path, {"models": {self.name: self.snapshot()}})

    def snapshot(self) -> dict[str, Any]:
        """The model as a `saved` tree. Its arrays are live: write it before learning on."""
        return {
            "learner": self.name,
            "parameters": self._parameters(),
            "classes": self.classes,
            "openings": self._merged_openings,
            "state": self._model.snapshot() if self._classes else None,
        }

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        if not include_attributes:
            return super().clone(new_params)
        clone = copy.deepcopy(self)
        for name, value in (new_params or {}).items():
            setattr(clone, name, value)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            snapshot = self.snapshot()
            return snapshot | {"state": saved.dumps(snapshot["state"])}

    def __setstate__(self, snapshot: dict[str, Any]) -> None:
        self.__init__(**snapshot["parameters"])  # type: ignore[misc]
        state = snapshot["state"]
        if snapshot["classes"]:
            self._model.restore(saved.loads(state) if isinstance(state, bytes) else state)
            self._model.features.vocabulary.rebuild_table()
            self._adopt(self._model, snapshot["classes"], snapshot["openings"])

    def _adopt(self, model: Model, classes: list[Hashable], openings: list[float]) -> None:
        self._state = model
        self._close_doors()
        self._classes, self._merged_openings = list(classes), list(openings)
        self._class_index = {label: k for k, label in enumerate(classes)}
        self._reconfigure()


def _check_weights(weights: Any) -> None:
    if weights.size and not (weights.min() >= 0 and weights.max() < math.inf):
        wrong = weights[~((weights >= 0) & (weights < math.inf))].flat[0]
        raise InputError(f"a weight must be a finite number of 0 or more, not {wrong}")


def _lessons_of(events: Events, labels: Labels, weights: Any) -> Lessons:
    usable = (labels.codes != NONE) & (weights > 0)
    if usable.all():
        rows = np.arange(len(events))
    else:
        rows = np.flatnonzero(usable)
        labels, weights = Labels(labels.codes[rows], labels.values), weights[rows]
    return Lessons(events, rows, labels, weights, np.zeros(len(rows), np.int64))
