"""The models that options ask for, and the one way in which they all read events."""

import dataclasses
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from stream_clf import learners, saved
from stream_clf.errors import UsageError
from stream_clf.evaluation.river_model import restore_model
from stream_clf.features.labels import canonical
from stream_clf.features.roles import ROLE_NAMES, Roles
from stream_clf.learners.base import Learner
from stream_clf.multilabel import MultiLabelClassifier
from stream_clf.saved import Tree

from .fields import Fields
from .grid import expanded
from .options import Named, RunOptions, unnamed

_REMEMBERED = ("label", "id", "time", "date_order", "learned", "usual", "numeric")


def new_models(given: Iterable[Any]) -> dict[str, Any]:
    """By name, from specs, learners and river classifiers. Our default if none is given."""
    models: dict[str, Any] = {}
    for each in list(expanded(given)) or [learners.DEFAULT]:
        name, model = _name_of(each), learners.as_model(unnamed(each))
        if any(model is other for other in models.values()):
            raise UsageError(f"the model {name} is given twice; give a clone of it")
        names = (name if count == 1 else f"{name} #{count}" for count in range(1, len(models) + 2))
        free = next(name for name in names if name not in models)
        models[free] = model
    return models


def _name_of(model: Any) -> str:
    if isinstance(model, Learner):
        return model.name
    has_name = isinstance(model, str | Named) or hasattr(model, "steps")
    return " ".join(str(model).split()) if has_name else type(model).__name__


def descriptions(given: Iterable[Any]) -> list[str]:
    """Each model's kind and parameters, in words that are the same in every process."""
    return [_described(model) for model in given]


def _described(model: Any) -> str:
    if isinstance(model, Named):
        return f"{model.name}={_described(model.model)}"
    if isinstance(model, Learner):
        settings = model._parameters().items()
        return f"{model.name}:" + ",".join(f"{k}={v}" for k, v in settings if k not in ROLE_NAMES)
    text = model if isinstance(model, str) else re.sub(r" at 0x\w+", "", repr(model))
    return " ".join(text.split())


def _learners_in(model: Any) -> list[Learner]:
    """Empty for a third party's model."""
    parts = model.every_model() if isinstance(model, MultiLabelClassifier) else [model]
    return [part for part in parts if isinstance(part, Learner)]


def check_mergeable(models: Mapping[str, Any], cure: str) -> None:
    for name, model in models.items():
        if not _learners_in(model):
            raise UsageError(f"shares merge their models, and {name} cannot be merged; {cure}")


def frozen(models: Mapping[str, Any]) -> bytes:
    return saved.dumps({name: model.snapshot() for name, model in models.items()})


def thawed(models: bytes) -> dict[str, Any]:
    return {name: restore_model(tree) for name, tree in saved.loads(models).items()}


def classes_in(state: Tree) -> list[Hashable]:
    """Those that the saved models have learned."""
    known = (tree.get("classes", tree.get("labels", ())) for tree in state["models"].values())
    return list(dict.fromkeys(label for labels in known for label in labels))


def class_spellings(given: Iterable[Any], state: Tree) -> dict[Hashable, Hashable]:
    """For models taught in Python: the class, such as "1", that a file's 1 stands for."""
    ours = (model for model in map(unnamed, given) if isinstance(model, Learner))
    classes = set(classes_in(state) if state else (c for model in ours for c in model.classes))
    texts = sorted(label for label in classes if isinstance(label, str))
    return {read: text for text in texts if (read := canonical(text)) not in classes}


def fields_for(options: RunOptions, models: Mapping[str, Any], before: Tree = None) -> Fields:
    """How to read events for these models, which are told so that they remember it.

    `before` is what `remembered` gave for the run that saved them.
    """
    before = before or {}
    asked = {role: getattr(options, role) for role in ROLE_NAMES}
    # Outside a run, a model must still pass over the fields that were never its features.
    unread = [name for name in (options.id, options.time, options.weight) if name is not None]
    common = {role: {*asked[role], *before.get(role, ())} for role in ROLE_NAMES}
    common["drop"] |= set(unread)
    roles = _agreed(common, models)
    for learner in (learner for model in models.values() for learner in _learners_in(model)):
        for role in ROLE_NAMES:
            if set(getattr(learner.roles, role)) != set(getattr(roles, role)):
                setattr(learner, role, list(getattr(roles, role)))
    inherited_id = None if options.learns else before.get("id")
    named = {*unread, *(name for names in asked.values() for name in names)}
    return Fields(
        label=options.label or before.get("label") or Fields.label,
        id=options.id or inherited_id,
        time=options.time,
        weight=options.weight,
        roles=roles,
        date_order=options.date_order or before.get("date_order"),
        needs_label=options.learns and not options.has_late_labels(),
        optional=tuple(name for name in roles.by_field() if name not in named),
        learned=tuple(before.get("learned", ())),
        usual=tuple(before.get("usual", ())),
        numeric=tuple(before.get("numeric", ())),
        former_id=before.get("id"),
        keeps_order=not all(map(_learners_in, models.values())),
    )


def _agreed(common: dict[str, set[str]], models: Mapping[str, Any]) -> Roles:
    own = [model.roles for model in models.values() if hasattr(model, "roles")] or [Roles()]
    agreed = {}
    for role in ROLE_NAMES:
        variants = {frozenset(common[role].union(getattr(roles, role))) for roles in own}
        if len(variants) > 1:
            raise UsageError(
                f"the models of one run read events alike, but they differ in {role!r}; "
                f"give --{role} for all of them, or run them apart"
            )
        agreed[role] = tuple(sorted(variants.pop()))
    for name in set(agreed["categorical"]) & set(agreed["text"]):
        raise UsageError(f"{name!r} cannot be both --categorical and --text")
    return Roles(**agreed)


def remembered(fields: Fields, seen: Sequence[Mapping[str, Any]] = ()) -> Tree:
    """`seen` is the field health's list of fields, of a run that is done."""
    names = {name: getattr(fields, name) for name in _REMEMBERED}
    if seen:
        names["learned"] = tuple(field["name"] for field in seen)
        names["usual"] = tuple(field["name"] for field in seen if field["missing"] < 0.5)
        names["numeric"] = tuple(field["name"] for field in seen if field["kind"] == "number")
    return names | {"id": fields.id or fields.former_id} | dataclasses.asdict(fields.roles)
