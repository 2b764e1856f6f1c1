"""Keeps an event from being scored until the clock has settled which window it belongs to."""

import numpy as np

from ..saved import Tree
from .clock import Clock, Revision
from .held import Table, restored_table, revised, sliced, table_tree
from .schedule import PREDICTION_STAMPS, Scorable

_STAMPS = 1 + PREDICTION_STAMPS  # A held table starts with the truth.


class Holdback:
    """For windows by time. Events that follow a held one wait too, so their order stays."""

    def __init__(self, tree: Tree = ()) -> None:
        self._held = [restored_table(table) for table in tree]

    def passed(
        self, scorables: list[Scorable], clock: Clock, revision: Revision | None, is_last: bool
    ) -> list[Scorable]:
        """What can be scored now, of these and of those held."""
        held = (
            self._held if revision is None else [revised(t, _STAMPS, revision) for t in self._held]
        )
        tables: list[Table] = held + [[truth, *table] for truth, table in scorables if len(truth)]
        self._held = []
        if clock.pending and is_last and clock.latest == clock.now:
            tables = [revised(t, _STAMPS, Revision(clock.now, clock.now)) for t in tables]
        elif clock.pending and not is_last:
            for index, table in enumerate(tables):
                if len(rows := np.flatnonzero(table[_STAMPS] > clock.now)):
                    self._held = [sliced(table, rows[0], len(table[0])), *tables[index + 1 :]]
                    tables = [*tables[:index], sliced(table, 0, rows[0])]
                    break
        return [Scorable(table[0], table[1:]) for table in tables]

    def snapshot(self) -> Tree:
        return [table_tree(table) for table in self._held]
