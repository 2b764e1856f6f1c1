"""Confusion matrices, by window and in total."""

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Ints, State, array, kernel
from .tally import Scored

MAX_WINDOW_CLASSES = 30
"""Windows have a matrix of their own until the labels have more classes than this."""


class Confusion(State):
    """Both axes are at a class's code plus one, so that no prediction is at zero."""

    total: FloatMatrix = array("classes", "classes")
    by_pane: FloatCube = array("confusion_panes", "classes", "classes")
    pane: int

    def count(self, scored: Scored, choices: Ints) -> FloatCube | None:
        """Count events, and return the matrix of each window that closes."""
        kept = len(self.by_pane) > 0
        out = np.zeros((len(scored.ends) * kept, *self.total.shape))
        _count(self, scored, choices, out)
        return out if kept else None


@kernel
def _count(confusion: Confusion, scored: Scored, choices: Ints, out: FloatCube) -> None:
    total, by_pane, start = confusion.total, confusion.by_pane, 0
    for window in range(len(scored.ends) + 1):
        end = scored.ends[window] if window < len(scored.ends) else len(choices)
        pane = confusion.pane
        for i in range(np.uint64(start), np.uint64(end)):
            true, choice = np.uint64(scored.truth[i] + 1), np.uint64(choices[i] + 1)
            total[true, choice] += scored.weights[i]
            if len(by_pane):
                by_pane[np.uint64(pane), true, choice] += scored.weights[i]
        start = end
        if window < len(out):
            confusion.pane = (pane + 1) % len(by_pane)
            for row in range(len(total)):
                for column in range(len(total)):
                    for back in range(scored.panes[window]):
                        out[window, row, column] += by_pane[pane - back, row, column]
                    by_pane[confusion.pane, row, column] = 0.0
