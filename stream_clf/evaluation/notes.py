"""What a user should be told about a run, in sentences."""

from collections.abc import Iterator
from typing import Any

from .classes import differing_in_case
from .settings import Settings

_COUNTED = {
    "over_cap": "{:,} events stopped waiting early, at --max-waiting; raise it or wait less long",
    "too_late": "{:,} labels came after --label-timeout and were not used",
    "conflicting": "{:,} repeated labels disagreed with the first, which was kept",
    "replaced": "{:,} waiting events gave way to a later event with the same id",
    "without_id": "{:,} events have no id, so no label can be joined to them",
    "out_of_order": "{:,} labels are out of time order; each took effect after those before it",
    "ignored_inline": "{:,} labels in the events themselves were ignored in favour of late labels",
    "abandoned": "{:,} loaded events stopped waiting, because labels now come another way",
    "doubted_timestamps": "{:,} timestamps leapt over a year ahead and did not move the clock",
}


def notes_on(summary: dict[str, Any], settings: Settings) -> Iterator[str]:
    classes = [entry["class"] for entry in summary["classes"]]
    for group in differing_in_case(classes):
        yield f"the labels {_listed(group)} differ only in letter case and are separate classes"
    if settings.positive is not None and classes and settings.positive not in classes:
        yield f"--positive {settings.positive!r} is not among the labels: {_listed(classes)}"
    has_alerts = (settings.threshold or settings.alert_rate) and not summary["multilabel"]
    if has_alerts and summary["positive"] is None and classes:
        yield "alerts are for one of the first two classes; name the one you mean with --positive"
    if settings.needs_times and summary["late_timestamps"] > summary["events"] / 2:
        yield "most events are earlier than one before them; sort them by time, oldest first"
    if summary["cold_start"] > summary["events"] / 100:
        yield (
            f"the first {summary['cold_start']:,} events came before any had timed out, so they "
            f"were predicted {settings.unlabelled!r} and are left out of log loss and AUC"
        )
    counts = summary["labels"] | summary["skipped"]
    strays = counts.get("unknown", 0) + counts.get("unmatched", 0)
    if strays and not counts["joined"]:
        yield f"none of {strays:,} labels has the id of an event; check --id"
    yield from (text.format(counts[name]) for name, text in _COUNTED.items() if counts.get(name))


def _listed(values: list[Any]) -> str:
    return ", ".join(map(repr, values[:10])) + (", ..." if len(values) > 10 else "")
