"""One file per learner: its state and maths, then its river class."""

import functools
import importlib
from typing import TYPE_CHECKING, Any

from ..errors import InputError, UsageError, suggestion
from ..features.roles import ROLE_NAMES

if TYPE_CHECKING:
    from .base import Learner

# By the name that `--model` and saved files use: the module and the class.
LEARNERS = {
    "auto": ("auto", "AutoClassifier"),
    "perceptron": ("perceptron", "Perceptron"),
    "voted-perceptron": ("voted_perceptron", "VotedPerceptron"),
    "kernel-perceptron": ("kernel_perceptron", "KernelPerceptron"),
    "kernel-svm": ("kernel_svm", "KernelSVM"),
    "logistic": ("logistic", "LogisticRegression"),
    "hinge": ("linear_svm", "LinearSVM"),
    "lda": ("linear_discriminant", "LinearDiscriminant"),
    "qda": ("quadratic_discriminant", "QuadraticDiscriminant"),
    "newton": ("newton", "NewtonLogistic"),
    "subspace": ("nearest_subspace", "NearestSubspace"),
}
DEFAULT = "auto"


@functools.cache
def learner_class(name: str) -> "type[Learner]":
    if name not in LEARNERS:
        advice = suggestion(name, LEARNERS) or f"; choose from {', '.join(LEARNERS)}"
        raise UsageError(f"there is no model {name!r}{advice}")
    module, class_name = LEARNERS[name]
    found: type[Learner] = getattr(importlib.import_module(f".{module}", __name__), class_name)
    return found


def from_spec(spec: str) -> "Learner":
    """Make a learner from `name` or `name:key=value,key=value`."""
    name, _, settings = spec.partition(":")
    cls = learner_class(name.strip().lower())
    known = cls()._parameters()
    given: dict[str, Any] = {}
    for setting in filter(str.strip, settings.split(",")):
        key, has_value, text = (part.strip() for part in setting.partition("="))
        key = key.lower().replace("-", "_")
        if key not in known:
            advice = suggestion(key, known) or f"; it has {', '.join(known)}"
            raise UsageError(f"{cls.name} has no option {key!r}{advice}")
        if not has_value:
            raise UsageError(f"{cls.name}: write {key}=VALUE")
        given[key] = text.split("+") if key in ROLE_NAMES else _value_of(text)
    return cls(**given)


def as_model(given: Any) -> Any:
    """The learner that a spec names, or a model that is given as it is."""
    if isinstance(given, type):
        raise UsageError(f"{given.__name__} is a class; give a model, as {given.__name__}()")
    return from_spec(given) if isinstance(given, str) else given


def _value_of(text: str) -> Any:
    if ":" in text:
        from ..features.labels import canonical

        pairs = (pair.rpartition(":") for pair in text.split("+"))
        return {canonical(label): _value_of(value) for label, _, value in pairs}
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False, "none": None}.get(text.lower(), text.lower())


def restore(snapshot: Any) -> "Learner":
    """The learner that `Learner.snapshot` described."""
    try:
        cls = learner_class(snapshot["learner"])
        learner = cls.__new__(cls)
        learner.__setstate__(snapshot)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the saved model is not one that this release wrote: {error}") from error
    return learner
