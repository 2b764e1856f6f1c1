"""Points out what looks wrong in fields and labels. docs/report.md states the rules."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..batch import NONE, Labels
from .field_leaks import ENOUGH_EVENTS, FEW_VALUES
from .field_profile import Profile

Finding: TypeAlias = dict[str, Any]

_MANY_CLASSES = 200
_MOST_NAMED = 5

_DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?(?![\d.])|\d\d?([-/.])\d\d?\2(19|20)?\d\d(?![\d.])|\d{8}T\d\d"
    r"|(\w{3},? )?(\d\d?[ -/][a-z]{3,9}[ -/]|[a-z]{3,9} \d\d?,? )(19|20)\d\d",
    re.IGNORECASE,
)
_AMOUNT = r"-?\d[\d,.' ]*"
_WITH_UNIT = re.compile(
    rf"-?[A-Z]{{0,2}}[$€£¥₹] ?{_AMOUNT}|[^\W\d]{{1,3}}\.? ?{_AMOUNT}[.,]\d\d"
    rf"|{_AMOUNT}(%|[$€£¥₹]| [^\W\d]{{1,3}}|[kmc]?[gms])"
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|[\W_])(ts|at)$")
_EPOCH_SECONDS = (946_684_800, 2_524_608_000)  # The years 2000 to 2049.


def findings(
    profiles: Sequence[Profile], leaks: Sequence[bool], labels: Labels, events: int
) -> list[Finding]:
    """Warnings first, then notes."""
    found = list(_label_findings(labels))
    faulty: dict[str, list[Profile]] = {kind: [] for kind in _WORDING}
    for profile, is_leak in zip(profiles, leaks, strict=True):
        if kind := "leak" if is_leak else _fault_of(profile):
            faulty[kind].append(profile)
    return found + [_finding(kind, group, events) for kind, group in faulty.items() if group]


def _fault_of(profile: Profile) -> str | None:
    if profile.kind == "mixed":
        return "stray_text" if _has_stray_text(profile) else None
    if profile.present < ENOUGH_EVENTS:
        return None
    distinct = profile.distinct_numbers + profile.distinct_texts
    # A field that is 1 or absent says much.
    if distinct == 1 and profile.present == profile.sampled:
        return "constant"
    if distinct <= FEW_VALUES:
        return None
    return _fault_of_numbers(profile) if profile.kind == "number" else _fault_of_texts(profile)


def _has_stray_text(profile: Profile) -> bool:
    is_rare = 9 * profile.texts <= profile.numbers
    is_placeholder = profile.distinct_texts <= 3 and profile.distinct_numbers > FEW_VALUES
    return profile.first_text is not None and (is_rare or is_placeholder)


def _fault_of_numbers(profile: Profile) -> str | None:
    rises, low, high = profile.rises / (profile.numbers - 1), profile.low, profile.high
    start, end = _EPOCH_SECONDS
    is_epoch = any(start * unit <= low and high < end * unit for unit in (1, 1e3, 1e6, 1e9))
    if is_epoch and (rises > 0.75 or _TIME_NAME.search(profile.name)):
        return "timestamp"
    is_whole = profile.distinct_numbers >= 0.98 * profile.numbers and not profile.fractions
    return "id" if is_whole and (rises > 0.99 or _ID_NAME.search(profile.name)) else None


def _fault_of_texts(profile: Profile) -> str | None:
    example = profile.example or ""
    if _DATE.match(example) and len(example) < 40:
        return "timestamp"
    if _WITH_UNIT.fullmatch(example):
        return "unit"
    is_unique = profile.distinct_texts >= 0.98 * profile.texts
    return "id" if is_unique and profile.kind == "category" else None


def _label_findings(labels: Labels) -> Iterator[Finding]:
    count, classes = np.count_nonzero(labels.codes != NONE), len(labels.values)
    fractions = sum(isinstance(value, float) and not value.is_integer() for value in labels.values)
    is_thin = classes > FEW_VALUES and 5 * classes > count
    is_many = is_thin or classes > _MANY_CLASSES or fractions > FEW_VALUES
    if is_many and not any(isinstance(value, tuple) for value in labels.values):
        message = (
            f"The label has {classes:,} different values in {count:,} events, such as "
            f"{min(map(repr, labels.values))[:60]}. Each is learned as a class of its own; "
            "check that --label names a class, not an id or an amount."
        )
        yield {"kind": "many_classes", "level": "warning", "fields": [], "message": message}


_WORDING = {
    "leak": (
        "warning",
        "The label can be read off {fields} alone, almost without error. Leave out with --drop "
        "what is only known after the event, or the results are too good to be true.",
    ),
    "stray_text": (
        "warning",
        "There is text among the numbers of {fields}. It is read as a category, and the number as "
        "missing; mend it at its source if it stands for a number.",
    ),
    "unit": (
        "warning",
        "The values of {fields} look like numbers with a unit, and are read as unrelated "
        "categories. Remove the unit to have their size count.",
    ),
    "id": (
        "note",
        "Almost every event has its own value of {fields}, like an id. That teaches a model "
        "nothing; name it with --id or leave it out with --drop.",
    ),
    "timestamp": (
        "note",
        "There are timestamps among the features, in {fields}. Name the events' time with --time, "
        "and leave out others with --drop.",
    ),
    "constant": ("note", "The value of {fields} is the same in {scope}."),
}


def _finding(kind: str, group: Sequence[Profile], events: int) -> Finding:
    level, wording = _WORDING[kind]
    named = [f"{profile.name!r}{_evidence(kind, profile)}" for profile in group[:_MOST_NAMED]]
    if len(group) > _MOST_NAMED:
        named.append(f"{len(group) - _MOST_NAMED:,} more")
    fields = " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
    sampled = group[0].sampled
    scope = f"all {sampled:,} {'events' if sampled == events else 'sampled events'}"
    message = wording.format(fields=fields, scope=scope)
    return {"kind": kind, "level": level, "fields": [p.name for p in group], "message": message}


def _evidence(kind: str, profile: Profile) -> str:
    first, count = profile.first_text, profile.text_events
    if first and kind == "stray_text":
        times = "once:" if count == 1 else f"{count:,} times, first"
        return f" ({times} {first.text!r} in event {first.event:,})"
    return f" (such as {first.text!r})" if first and kind == "unit" else ""
