"""Combines models that learned from different events."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .errors import UsageError
from .features.union import align, united
from .learners.base import Learner
from .learners.catching_up import catch_up
from .learners.linear import LinearLearner
from .learners.model import Model
from .learners.rule import CLASSES, Conversion, Merging
from .limits import MAX_CLASSES

L = TypeVar("L", bound=Learner)

_MOST_OPENINGS = 4096
# Of models with fewer events, nobody expects more than a guess.
_FEWEST_TO_REFUSE = 100


def merge(models: Iterable[L], base: L | None = None) -> L:
    """A new model with what all of `models` learned. They are left as they were.

    If they all went on from one model, give that as `base`, so that its history counts once.
    """
    models = list(models)
    if models and hasattr(models[0], "merged"):
        return models[0].merged(models, base)  # type: ignore[no-any-return]
    if not models:
        raise UsageError("there are no models to merge")
    if base is None:
        _check_mixed([m for m in models if isinstance(m, LinearLearner) and m._classes])
    return merge_learners(models, base)


def merge_learners(models: Sequence[L], base: L | None) -> L:
    """As `merge`, also for the members of multi-label models, where a label may be always on."""
    _check_alike(models if base is None else [*models, base])
    parts = [model for model in models if model._classes]
    _check_history(parts, base)
    return _combined(parts or [models[0]], base)


def _combined(parts: list[L], base: L | None) -> L:
    if base is not None and not base._classes:
        base = None
    shared = 0 if base is None else base.counts["learned"]
    if base is not None:
        parts = [part for part in parts if part.counts["learned"] > shared] or [base]
    if len(parts) <= 1:
        return copy.deepcopy(parts[0])
    classes = list(dict.fromkeys(label for part in parts for label in part._classes))
    if len(classes) > MAX_CLASSES:
        raise UsageError(f"together these models have more than {MAX_CLASSES:,} classes")
    openings = list(dict.fromkeys(opening for part in parts for opening in part._openings()))
    merged: L = parts[0].clone()
    merged._adopt(_merged_state(parts, base, classes), classes, openings[:_MOST_OPENINGS])
    if isinstance(merged, LinearLearner):
        catch_up(merged, shared, [part.counts["learned"] - shared for part in parts], _combined)
    return merged


def _check_alike(models: Sequence[Any]) -> None:
    for model in models:
        if not isinstance(model, Learner):
            raise UsageError(
                f"only stream-clf's learners can be merged, not {type(model).__name__}"
            )
        if type(model) is not type(models[0]):
            raise UsageError(f"cannot merge {models[0].name} with {model.name}")
        first = models[0]._parameters()
        for name, value in model._parameters().items():
            if value != first[name] and (
                name not in vars(model.roles) or model.roles != models[0].roles
            ):
                raise UsageError(
                    f"cannot merge models with {name}={first[name]} and {name}={value}"
                )


def _check_mixed(parts: Sequence[Learner]) -> None:
    """A linear model of one class has learned nothing of where the others lie."""
    firsts = {part._classes[0] for part in parts}
    is_sorted = len(firsts) > 1 and all(len(part._classes) == 1 for part in parts)
    if is_sorted and sum(part.counts["learned"] for part in parts) >= _FEWEST_TO_REFUSE:
        raise UsageError(
            f"each of these {parts[0].name} models saw only one class, so their merge could only "
            "guess; shuffle the events before dividing them, or use lda or qda"
        )


def _check_history(parts: Sequence[Learner], base: Learner | None) -> None:
    if base is None:
        openings = [opening for part in parts for opening in part._openings()]
        if len(set(openings)) < len(openings):
            raise UsageError(
                "these models began with the same events, which would count twice; "
                "give the model that they went on from as the base"
            )
        return
    for part in parts:
        shorter = part.counts["learned"] < base.counts["learned"]
        if shorter or not set(base._openings()) <= set(part._openings()):
            raise UsageError("the base is not a model that all the others went on from")


def _merged_state(parts: Sequence[Learner], base: Learner | None, classes: list[Hashable]) -> Model:
    features = united(
        [part._model.features for part in parts], base._model.features if base else None
    )

    def aligned(learner: Learner) -> Model:
        model = copy.deepcopy(learner._model)
        conversion = Conversion(*align(model, model.features, features))
        model.features = features
        model.rule.convert(conversion)
        model.rearrange(CLASSES, np.array([learner._class_index.get(c, -1) for c in classes]))
        model.fit_classes(len(classes))
        return model

    models, origin = [aligned(part) for part in parts], aligned(base) if base else None
    gains = np.array(
        [m.class_totals.sum() - (origin.class_totals.sum() if origin else 0) for m in models]
    )
    shares = gains / gains.sum() if gains.sum() > 0 else np.full(len(gains), 1 / len(gains))
    merging = Merging(models, origin, shares, features, len(classes))
    merged = Model(features, copy.deepcopy(models[0].rule), classes=len(classes))
    merged.class_totals[:] = merging.total(lambda model: model.class_totals)
    merged.rule.merge(merging.of(lambda model: model.rule))
    return merged
