"""The classes of a stream: their codes, their order, and which one is positive."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..batch import NONE, Labels, sort_key
from ..compiled import Ints
from ..errors import InputError
from ..limits import MAX_CLASSES

_YES = re.compile(
    r"\+?1(\.0)?|\+|t|true|y|yes|pos|positive|fraud|fraudulent|spam|anomaly|anomalous|attack|bad"
    r"|malicious|phishing|abnormal|churn|click|chargeback|default|error|fail|failed|failure|fault"
    r"|ja|oui|s[iíì]|sim|tak|wahr|vrai|verdadero|vero|fraude|betrug"
)
_NO = re.compile(
    r"(0|-1)(\.0)?|-|f|false|n|no|neg|negative|none|ok|normal|legit|legitimate|genuine|ham|good"
    r"|benign|clean|valid|other|(no|non|not)[ _-].*"
    r"|nein|nee|ne[ij]|non|n[aã]o|nie|falsch|faux|falso"
)


class Classes:
    """Gives each label a lasting code.

    Codes depend on how the stream was cut into batches, so no result may depend on their order.
    """

    def __init__(self, values: Iterable[Hashable] = (), limit: int = MAX_CLASSES) -> None:
        self.values = list(values)
        self.code_of = {value: code for code, value in enumerate(self.values)}
        self.limit = limit

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, values: Sequence[Hashable]) -> list[int]:
        """The code of each value, which is given one if it is new."""
        new = [value for value in dict.fromkeys(values) if value not in self.code_of]
        if len(self) + len(new) > self.limit:
            raise InputError(
                f"the labels have over {self.limit:,} classes, such as {new[-1]!r}; "
                "check that --label names a class, not an id or an amount"
            )
        for value in new:
            self.code_of[value] = len(self.values)
            self.values.append(value)
        return [self.code_of[value] for value in values]

    def encode(self, labels: Labels) -> Ints:
        codes = self.codes(labels.values)
        if codes == list(range(len(codes))):
            return np.ascontiguousarray(labels.codes, np.int64)
        return np.array([*codes, NONE]).take(labels.codes, mode="wrap")

    def sorted_codes(self) -> Ints:
        return np.array(sorted(range(len(self)), key=lambda c: sort_key(self.values[c])), np.int64)


def says_yes(label: Hashable) -> bool:
    return bool(_YES.fullmatch(str(label).casefold()))


def default_positive(pair: Sequence[Hashable], unlabelled: Hashable = None) -> Hashable:
    """The class whose name says yes, or whose rival's says no; otherwise the later in order.

    The class that silence means says no, whatever its name.
    """

    def rank(label: Hashable) -> tuple[Any, ...]:
        name = str(label).casefold()
        return (
            label != unlabelled,
            says_yes(label) - bool(_NO.fullmatch(name)),
            sort_key(label),
        )

    return max(pair, key=rank)


def differing_in_case(labels: Iterable[Hashable]) -> list[list[Hashable]]:
    groups: dict[str, list[Hashable]] = {}
    for label in labels:
        if isinstance(label, str):
            groups.setdefault(label.casefold(), []).append(label)
    return [group for group in groups.values() if len(group) > 1]
