"""The `class_weight` parameter, for the learners that take it."""

from collections.abc import Mapping
from typing import Any

from . import parameters
from .base import Learner
from .model import Model


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(
            parameters.is_number(weight) and 0 <= weight <= 1e30 for weight in value.values()
        )
    return bool(value == "balanced")


class ClassWeighted(Learner):
    class_weight: Any = parameters.parameter(
        None, _is_class_weight, "'balanced' or a weight for each class, such as fraud:10+ok:1"
    )

    def _configure(self, model: Model) -> None:
        super()._configure(model)
        model.balanced = self.class_weight == "balanced"
        named = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        model.class_weights[: len(self._classes)] = [named.get(c, 1.0) for c in self._classes]
