"""Points out what looks wrong in fields and labels. docs/report.md states the rules."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..batch import NONE, Labels
from ..compiled import Floats, Ints
from .field_profile import Profile
from .field_sample import NUMBER

Finding: TypeAlias = dict[str, Any]

_ENOUGH_EVENTS = 100
_ENOUGH_CHANGES = 20
_LEAK_SHARE = 0.02
_FEW_VALUES = 20
_MANY_CLASSES = 200
_MOST_TARGETS = 16
_MOST_NAMED = 5

_DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?(?![\d.])|\d\d?([-/.])\d\d?\2(19|20)?\d\d(?![\d.])|\d{8}T\d\d"
    r"|(\w{3},? )?(\d\d?[ -/][a-z]{3,9}[ -/]|[a-z]{3,9} \d\d?,? )(19|20)\d\d",
    re.IGNORECASE,
)
_AMOUNT = r"-?\d[\d,.' ]*"
_WITH_UNIT = re.compile(rf"-?[$€£¥₹] ?{_AMOUNT}|{_AMOUNT}(%|[$€£¥₹]| [^\W\d]{{1,3}}|[kmc]?[gms])")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|[\W_])(ts|at)$")
_EPOCH_SECONDS = (946_684_800, 2_524_608_000)  # The years 2000 to 2049.


def findings(profiles: Sequence[Profile], labels: Labels, events: int) -> list[Finding]:
    """Warnings first, then notes."""
    found = list(_label_findings(labels))
    targets = [target for target in _targets(labels) if target.is_telling]
    faulty: dict[str, list[Profile]] = {kind: [] for kind in _WORDING}
    for profile in profiles:
        if any(target.is_given_away_by(profile) for target in targets):
            faulty["leak"].append(profile)
        elif kind := _fault_of(profile):
            faulty[kind].append(profile)
    return found + [_finding(kind, group, events) for kind, group in faulty.items() if group]


def _fault_of(profile: Profile) -> str | None:
    if profile.kind == "mixed":
        return "stray_text" if _has_stray_text(profile) else None
    if profile.sampled < _ENOUGH_EVENTS:
        return None
    distinct = len(profile.sorted_numbers) + profile.distinct_texts
    # A field that is 1 or absent says much.
    if distinct == 1 and profile.present == profile.sampled:
        return "constant"
    if profile.present < _ENOUGH_EVENTS or distinct <= _FEW_VALUES:
        return None
    return _fault_of_numbers(profile) if profile.kind == "number" else _fault_of_texts(profile)


def _has_stray_text(profile: Profile) -> bool:
    is_rare = 10 * len(profile.texts) <= len(profile.values)
    is_placeholder = profile.distinct_texts <= 3 and len(profile.sorted_numbers) > _FEW_VALUES
    return profile.first_text is not None and (is_rare or is_placeholder)


def _fault_of_numbers(profile: Profile) -> str | None:
    numbers, (low, high) = profile.numbers, profile.sorted_numbers[[0, -1]]
    rises = np.mean(numbers[1:] >= numbers[:-1])
    start, end = _EPOCH_SECONDS
    is_epoch = any(start * unit <= low and high < end * unit for unit in (1, 1e3, 1e6, 1e9))
    if is_epoch and (rises > 0.75 or _TIME_NAME.search(profile.name)):
        return "timestamp"
    is_unique = len(profile.sorted_numbers) >= 0.98 * len(numbers)
    is_whole = is_unique and (numbers == np.floor(numbers)).all()
    return "id" if is_whole and (rises > 0.99 or _ID_NAME.search(profile.name)) else None


def _fault_of_texts(profile: Profile) -> str | None:
    example = profile.example or ""
    if _DATE.match(example) and len(example) < 40:
        return "timestamp"
    if _WITH_UNIT.fullmatch(example):
        return "unit"
    is_unique = profile.distinct_texts >= 0.98 * len(profile.texts)
    return "id" if is_unique and profile.kind == "category" else None


class _Target:
    """The labelled events of the sample, shuffled so that runs of one label prove nothing."""

    def __init__(self, codes: Ints) -> None:
        self.rows = np.random.default_rng(0).permutation(np.flatnonzero(codes != NONE))
        self.codes = codes[self.rows]
        count, sizes = len(self.rows), np.bincount(self.codes)
        self.classes = int(np.count_nonzero(sizes))
        self.chance_changes = count - (sizes**2).sum() / max(count, 1)
        is_varied = self.chance_changes >= _ENOUGH_CHANGES
        self.is_telling = is_varied and count >= max(_ENOUGH_EVENTS, 10 * self.classes)

    def is_given_away_by(self, profile: Profile) -> bool:
        """Whether, with events sorted by the field, the label all but never changes."""
        values = _ordinals(profile)[self.rows]
        order = np.argsort(values, kind="stable")
        values, codes = values[order], self.codes[order]
        changes, ties = codes[1:] != codes[:-1], values[1:] == values[:-1]
        allowed = _LEAK_SHARE * self.chance_changes
        if len(profile.sorted_numbers) > _FEW_VALUES + self.classes:
            return bool(np.count_nonzero(changes) - (self.classes - 1) <= allowed)
        # Categories have no order, so only neighbours of one value count. An id has none.
        is_recurring = len(np.unique(values[1:][ties])) <= len(values) / 20
        is_covered = np.count_nonzero(ties) >= 0.5 * len(values)
        is_pure = np.count_nonzero(changes & ties) <= allowed * np.mean(ties)
        return bool(is_recurring and is_covered and is_pure and self._rests_on_repeats(codes, ties))

    def _rests_on_repeats(self, codes: Ints, ties: Any) -> bool:
        """Whether the values that occur once, and so prove nothing, are few or of one class."""
        lone = codes[~(np.append(ties, False) | np.append(False, ties))]
        strays = len(lone) - np.bincount(lone, minlength=1).max()
        return bool(strays <= 0.1 * self.chance_changes)


def _ordinals(profile: Profile) -> Floats:
    """For each sampled event its number, above all numbers its text, or below them if missing."""
    ordinals = np.full(profile.sampled, -np.inf)
    beyond = (profile.values.clip(0, 2.0**44) + 1) * 2.0**970
    ordinals[profile.owners] = np.where(profile.kinds == NUMBER, profile.values, beyond)
    return ordinals


def _targets(labels: Labels) -> Iterator[_Target]:
    """The label or, where events have several, each of the commonest."""
    sets = [value for value in labels.values if isinstance(value, tuple)]
    if not sets:
        yield _Target(labels.codes)
        return
    members = [value if isinstance(value, tuple) else (value,) for value in labels.values]
    uses: Counter[Hashable] = Counter(label for each in members for label in each)
    for label in sorted(uses, key=lambda label: (-uses[label], repr(label)))[:_MOST_TARGETS]:
        yield _Target(np.array([*(label in each for each in members), NONE])[labels.codes])


def _label_findings(labels: Labels) -> Iterator[Finding]:
    count, classes = np.count_nonzero(labels.codes != NONE), len(labels.values)
    fractions = sum(isinstance(value, float) and not value.is_integer() for value in labels.values)
    is_thin = classes > _FEW_VALUES and 5 * classes > count
    is_many = is_thin or classes > _MANY_CLASSES or fractions > _FEW_VALUES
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
