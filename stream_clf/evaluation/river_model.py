"""Gives any river classifier or pipeline the `run` of our own learners."""

import inspect
import math
import pickle
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
from river import base

from .. import learners
from ..batch import NONE, Forecast, Lessons
from ..errors import InputError, UsageError
from ..features.events import Events
from ..saved import Tree
from .classes import Classes, says_yes

# The keys that mark these kinds of snapshot.
PICKLED, PER_LABEL = "pickled", "per_label"


Answer: TypeAlias = tuple[Hashable, dict[Hashable, float] | None]


class Sides:
    """The labels that True and False stand for, to a classifier that knows only those."""

    def __init__(self) -> None:
        self.labels: dict[Hashable, Hashable] = {}

    def side_of(self, label: Hashable) -> bool:
        preferred = says_yes(label)
        for side in (preferred, not preferred):
            if self.labels.setdefault(side, label) == label:
                return side
        raise UsageError(
            f"this river model takes two classes, and {label!r} is a third; "
            "wrap it in river.multiclass.OneVsRestClassifier"
        )

    def named(self, answer: Answer) -> Answer:
        labels, (choice, shares) = self.labels, answer
        named = {labels[side]: share for side, share in (shares or {}).items() if side in labels}
        return labels.get(choice, labels.get(not choice)), named


class RiverModel:
    def __init__(self, model: Any) -> None:
        if not hasattr(model, "learn_one") or not hasattr(model, "predict_one"):
            raise UsageError(f"{model!r} is not a river classifier")
        if isinstance(_last_step(model), base.Regressor):
            raise UsageError(f"{type(_last_step(model)).__name__} is a regressor, not a classifier")
        if is_multilabel(model):
            raise UsageError("for several labels, give the model that each one is to be learned by")
        self.model = model
        self._classes = Classes()
        self._unweighted = 0
        self._sides = Sides()
        self._is_binary: bool | None = None
        self._renames = False
        self._takes_weights = _takes_weights(model)
        self._gives_probabilities = hasattr(model, "predict_proba_one")
        self._predicts_likeliest = _predicts_likeliest(model)

    @property
    def counts(self) -> dict[str, int]:
        return {"weights_ignored": self._unweighted}

    def run(self, events: Events, lessons: Lessons, explain: int = 0) -> Forecast:
        dicts = list(events.to_dicts())
        if lessons.events is events:
            taught = [dicts[row].copy() for row in lessons.rows.tolist()]
        else:
            taught = list(lessons.events.take(lessons.rows).to_dicts())
        self._renames |= any(label not in (False, True) for label in lessons.labels.values)
        answers: list[Answer] = []
        columns = (lessons.labels.codes, lessons.weights, lessons.due)
        for x, code, weight, due in zip(taught, *(c.tolist() for c in columns), strict=True):
            answers += map(self._answer, dicts[len(answers) : due])
            label = lessons.labels.values[code]
            if self._is_binary:
                side = self._sides.side_of(label)
                label = side if self._renames else label
            if self._takes_weights and weight != 1:
                self.model.learn_one(x, label, w=weight)
            else:
                self.model.learn_one(x, label)
                self._unweighted += weight != 1
        answers += map(self._answer, dicts[len(answers) :])
        return self._forecast(answers)

    def _answer(self, x: dict[str, Any]) -> Answer:
        answer = self._ask(x)
        if self._is_binary is None:
            has_sides = set(answer[1] or ()) == {False, True}
            self._is_binary = has_sides and not getattr(_last_step(self.model), "_multiclass", True)
        return self._sides.named(answer) if self._is_binary and self._renames else answer

    def _ask(self, x: dict[str, Any]) -> Answer:
        if self._gives_probabilities:
            try:
                shares = self.model.predict_proba_one(x)
            except NotImplementedError:
                self._gives_probabilities = False
            else:
                if self._predicts_likeliest:
                    return max(shares, key=shares.get, default=None), shares
                return self.model.predict_one(x), shares
        return self.model.predict_one(x), None

    def _forecast(self, answers: list[Answer]) -> Forecast:
        named = (name for choice, shares in answers for name in (*(shares or ()), choice))
        self._classes.codes([name for name in dict.fromkeys(named) if name is not None])
        names, code_of = self._classes.values, self._classes.code_of
        rows = [
            [shares.get(name, 0.0) for name in names] if shares else [math.nan] * len(names)
            for _, shares in answers
        ]
        predicted = np.array([code_of.get(choice, NONE) for choice, _ in answers], np.int64)
        probabilities = np.array(rows, np.float64).reshape(len(answers), len(names))
        probabilities[predicted == NONE] = 0
        return Forecast(list(names), predicted, probabilities)

    def snapshot(self) -> Tree:
        try:
            return {PICKLED: pickle.dumps(self)}
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise UsageError(f"{type(self.model).__name__} cannot be saved: {error}") from error


def runnable(model: Any) -> Any:
    return model if hasattr(model, "run") else RiverModel(model)


def is_multilabel(model: Any) -> bool:
    return isinstance(_last_step(model), base.MultiLabelClassifier)


def unwrapped(model: Any) -> Any:
    return model.model if isinstance(model, RiverModel) else model


def restore_model(tree: Tree, allow_pickle: bool = False) -> Any:
    """What `runnable(model).snapshot()` saved, ready to run."""
    if PER_LABEL in tree:
        from ..multilabel import MultiLabelClassifier

        return MultiLabelClassifier.restore(tree, allow_pickle)
    if PICKLED not in tree:
        return learners.restore(tree)
    if not allow_pickle:
        raise InputError(
            "the saved state holds a pickled river model, and loading one can run any code; "
            "if you trust the file, pass allow_pickle=True or --allow-pickle"
        )
    return pickle.loads(tree[PICKLED])


def _last_step(model: Any) -> Any:
    return _last_step(list(model.steps.values())[-1]) if hasattr(model, "steps") else model


def _takes_weights(model: Any) -> bool:
    """Whether `w` is named, or is handed on to a model inside that names it."""
    model = _last_step(model)
    parameters = inspect.signature(model.learn_one).parameters
    if "w" in parameters:
        return True
    inner = getattr(model, "_wrapped_model", None)
    hands_on = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return hands_on and inner is not None and _takes_weights(inner)


def _predicts_likeliest(model: Any) -> bool:
    """Whether `predict_one` would only repeat `predict_proba_one`."""
    return getattr(type(_last_step(model)), "predict_one", None) is base.Classifier.predict_one
