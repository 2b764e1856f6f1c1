"""Where a run's events do not go on from those that its loaded models learned."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from stream_clf.errors import UsageError
from stream_clf.evaluation.label_sets import labels_in
from stream_clf.saved import Tree

from .fields import Fields, listed
from .options import RunOptions


class Continuity:
    """Keeps the classes that the models were loaded with, and the labels read since."""

    def __init__(self, loaded: Iterable[Hashable], met: Iterable[Hashable] = ()) -> None:
        self._loaded, self._met = list(loaded), dict.fromkeys(met)

    def snapshot(self) -> Tree:
        return self._loaded, list(self._met)

    def meet(self, labels: Iterable[Hashable]) -> None:
        # The summary's classes will not do: they include those of the events that were waiting.
        for value in labels if self._loaded else ():
            self._met |= dict.fromkeys(labels_in(value))

    def notes(self, fields: Fields, summary: Mapping[str, Any]) -> Iterator[str]:
        yield from _on_fields(fields, summary["field_health"])
        if relabelling := self._relabelling(summary):
            yield relabelling

    def refuse_to_spoil(self, options: RunOptions, summary: Mapping[str, Any]) -> None:
        """A slip in one day's command must not cost the only copy of a model."""
        load, save = options.load, options.save
        if not (load and save and save.exists() and save.samefile(load)):
            return
        if abandoned := summary["labels"].get("abandoned"):
            cause = (
                f"its {abandoned:,} waiting events would be lost, as labels now come another way"
            )
        elif not (cause := self._relabelling(summary)):
            return
        raise UsageError(f"{save} was not written: {cause}; if that is meant, --save another file")

    def _relabelling(self, summary: Mapping[str, Any]) -> str:
        # Shares of a topic read their labels in other processes.
        now = list(self._met) or [entry["class"] for entry in summary["classes"]]
        # One class alone may well be a new one.
        if min(len(self._loaded), len(now)) < 2 or not set(self._loaded).isdisjoint(now):
            return ""
        then, since = (listed([str(label) for label in each]) for each in (self._loaded, now))
        return f"the saved model's classes are {then}, and these labels are {since}"


def _on_fields(fields: Fields, health: Mapping[str, Any]) -> Iterator[str]:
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
