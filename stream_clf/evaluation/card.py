"""One model's scores, confusion matrix and drift test."""

from itertools import pairwise

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints
from ..saved import Tree
from .confusion import Confusion
from .drift import Drift
from .panes import Cuts
from .ranking import Judge, Pool, Ranked, areas


class Card:
    """What is kept for a model beyond the tally that baselines have too."""

    def __init__(self, panes: int) -> None:
        self.judge, self.confusion, self.drift = Judge(), Confusion(), Drift()
        self.confusion.resize("confusion_panes", panes)
        self.whole, self.open = Pool(), Pool()
        self.closed: list[Pool] = []
        self._panes = panes
        self._window: Pool | None = None
        """The last window's scores, which spare the next from joining many panes."""

    def rank(self, keys: Ints, weights: Floats, cuts: Cuts) -> FloatMatrix:
        """Take scores, and return the areas of each window that closes."""
        self.whole.add(keys, weights)
        out = np.empty((len(cuts.ends), 2))
        # Tumbling windows that lie wholly in these keys need no pool, and are sorted in place.
        pooled = cuts.ends[:1] if self._panes == 1 else cuts.ends
        for window, (start, end) in enumerate(pairwise([0, *pooled.tolist()])):
            self.open.add(keys[start:end], weights[start:end])
            panes, self.open = [*self.closed, self.open], Pool()
            self.closed, panes = panes[len(panes) == self._panes :], panes[-cuts.panes[window] :]
            if len(panes) > 2 and self._window and self._window.is_exact:
                panes[:-1] = [self._window.latest(cuts.events[window] - cuts.pane_events[window])]
            self._window = Pool.joined(panes)
            out[window] = self._window.ranked().areas()
        if len(pooled) < len(cuts.ends):
            out[1:] = areas(keys, _sort_runs(keys, weights, cuts.ends), cuts.ends)
        rest = cuts.ends[-1] if len(cuts.ends) else 0
        self.open.add(keys[rest:], weights[rest:])
        return out

    def rescore(self, flip: bool) -> None:
        """See the scores so far from the other class, or else forget them."""
        pools, self._window = [self.whole, self.open, *self.closed], None
        self.whole, self.open, *self.closed = (pool.flipped() if flip else Pool() for pool in pools)

    def snapshot(self) -> Tree:
        pools = [pool.snapshot() for pool in (self.whole, self.open, *self.closed)]
        return self.confusion.snapshot(), self.drift.snapshot(), pools

    def restore(self, tree: Tree) -> None:
        self.confusion.restore(tree[0])
        self.drift.restore(tree[1])
        self.whole, self.open, *self.closed = map(Pool, tree[2])


def _sort_runs(keys: Ints, weights: Floats, bounds: Ints) -> Floats:
    """Sort keys between bounds in place, and return the weights in their new order."""
    sizes = np.diff(bounds)
    if not len(weights) and sizes.min() == sizes.max():
        keys[bounds[0] : bounds[-1]].reshape(len(sizes), -1).sort()
        return weights
    weights = weights.copy()
    for start, end in pairwise(bounds.tolist()):
        keys[start:end], weights[start:end] = Ranked.of(keys[start:end], weights[start:end])
    return weights
