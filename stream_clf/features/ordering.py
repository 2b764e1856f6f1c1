"""Puts an event's features in the order of their keys, so that no sum depends on its fields'."""

import numpy as np

from ..compiled import Ints, compiled
from ..compiled.lanes import WIDTH, count_below

_LARGEST_KEY = 2**63 - 1
_MOST_TO_RANK = 256
_SHELL_GAPS = np.array([int(2.25**power) for power in range(18, -1, -1)])


@compiled
def is_ascending(keys: Ints) -> bool:
    falls = 0
    for i in range(1, len(keys)):
        falls |= keys[i] <= keys[i - 1]
    return not falls


@compiled
def order_by_key(keys: Ints, count: int, order: Ints) -> int:
    """List the first positions of `keys` by key, the last alone of equal ones. Return how many."""
    if count <= _MOST_TO_RANK:
        _place_by_rank(keys, count, order)
    else:
        _shell_sort(keys[:count], order)
    kept = signs = 0
    for i in order[:count]:
        signs |= i
    if signs >= 0:
        return count
    for i in order[:count]:
        order[kept] = i
        kept += i >= 0
    return kept


@compiled
def _place_by_rank(keys: Ints, count: int, order: Ints) -> None:
    # Quadratic, but free of branches, so it beats a sort on lists as short as a paragraph.
    for i in range(count):
        order[i] = -1
    for i in range(WIDTH):
        keys[count + i] = _LARGEST_KEY
    for i in range(count):
        rank = 0
        for start in range(0, count, WIDTH):
            rank += count_below(keys, start, keys[i])
        order[rank] = i


@compiled
def _shell_sort(keys: Ints, order: Ints) -> None:
    for i in range(len(keys)):
        order[i] = i
    for gap in _SHELL_GAPS:
        for end in range(gap, len(keys)):
            moving, place = order[end], end
            while place >= gap and (
                keys[order[place - gap]] > keys[moving]
                or (keys[order[place - gap]] == keys[moving] and order[place - gap] > moving)
            ):
                order[place] = order[place - gap]
                place -= gap
            order[place] = moving
    for place in range(1, len(keys)):
        if keys[order[place - 1]] == keys[order[place]]:
            order[place - 1] = -1
