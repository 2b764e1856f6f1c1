"""What a user should be told about a run, in sentences, and what makes its figures void."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import InputError
from .classes import differing_in_case, says_yes
from .clock import Clock
from .settings import Settings
from .windows import iso_time

_COUNTED = {
    "over_cap": "{:,} events stopped waiting early, at --max-waiting; raise it or wait less long",
    "too_late": "{:,} labels came after --label-timeout and were not used",
    "conflicting": "{:,} repeated labels disagreed with the first, which was kept",
    "replaced": "{:,} waiting events gave way to a later event with the same id",
    "without_id": "{:,} events have no id, so no label can be joined to them",
    "out_of_order": "{:,} labels are out of time order; each took effect after those before it",
    "ignored_inline": "{:,} labels in the events themselves were ignored in favour of late labels",
    "abandoned": "{:,} loaded events stopped waiting, because labels now come another way",
    "doubted_timestamps": "timestamps that leapt far ahead of the rest were passed over: {:,}",
}

_SPREADSHEET_DAYS = range(36526, 54789)  # 2000 to 2049
_FEW_EVENTS, _COMMON_SHARE = 20, 0.8


def notes_on(summary: dict[str, Any], settings: Settings, now: int) -> Iterator[str]:
    """`now` is the time on the events' clock."""
    classes = [entry["class"] for entry in summary["classes"]]
    for group in differing_in_case(classes):
        yield f"the labels {_listed(group)} differ only in letter case and are separate classes"
    if settings.positive is not None and classes and settings.positive not in classes:
        yield f"--positive {settings.positive!r} is not among the labels: {_listed(classes)}"
    has_alerts = (settings.threshold or settings.alert_rate) and not summary["multilabel"]
    if has_alerts and summary["positive"] is None and classes:
        yield "alerts are for one of the first two classes; name the one you mean with --positive"
    yield from _on_guessed_positive(summary, settings)
    if settings.needs_time_order and summary["stale_timestamps"] > summary["events"] / 10:
        yield _on_disorder(summary, now)
    yield from _on_scores(summary, settings)
    if summary["cold_start"] > summary["events"] / 100:
        yield (
            f"the first {summary['cold_start']:,} events came before any had timed out, so they "
            f"were predicted {settings.unlabelled!r} and are left out of log loss and AUC"
        )
    counts = summary["labels"] | summary["skipped"]
    strays = counts.get("unknown", 0) + counts.get("unmatched", 0)
    if strays and not counts["joined"]:
        yield f"none of {strays:,} labels has the id of an event; check --id"
    elif counts.get("unknown", 0) > counts.get("joined", 0):
        yield f"most labels ({strays:,}) met no event; check that both logs cover the same events"
    yield from (text.format(counts[name]) for name, text in _COUNTED.items() if counts.get(name))


def on_class_weights(models: Mapping[str, Any]) -> Iterator[str]:
    for name, model in models.items():
        weights, classes = getattr(model, "class_weight", None), getattr(model, "classes", None)
        if isinstance(weights, Mapping) and classes:
            for label in (label for label in weights if label not in classes):
                yield f"{name} has a class_weight for {label!r}, but only met {_listed(classes)}"


def _on_guessed_positive(summary: dict[str, Any], settings: Settings) -> Iterator[str]:
    weights, positive = {c["class"]: c["weight"] for c in summary["classes"]}, summary["positive"]
    is_guess = settings.positive is None and positive in weights and not says_yes(positive)
    is_long = summary["labelled"] >= _FEW_EVENTS and len(weights) > 1
    if is_guess and is_long and weights[positive] > _COMMON_SHARE * sum(weights.values()):
        yield (
            f"{positive!r} was taken for the positive class, though it is by far the commoner; "
            "name the class that you are looking for with --positive"
        )


def require_sound_times(summary: dict[str, Any], settings: Settings, clock: Clock) -> None:
    """Fail a whole stream whose figures mean nothing, for the times that it has."""
    if settings.needs_time_order and summary["stale_timestamps"] > summary["events"] / 2:
        raise InputError(_on_disorder(summary, clock.latest))
    are_days = all(time // 10**6 in _SPREADSHEET_DAYS for time in (clock.began, clock.now))
    if are_days and clock.now - clock.began < max(settings.time_spans, default=0):
        raise InputError(
            f"times such as {clock.now / 10**6:.2f} were read as seconds since 1970, which leaves "
            "the stream shorter than its window or wait; if they are a spreadsheet's day numbers, "
            "format the column as dates and save it again"
        )


def _on_disorder(summary: dict[str, Any], now: int) -> str:
    return (
        f"{summary['stale_timestamps']:,} of {summary['events']:,} events are far earlier than one "
        f"before them (the latest is at {iso_time(now)}), which spoils windows and waits; give "
        "the events oldest first"
    )


def _on_scores(summary: dict[str, Any], settings: Settings) -> Iterator[str]:
    """Why the figures may say little about the models."""
    classes, is_long = summary["classes"], summary["labelled"] >= _FEW_EVENTS
    if len(classes) == 1 and is_long and not summary["multilabel"]:
        only = f"every scored event is {classes[0]['class']!r}, so the figures say little"
        has_silence = settings.late_labels and settings.unlabelled is None
        cure = "; if no label means another class, give --label-timeout and --unlabelled CLASS"
        yield only + cure * has_silence
    confusions = filter(None, (model.get("confusion") for model in summary["models"]))
    unpredicted = max((sum(confusion["unpredicted"]) for confusion in confusions), default=0)
    share = unpredicted / sum(entry["weight"] for entry in classes) if unpredicted else 0
    if share > 0.01 and (settings.delay or settings.late_labels) and is_long:
        yield (
            f"{share:.0%} of the scored events came before any label was learned; they got no "
            "prediction, and count as errors"
        )


def _listed(values: list[Any]) -> str:
    return ", ".join(map(repr, values[:10])) + (", ..." if len(values) > 10 else "")
