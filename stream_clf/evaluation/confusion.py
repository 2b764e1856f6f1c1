"""Confusion matrices, by window and in total."""

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Ints, State, array, compiled, kernel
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


@compiled
def _add(source: FloatMatrix, target: FloatMatrix, factor: float) -> None:
    # With many classes most cells are empty, and memory that is not written costs nothing.
    for row in range(len(source)):
        for column in range(len(source)):
            if source[row, column]:
                target[row, column] += factor * source[row, column]


@kernel
def _count(confusion: Confusion, scored: Scored, choices: Ints, out: FloatCube) -> None:
    total, by_pane, start = confusion.total, confusion.by_pane, 0
    for window in range(len(scored.ends) + 1):
        end = scored.ends[window] if window < len(scored.ends) else len(choices)
        pane = confusion.pane
        for i in range(start, end):
            true, choice = scored.truth[i] + 1, choices[i] + 1
            total[true, choice] += scored.weights[i]
            if len(by_pane):
                by_pane[pane, true, choice] += scored.weights[i]
        start = end
        if window < len(out):
            confusion.pane = (pane + 1) % len(by_pane)
            for back in range(scored.panes[window]):
                _add(by_pane[(pane - back) % len(by_pane)], out[window], 1.0)
            _add(by_pane[confusion.pane], by_pane[confusion.pane], -1.0)
