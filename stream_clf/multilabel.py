"""Multi-label classification: one yes/no model for each label."""

import copy
import os
import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base

from . import learners, saved
from .batch import NONE, Forecast, Labels, Lessons, Reasons, is_label
from .compiled import FloatMatrix, Ints
from .errors import UsageError
from .evaluation.classes import Classes
from .evaluation.label_sets import labels_in, membership
from .evaluation.river_model import PER_LABEL, restore_model, runnable, unwrapped
from .features.events import Events
from .features.roles import Roles
from .features.texts import Texts

Event = Mapping[Any, Any]


class MultiLabelClassifier(base.MultiLabelClassifier):
    """Keeps one clone of `model` for each label. Labels need no declaring.

    One more clone learns "no" from every event, and a new label starts as a copy of it. So each
    label's model is the one that it would be had the label been known from the start.

    Parameters
    ----------
    model
        One of this package's learners, by default its default one, or any river classifier.
    """

    def __init__(self, model: Any = None) -> None:
        self.model = learners.from_spec(learners.DEFAULT) if model is None else model
        self._blank = runnable(self.model.clone())
        self._labels = Classes()
        self._members: list[Any] = []
        self._lock = threading.RLock()

    @property
    def labels(self) -> list[Hashable]:
        """The labels that have been on, in order of first appearance."""
        return list(self._labels.values)

    @property
    def models(self) -> dict[Hashable, Any]:
        """Each label's model, whose classes are True and False."""
        return dict(zip(self._labels.values, map(unwrapped, self._members), strict=True))

    def every_model(self) -> list[Any]:
        """Those of the labels, and the two that later labels and clones start from."""
        return [self.model, unwrapped(self._blank), *self.models.values()]

    @property
    def roles(self) -> Roles:
        return getattr(self.model, "roles", Roles())

    @property
    def counts(self) -> dict[str, int]:
        return dict(self._blank.counts)

    def learn_one(self, x: Event, y: Any, w: float = 1.0) -> None:
        """`y` maps labels to whether they are on, or lists those that are. None is no label."""
        if not is_label(y) and not isinstance(y, Iterable):
            return
        on = labels_in(y)
        weight = {} if w == 1 else {"w": w}
        with self._lock:
            # An event that is refused leaves every model as it was.
            unwrapped(self._blank).predict_one(x)
            self._meet(on if 0 < w < np.inf else ())
            unwrapped(self._blank).learn_one(x, False, **weight)
            for name, model in self.models.items():
                model.learn_one(x, name in on, **weight)

    def predict_proba_one(self, x: Event, **kwargs: Any) -> dict[Any, dict[bool, float]]:
        return {name: {False: 1 - p, True: p} for name, p in self._chances(x).items()}

    def predict_one(self, x: Event, **kwargs: Any) -> dict[Any, bool]:
        return {name: chance >= 0.5 for name, chance in self._chances(x).items()}

    def rank_one(self, x: Event) -> list[tuple[Hashable, float]]:
        """Every label with its probability, the likeliest first."""
        return sorted(self._chances(x).items(), key=lambda pair: -pair[1])

    def _chances(self, x: Event) -> dict[Hashable, float]:
        with self._lock:
            return {n: m.predict_proba_one(x).get(True, 0.0) for n, m in self.models.items()}

    def _meet(self, labels: Sequence[Hashable]) -> None:
        self._labels.codes(labels)
        new = len(self._labels) - len(self._members)
        self._members += [copy.deepcopy(self._blank) for _ in range(new)]

    def run(self, events: Events, lessons: Lessons, explain: int = 0) -> Forecast:
        """As a learner's, but each class of a lesson is a tuple of labels.

        The forecast's classes are labels, each with its own probability. `predicted` is the
        likeliest, which `reasons` are about.
        """
        with self._lock:
            known = len(self._labels)
            truth = membership(lessons.labels, self._labels)
            self._meet(())
            chances = np.zeros((len(events), len(self._members)))
            reasons = []
            for index, member in enumerate(self._members):
                codes = truth[:, index].astype(np.int64)
                own = lessons._replace(labels=Labels(codes, [False, True]))
                forecast = member.run(events, own, explain)
                reasons.append(forecast.reasons)
                if True in forecast.classes:
                    start = 0 if index < known else lessons.due[codes.argmax()]
                    chances[start:, index] = _chances_of(forecast)[start:]
            never = lessons._replace(labels=Labels(np.zeros_like(lessons.rows), [False]))
            blank = self._blank.run(events, never, explain)
            likeliest = np.column_stack([np.zeros(len(events)), chances]).argmax(axis=1)
            predicted = np.where(blank.predicted == NONE, NONE, np.maximum(likeliest - 1, 0))
            chosen = _picked([blank.reasons, *reasons], likeliest) if blank.reasons else None
            return Forecast(self.labels, predicted, chances, chosen)

    def strongest_features(self, count: int) -> dict[str, float]:
        """The features that the labels' models lean on most, with their mean strength."""
        strengths: Counter[str] = Counter()
        for model in self.models.values():
            strengths.update(getattr(model, "strongest_features", lambda _: {})(10 * count))
        return {name: total / len(self._members) for name, total in strengths.most_common(count)}

    def describe(self, most: int = 20) -> dict[str, Any]:
        """Plain data on what the model is and has learned."""
        name = getattr(self.model, "name", type(self.model).__name__)
        return {
            "learner": f"{name}, one for each label",
            "parameters": getattr(self.model, "_parameters", dict)(),
            "labels": self.labels,
            "counts": self.counts,
            "strongest_features": self.strongest_features(most),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically. `stream_clf.load` reads it back."""
        with self._lock:
            saved.write(path, {"models": {"multilabel": self.snapshot()}})

    def snapshot(self) -> dict[str, Any]:
        members = [member.snapshot() for member in (self._blank, *self._members)]
        return {PER_LABEL: members, "labels": self.labels}

    @classmethod
    def restore(cls, snapshot: saved.Tree, allow_pickle: bool = False) -> Self:
        members = [restore_model(member, allow_pickle) for member in snapshot[PER_LABEL]]
        return cls._of(snapshot["labels"], members)

    @classmethod
    def _of(cls, labels: Iterable[Hashable], members: list[Any]) -> Self:
        model = cls(unwrapped(members[0]).clone())
        model._labels, (model._blank, *model._members) = Classes(labels), members
        return model

    @classmethod
    def merged(cls, models: Sequence[Any], base: Any = None) -> Self:
        """What `stream_clf.merge` gives for multi-label models."""
        from .merging import merge_learners

        if not all(isinstance(model, cls) for model in (*models, base or models[0])):
            raise UsageError("a multi-label model merges only with other multi-label models")
        labels = list(dict.fromkeys(name for model in models for name in model.labels))
        # None is no label, so it finds the blank models.
        members = [
            merge_learners([model._member(name) for model in models], base and base._member(name))
            for name in (None, *labels)
        ]
        return cls._of(labels, members)

    def _member(self, label: Hashable) -> Any:
        code = self._labels.code_of.get(label)
        return self._blank if code is None else self._members[code]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self.labels, [self._blank, *self._members])


def _chances_of(forecast: Forecast) -> FloatMatrix:
    column = forecast.classes.index(True)
    chances = forecast.probabilities[:, column]
    return np.where(np.isnan(chances), forecast.predicted == column, chances)


def _picked(reasons: list[Any], owners: Ints) -> Reasons:
    """For each event, the reasons of the model that `owners` names."""
    count, width = reasons[0].amounts.shape
    rows = owners * count + np.arange(count)
    names = Texts.concatenate([part.names for part in reasons])
    amounts = np.concatenate([part.amounts for part in reasons])[rows]
    return Reasons(names.take((rows[:, None] * width + np.arange(width)).ravel()), amounts)
