"""The half of a learner that users call: river's classifier protocol, batches and explanations."""

import math
import operator
import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..batch import NONE, Forecast, Labels, Lessons, is_label
from ..compiled import Floats
from ..errors import InputError
from ..features import frames
from ..features.events import NO_EVENTS, Events
from ..features.gathering import Feed
from ..features.mappings import events_of
from .keeper import Keeper
from .model import NEEDS_ROOM, Plan, Witness, follow
from .one_event import AGAIN, OpenDoor
from .reasons import Explainer
from .standing_plan import MOST_CELLS, StandingPlan

Event = Mapping[Any, Any]

_FEW_ROWS = 400
_NO_INTS = np.empty(0, np.int64)
NO_LESSONS = Lessons(NO_EVENTS, _NO_INTS, Labels(_NO_INTS, []), np.empty(0), _NO_INTS)


class Learner(Keeper):
    """A subclass declares its parameters and makes its `Rule`."""

    def _learned(self) -> dict[str, Any]:
        """What `describe` shows of this kind of learner."""
        return {}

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
        # Here and below, `with` would cost twice as much as taking the lock by hand.
        self._lock.acquire()
        try:
            try:
                answer = self._door.learn(x, y, w)
            except TypeError:  # from hashing the label
                answer = AGAIN
            if answer is AGAIN:
                self._learn_with_help(x, y, 1.0 if w is None else float(w))
        finally:
            self._lock.release()

    def _learn_with_help(self, x: Event, y: Any, w: float) -> None:
        if not 0 < w < math.inf:
            _check_weights(np.array([w], float))
            return
        try:
            is_known = y in self._class_index
        except TypeError:
            raise InputError(f"{y!r:.80} is no label; {frames.SEVERAL_LABELS}") from None
        if is_known:
            self._insist("learn", x, y, w)
        elif is_label(y):
            self.predict_one(x)  # a refused event must change nothing
            try:
                self._add_classes([y])
                self._insist("learn", x, y, w)
            except BaseException:
                self._drop_unlearned_classes()
                raise

    def predict_one(self, x: Event) -> Any:  # type: ignore[override]
        """The likeliest class; of equals, the one seen first. None before any class is known."""
        self._lock.acquire()
        try:
            answer = self._door.predict(x)
            return self._insist("predict", x) if answer is AGAIN else answer
        finally:
            self._lock.release()

    def predict_proba_one(self, x: Event) -> dict[Any, float]:  # type: ignore[override]
        self._lock.acquire()
        try:
            answer: dict[Any, float] = self._door.predict_proba(x)
            return self._insist("predict_proba", x) if answer is AGAIN else answer
        finally:
            self._lock.release()

    def _insist(self, way: str, *given: Any) -> Any:
        while (answer := self._door.insist(way, *given)) is AGAIN:
            if self._door.is_outdated():
                unseen = self._unseen_boolean()
                self._door = OpenDoor(self._model, self.roles, self._class_index, unseen)
            if (answer := getattr(self._door, way)(*given)) is not AGAIN:
                break
        return answer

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
        rows, is_plain = frames.row_count(X), type(w) in (float, int) and 0 < w < math.inf
        if rows > _FEW_ROWS or not is_plain:
            self._learn_batch(X, rows, y, w)
            return
        y = frames.python_values(y)
        if type(y) not in (list, tuple) or len(y) != rows or not rows:
            self._learn_batch(X, rows, y, w)
        elif rows == 1 and (x := frames.only_row(X)) is not None:
            self.learn_one(x, y[0], w)
        else:
            self._learn_few(X, y, w)

    def _learn_few(self, frame: Any, labels: Sequence[Any], weight: float) -> None:
        with self._lock:
            try:
                positions = operator.itemgetter(*labels, labels[0])(self._class_index)
            except (KeyError, TypeError):
                self._learn_batch(frame, len(labels), labels, weight)
                return
            codes = np.frombuffer(struct.pack(f"{len(positions)}q", *positions), np.int64)
            self._learn_chunks(frame, Labels(codes, self._classes), weight, are_usable=True)

    def _learn_batch(self, frame: Any, rows: int, y: Any, w: Any) -> None:
        labels, weights = frames.labels_of(y), np.asarray(1.0 if w is None else w, float)
        sizes = {rows, len(labels.codes), len(weights) if weights.ndim else rows}
        if len(sizes) > 1:
            raise InputError(f"X, y and w must be equally long, not {sorted(sizes)}")
        _check_weights(weights)
        are_usable = bool(rows and labels.codes.min() != NONE and weights.min() > 0)
        weights = np.broadcast_to(weights, rows)
        with self._lock:
            if not all(value in self._class_index for value in labels.values):
                self._check_new_classes(labels, weights)
            self._learn_chunks(frame, labels, weights, are_usable)

    def _learn_chunks(self, frame: Any, labels: Labels, weights: Any, are_usable: bool) -> None:
        """`are_usable` says that every row has a label and a weight."""
        start = 0
        try:
            for events in frames.chunks_of(frame, self.roles):
                span = slice(start, start + len(events))
                part = Labels(labels.codes[span], labels.values)
                shares = weights[span] if isinstance(weights, np.ndarray) else weights
                if are_usable:
                    codes = self._class_codes(part)
                    self._plan_for(events, learns=True).learn(events, codes, shares)
                else:
                    self._run(NO_EVENTS, _lessons_of(events, part, shares), 0)
                start = span.stop
        except BaseException as error:
            self._drop_unlearned_classes()
            if start and isinstance(error, InputError):
                raise InputError(f"{error}; only the first {start:,} were learned") from None
            raise

    def _plan_for(self, events: Events, learns: bool) -> StandingPlan:
        """One that fails must not be used again, which closing the doors sees to."""
        plan = self._plans.get(learns)
        if plan is None or plan.shape != (events.columns, len(events)):
            plan = StandingPlan(self._model, events, learns)
            if len(events) * (1 if learns else len(self._classes)) <= MOST_CELLS:
                self._plans[learns] = plan
        return plan

    def _check_new_classes(self, labels: Labels, weights: Floats) -> None:
        try:
            self._check_class_count([v for v in labels.values if v not in self._class_index])
        except InputError:
            # It is slower to find out which of them are in use.
            used = Labels(labels.codes[weights > 0], labels.values)
            self._check_class_count(self._new_classes(used))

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
            classes, parts = self.classes, []
            try:
                for events in frames.chunks_of(frame, self.roles):
                    plan = self._plan_for(events, learns=False)
                    parts.append(plan.predict(events, len(classes)))
            except BaseException:
                self._close_doors()
                raise
        if len(parts) == 1:
            return Forecast(classes, *parts[0])
        predicted, probabilities = map(np.concatenate, zip(*parts, strict=True))
        return Forecast(classes, predicted, probabilities)

    def run(self, events: Events, lessons: Lessons = NO_LESSONS, explain: int = 0) -> Forecast:
        """Predict a batch, learning `lessons` on the way; keep `explain` reasons for each event."""
        with self._lock:
            try:
                return self._run(events, lessons, explain)
            except BaseException:
                self._drop_unlearned_classes()
                raise

    def _run(self, events: Events, lessons: Lessons, explain: int) -> Forecast:
        model, labels = self._model, self._class_codes(lessons.labels)
        arrivals = Feed(events)
        explainer = Explainer(events, explain) if explain else None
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
        with self._lock:
            return {
                "learner": self.name,
                "parameters": self._parameters(),
                "classes": dict(
                    zip(self._classes, self._model.class_totals.tolist(), strict=False)
                ),
                "features": int(np.count_nonzero(self._model.features.vocabulary.keys)),
                "counts": self.counts,
                "strongest_features": self.strongest_features(most),
                **(self._learned() if self._classes else {}),
            }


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
