"""Notices when a model's mistakes suddenly become more frequent."""

import math

from ..compiled import State, compiled

_MEMORY = 2000.0
_PROOF = 14.0
_SPOILED = 0.2  # the share of right answers that a change is taken to spoil
# So that a handful of mistakes never proves anything, however good the model was.
_LEAST_ERROR_RATE = 0.03


class Alarm(State):
    """Page's cumulative sum (1954) of the evidence for a raised error rate over the usual one."""

    count: float
    error_rate: float
    evidence: float

    @compiled
    def rings(self, wrong: bool, weight: float) -> bool:
        self.count = min(self.count + 1, _MEMORY)
        self.error_rate += (wrong - self.error_rate) / self.count
        usual = max((self.count * self.error_rate + 1) / (self.count + 2), _LEAST_ERROR_RATE)
        ratio = 1 + _SPOILED * (1 - usual) / usual if wrong else 1 - _SPOILED
        self.evidence = max(self.evidence + weight * math.log(ratio), 0.0)
        if self.evidence < _PROOF:
            return False
        self.count = self.evidence = 0.0
        return True
