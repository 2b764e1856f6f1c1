"""Sets of labels, which a multi-label stream has in place of classes, and their matrices."""

from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..batch import NONE, Labels, is_label, sort_key
from ..compiled import FloatMatrix
from .classes import Classes

MAX_LABEL_SETS = 1_000_000

Membership: TypeAlias = NDArray[np.bool_]
"""`[event, label]`: whether the label is on."""


def labels_in(value: Any) -> tuple[Hashable, ...]:
    """The labels of a set, or those that a mapping has on, in order. Else a set of one."""
    if isinstance(value, Mapping):
        value = [name for name, is_on in value.items() if is_on]
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return tuple(sorted(filter(is_label, set(value if several else [value])), key=sort_key))


def as_label(value: Any) -> Any:
    """A single label as it is, and any collection of them as a tuple."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return labels_in(value) if isinstance(value, Mapping | Set | list | tuple) else value


def membership(sets: Labels, labels: Classes) -> Membership:
    """Labels that are new get their codes in order of appearance. No set is the empty set."""
    used, firsts, places = np.unique(sets.codes, return_index=True, return_inverse=True)
    members = [() if code == NONE else labels_in(sets.values[code]) for code in used.tolist()]
    labels.codes([label for row in firsts.argsort().tolist() for label in members[row]])
    matrix = np.zeros((len(used), len(labels)), bool)
    rows = np.repeat(np.arange(len(used)), np.array([len(own) for own in members], np.int64))
    matrix[rows, [labels.code_of[label] for own in members for label in own]] = True
    return matrix[places]


def sets_of(on: Membership, labels: list[Hashable]) -> Labels:
    if not on.size:
        return Labels(np.zeros(len(on), np.int64), [()])
    packed = np.ascontiguousarray(np.packbits(on, axis=1))
    rows = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, codes = np.unique(rows, return_index=True, return_inverse=True)
    return Labels(codes, [labels_in(labels[i] for i in np.flatnonzero(on[row])) for row in firsts])


def chances_of(on: Membership, probabilities: FloatMatrix) -> FloatMatrix:
    """The probability that each label is as `on` says."""
    return np.where(on, probabilities, 1 - probabilities)
