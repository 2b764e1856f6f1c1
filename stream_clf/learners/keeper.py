"""The half of a learner that keeps its model: parameters, classes, saving and copying."""

import copy
import dataclasses
import functools
import os
import threading
from collections.abc import Hashable
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
from river import base

from .. import saved
from ..batch import NONE, Labels
from ..compiled import Ints
from ..compiled.image import Mould
from ..errors import InputError, UsageError
from ..features.featurizer import Featurizer
from ..features.roles import Roles, field_names
from ..limits import MAX_CLASSES
from . import parameters
from .model import OPENING_LESSONS, Model
from .one_event import SHUT
from .rule import Rule
from .standing_plan import StandingPlan

R = TypeVar("R", bound=Rule)

_NO_ROLES = Roles()


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Parametrised(base.Classifier):
    """Annotated class attributes become keyword parameters, which river clones and shows."""

    _allowed: ClassVar[dict[str, parameters.Allowed]]

    def __init_subclass__(cls) -> None:
        declared: Any = dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
        cls._allowed = {f.name: f.metadata["allowed"] for f in dataclasses.fields(declared)}


class Keeper(_Parametrised):
    """Keeps a `Model` in step with the parameters and with the labels that it has been shown."""

    name: ClassVar[str]

    scale: bool = parameters.flag(True)
    max_features: int = parameters.whole(2**18, 64, 2**28)
    categorical: Any = parameters.fields()
    text: Any = parameters.fields()
    drop: Any = parameters.fields()

    _state = cast(Model | None, None)

    def _new_rule(self) -> Rule:
        raise NotImplementedError

    def _max_width(self) -> int:
        """How wide `Example.vector` may get; 0 if the rule does not read it."""
        return getattr(self, "max_width", 0)

    def _configure(self, model: Model) -> None:
        """Hand the parameters to the rule: by default, to its fields of the same names."""
        for name, value in self._parameters().items():
            if name in model.rule.fields and value is not None:
                setattr(model.rule, name, value)

    def __post_init__(self) -> None:
        self._lock = threading.RLock()
        self._classes: list[Hashable] = []
        self._class_index: dict[Hashable, int] = {}
        self._merged_openings: list[float] = []
        self._state = None
        self._close_doors()

    def __setattr__(self, name: str, value: Any) -> None:
        if (allowed := self._allowed.get(name)) is None:
            object.__setattr__(self, name, value)
            return
        if value is not getattr(type(self), name) and not allowed.accepts(value):
            raise UsageError(f"{self.name}: {name} must be {allowed.wording}, not {value!r}")
        has_learned = self._state is not None and self._classes
        if allowed.fixed and has_learned and value != getattr(self, name):
            raise UsageError(f"{self.name}: {name} cannot change once the model has learned")
        object.__setattr__(self, name, value)
        if self._state is not None:
            with self._lock:
                self._close_doors()
                if self._classes:
                    self._reconfigure()
                else:
                    self._state = None

    def _close_doors(self) -> None:
        self._door = SHUT
        self._plans: dict[bool, StandingPlan] = {}

    def _reconfigure(self) -> None:
        self._configure(self._model)
        self._model.prepared = 0

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._allowed}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {name for name, allowed in self._allowed.items() if not allowed.fixed}

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _model(self) -> Model:
        # Made on first use, since river's wrappers clone freely.
        if self._state is None:
            self._state = self._new_model()
            self._configure(self._state)
        return self._state

    def _rule_as(self, kind: type[R]) -> R:
        assert isinstance(self._model.rule, kind)
        return self._model.rule

    def _new_model(self) -> Model:
        features = Featurizer(self.max_features, self._max_width(), self.scale)
        return Model(features, self._new_rule())

    def _mould(self) -> Mould[Model]:
        shaping = [(n, getattr(self, n)) for n, allowed in self._allowed.items() if allowed.fixed]
        return _mould_of(type(self), *shaping)

    @property
    def roles(self) -> Roles:
        if self.categorical is self.text is self.drop is None:
            return _NO_ROLES
        return Roles(*map(field_names, (self.categorical, self.text, self.drop)))

    @property
    def classes(self) -> list[Hashable]:
        """The labels learned so far, in order of first appearance."""
        return list(self._classes)

    def _class_codes(self, labels: Labels) -> Ints:
        if labels.values is self._classes:
            return labels.codes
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
        if new:
            self._set_classes(self._classes + new)

    def _drop_unlearned_classes(self) -> None:
        """After an interruption: forget the classes that were added for lessons yet to come."""
        self._set_classes(self._classes[: self._model.classes])

    def _set_classes(self, classes: list[Hashable]) -> None:
        self._close_doors()
        if self._model.room_for(len(classes)) != len(self._model.class_totals):
            self._model.fit_classes(len(classes))
        self._classes, self._class_index = classes, {label: k for k, label in enumerate(classes)}
        self._reconfigure()

    def _openings(self) -> list[float]:
        """Digests of the first lessons of this model, or of all that were merged into it."""
        own = [self._model.opening] if self._model.features.events >= OPENING_LESSONS else []
        return self._merged_openings or own

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically, as data only. `stream_clf.load` reads it back."""
        with self._lock:  # so that of two saves, the later model stays
            saved.write(path, {"models": {self.name: self.snapshot()}})

    def snapshot(self) -> dict[str, Any]:
        """The model as a `saved` tree, which later learning leaves as it is."""
        with self._lock:
            return {
                "learner": self.name,
                "parameters": self._parameters(),
                "classes": self.classes,
                "openings": self._merged_openings,
                "state": self._mould().image_of(self._model) if self._classes else None,
            }

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        if not include_attributes:
            return super().clone(new_params)
        clone = copy.deepcopy(self)
        for name, value in (new_params or {}).items():
            setattr(clone, name, value)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return self.snapshot()

    def __setstate__(self, snapshot: dict[str, Any]) -> None:
        self.__init__(**snapshot["parameters"])  # type: ignore[misc]
        state, classes = snapshot["state"], snapshot["classes"]
        if classes:
            model = self._mould().cast(state)
            _check_counts(model, classes)
            model.features.vocabulary.rebuild_table()
            self._adopt(model, classes, snapshot["openings"])

    def _adopt(self, model: Model, classes: list[Hashable], openings: list[float]) -> None:
        self._state, self._merged_openings = model, list(openings)
        self._set_classes(list(classes))


@functools.lru_cache(maxsize=64)
def _mould_of(cls: type[Keeper], *shaping: tuple[str, Any]) -> Mould[Model]:
    return Mould(cls(**dict(shaping))._new_model())


def _check_counts(model: Model, classes: list[Hashable]) -> None:
    """Compiled code trusts these to lie within its arrays."""
    vocabulary = model.features.vocabulary
    if not (
        model.classes == len(classes) == len(set(classes))
        and 0 <= model.features.example.dense < vocabulary.size <= len(vocabulary.keys)
        and vocabulary.names_size == len(vocabulary.names)
    ):
        raise ValueError("its counts of classes and features do not agree with its arrays")
