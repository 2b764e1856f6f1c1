"""Learns online how far to trust each of up to eight members."""

import numpy as np

from ..compiled import FloatMatrix, Floats, State, array, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, maximum, total
from .rule import CLASSES, Verdict

_PRIOR_VARIANCE = 0.05
_DRIFT = 1e-5
_LOUDEST = 20.0


class Stack(State):
    """A class's score is the sum, over the members, of trust times evidence.

    Evidence is how far a member puts the class behind its favourite, bent so that no member can
    rule a class out alone. Trust is never negative. It follows a Kalman filter on the log loss,
    since members agree so often that first-order steps would be slow to tell them apart.
    """

    trust: Floats = array(WIDTH)
    covariance: FloatMatrix = array(WIDTH, WIDTH)
    evidence: FloatMatrix = scratch(CLASSES, WIDTH)
    direction: Floats = scratch(WIDTH)

    def __init__(self, members: int) -> None:
        super().__init__()
        self.trust[:members] = 1 / members
        self.covariance[:] = _PRIOR_VARIANCE * np.eye(WIDTH)

    @compiled
    def hear(self, member: int, verdict: Verdict, awake: bool) -> None:
        top = verdict.scores[verdict.best()]
        for k in range(verdict.classes):
            self.evidence[k, member] = verdict.scores[k] - top if awake else 0.0

    @compiled
    def decide(self, verdict: Verdict) -> None:
        every = lanes(0)
        for k in range(verdict.classes):
            behind = self.evidence[k][every]
            self.evidence[k][every] = evidence = behind / (1 - behind * (1 / _LOUDEST))
            verdict.scores[k] = total(evidence * self.trust[every])
        verdict.softmax(1.0)

    @compiled
    def update(self, verdict: Verdict, label: int, weight: float) -> None:
        every, direction, covariance, trust = lanes(0), self.direction, self.covariance, self.trust
        slopes = -weight * self.evidence[label][every]
        for k in range(verdict.classes):
            slopes += weight * verdict.probabilities[k] * self.evidence[k][every]
        for m in range(WIDTH):
            direction[m] = total(covariance[m][every] * slopes)
        step = direction[every] * (1 / (1 + total(direction[every] * slopes)))
        trust[every] -= step
        for m in range(WIDTH):
            covariance[m][every] -= direction[m] * step
            covariance[m, m] += _DRIFT * (1 - covariance[m, m] / _PRIOR_VARIANCE)
        # A member that is brought back to 0 takes those that vary with it along.
        for m in range(WIDTH):
            if trust[m] < 0:
                trust[every] -= trust[m] / covariance[m, m] * covariance[m][every]
        trust[every] = maximum(trust[every], 0.0)
