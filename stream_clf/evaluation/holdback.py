"""Keeps an event from being scored until the clock has settled which window it belongs to."""

import numpy as np

from ..saved import Tree
from .clock import Clock
from .held import Table, capped, sliced, table_of, table_tree
from .schedule import PREDICTION_STAMPS, Scorable

_STAMPS = 1 + PREDICTION_STAMPS  # A held table starts with the truth.


class Holdback:
    """For windows by time. Events that follow a held one wait too, so their order stays."""

    def __init__(self, tree: Tree = ()) -> None:
        self._held = [table_of(table) for table in tree]

    def passed(
        self, scorables: list[Scorable], clock: Clock, ceiling: int | None, is_last: bool
    ) -> list[Scorable]:
        """What can be scored now, of these and of those held. `ceiling` is as in `Stamped`."""
        held = self._held if ceiling is None else [capped(t, _STAMPS, ceiling) for t in self._held]
        tables: list[Table] = held + [[truth, *table] for truth, table in scorables if len(truth)]
        self._held = []
        if clock.pending and is_last:
            tables = [capped(table, _STAMPS, clock.latest) for table in tables]
        elif clock.pending:
            for index, table in enumerate(tables):
                if len(rows := np.flatnonzero(table[_STAMPS] > clock.now)):
                    self._held = [sliced(table, rows[0], len(table[0])), *tables[index + 1 :]]
                    tables = [*tables[:index], sliced(table, 0, rows[0])]
                    break
        return [Scorable(table[0], table[1:]) for table in tables]

    def snapshot(self) -> Tree:
        return [table_tree(table) for table in self._held]
