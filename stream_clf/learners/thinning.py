"""Spares a learner most of the events that it already gets right."""

from ..compiled import State, compiled

_LEAST_DOUBT = 0.1


class Thinning(State):
    """One easy event now and then stands for those skipped, so probabilities stay unbiased."""

    skipped_doubt: float

    @compiled
    def times(self, doubt: float) -> float:
        """How many times to count an event whose class got the probability `1 - doubt`."""
        if doubt >= _LEAST_DOUBT:
            return 1.0
        self.skipped_doubt += doubt
        if self.skipped_doubt < _LEAST_DOUBT:
            return 0.0
        self.skipped_doubt -= _LEAST_DOUBT
        return _LEAST_DOUBT / doubt
