"""Where a run's events do not go on from those that its loaded models learned."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

from stream_clf.errors import UsageError

from .fields import Fields, listed
from .options import RunOptions


def notes_on_breaks(
    fields: Fields, classes: Collection[Hashable], summary: Mapping[str, Any]
) -> Iterator[str]:
    """`classes` are those that the models had when they were loaded."""
    health = summary["field_health"]
    seen = {field["name"]: field for field in health["fields"]}
    lacking = [name for name in fields.usual if name not in seen and name not in fields.roles.drop]
    if lacking and health["events"] and not health["unlisted_fields"]:
        yield f"the saved model learned from fields that these events lack: {listed(lacking)}"
    for name in fields.numeric:
        if name in seen and seen[name]["kind"] in ("category", "text"):
            yield (
                f"the saved model learned {name!r} as a number, and these events have text in it, "
                f"such as {seen[name]['example']!r}"
            )
    if relabelling := _relabelling(classes, summary):
        yield relabelling


def refuse_to_spoil(
    options: RunOptions, classes: Collection[Hashable], summary: Mapping[str, Any]
) -> None:
    """A slip in one day's command must not cost the only copy of a model."""
    load, save = options.load, options.save
    if not (load and save and save.exists() and save.samefile(load)):
        return
    if abandoned := summary["labels"].get("abandoned"):
        cause = f"its {abandoned:,} waiting events would be lost, as labels now come another way"
    elif not (cause := _relabelling(classes, summary)):
        return
    raise UsageError(f"{save} was not written: {cause}; if that is meant, --save another file")


def _relabelling(classes: Collection[Hashable], summary: Mapping[str, Any]) -> str:
    now = [entry["class"] for entry in summary["classes"]]
    if min(len(classes), len(now)) < 2 or not set(classes).isdisjoint(now):
        return ""
    then, since = (listed([str(label) for label in labels]) for labels in (classes, now))
    return f"the saved model's classes are {then}, and these labels are {since}"
