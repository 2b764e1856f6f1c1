"""Merges kernel machines that learned from different events."""

import copy
from typing import Any

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, kernel
from ..compiled.lanes import padded
from ..features.featurizer import Featurizer
from .refining import refined
from .rule import CLASSES, Merging, Rule, Verdict
from .support import VECTORS, SupportRule

_MOST_PROBES = 2000
_SAY_OF_OLD_VECTORS = 0.4
_RIDGE = 1e-3
_VALUES_AT_ONCE = 2**22
_REHEARSALS, _MOST_ABSORBED = 10, 5
# Shares of sound vectors, between which rehearsal goes from none to full steps.
_NOISY, _CLEAN = 0.72, 0.95


def pool(
    rule: SupportRule, merging: Merging[Any], pace: float = 1.0, **rehearsal_settings: float
) -> bool:
    """Cut the vectors of the parts' mean to the budget and refit. Return if it then rehearsed."""
    rule.metric.merge(merging.of(lambda part: part.metric))
    tally = merging.mean if rule.forgetting else merging.total
    rule.learned = tally(lambda part: part.learned)
    rule.squared_steps = tally(lambda part: part.squared_steps)
    points, weights = zip(*(part.vectors() for part in merging.parts), strict=True)
    pooled = np.concatenate(points)
    _hold(rule, pooled, np.concatenate([*map(np.multiply, merging.shares, weights)]))
    _shrink_to_budget(rule, len(rule.points), len(rule.coefficients))
    _hold(rule, *rule.vectors())
    if 0 < rule.size <= _MOST_PROBES:
        _refit(rule, merging, np.concatenate([rule.vectors()[0], _sample(pooled)]))
    # Vectors that are the base's, or have each absorbed many events, are no events to rehearse.
    absorbed = sum(part.squared_steps for part in merging.parts) / (2 * max(len(pooled), 1))
    are_events = merging.base is None and absorbed < _MOST_ABSORBED
    if are_events and pace:
        _rehearse(rule, merging, pace, rehearsal_settings)
    return are_events


def _sample(points: FloatMatrix) -> FloatMatrix:
    return points[:: len(points) // _MOST_PROBES + 1]


def _hold(rule: SupportRule, points: FloatMatrix, weights: FloatMatrix) -> None:
    """The inverse of `SupportRule.vectors`."""
    rule.size = size = len(points)
    rule.resize(VECTORS, 0)
    rule.resize(VECTORS, padded(max(size, rule.budget) + 1))
    rule.points[:, :size], rule.coefficients[:, :size] = points.T, weights.T * rule.stiffness()
    rule.masses[:] = (rule.coefficients**2).sum(axis=0)


def _kernel_values(rule: SupportRule, points: FloatMatrix) -> FloatMatrix:
    values = np.empty((len(points), len(rule.values)))
    _compare_all(rule, np.ascontiguousarray(points), values)
    return values[:, : rule.size]


def _scores_at(rule: SupportRule, points: FloatMatrix) -> FloatMatrix:
    blocks = np.array_split(points, len(points) * rule.size // _VALUES_AT_ONCE + 1)
    return np.concatenate([_kernel_values(rule, block) @ rule.vectors()[1] for block in blocks])


def _refit(rule: SupportRule, merging: Merging[Any], probes: FloatMatrix) -> None:
    """Bring the scores at the probes near the parts' mean, each part with its own metric."""
    (points, weights), values = rule.vectors(), _kernel_values(rule, probes)
    misses = merging.mean(lambda part: _scores_at(part, probes)) - values @ weights
    gram = values.T @ values
    gram += (_RIDGE * gram.diagonal().mean() + 1e-300) * np.eye(rule.size)
    _hold(rule, points, weights + np.linalg.solve(gram, values.T @ misses))


def _rehearse(
    rule: SupportRule, merging: Merging[Any], pace: float, settings: dict[str, float]
) -> None:
    """Learn the parts' vectors as events, as a cascade of SVMs does.

    A mean has only the detail that each part had data for. Vectors that their own part still gets
    wrong are noise: they are left out, and the more there are the gentler the rest count.
    """
    events = zip(*map(_as_events, merging.parts), strict=True)
    points, labels, weights = map(np.concatenate, events)
    sound = np.flatnonzero(weights > 0)
    cleanness = np.interp(len(sound) / max(len(weights), 1), [_NOISY, _CLEAN], [0, 1])
    if cleanness == 0:
        return
    pupil = copy.deepcopy(rule)
    for name, value in {"settling": 0.0, "l2": 0.0, "forgetting": 0.0, **settings}.items():
        setattr(pupil, name, value)
    _hold(pupil, *rule.vectors())
    paces = np.linspace(pace * cleanness**2, 0, _REHEARSALS, endpoint=False)
    teach(pupil, merging, (points[sound], labels[sound], weights[sound]), paces)
    _hold(rule, *pupil.vectors())
    rule.metric.overall, rule.metric.relevances = pupil.metric.overall, pupil.metric.relevances


def relearn(
    rule: SupportRule,
    merging: Merging[Any],
    events: tuple[FloatMatrix, Ints, Floats],
    paces: Floats,
    **settings: float,
) -> None:
    """Like `teach`, but only the vectors change."""
    pupil = copy.deepcopy(rule)
    for name, value in settings.items():
        setattr(pupil, name, value)
    # The vectors must suit the metric as it is, so its steps are damped to nothing.
    pupil.metric.overall_squares = pupil.metric.mean_squares = 1e100
    teach(pupil, merging, events, paces)
    _hold(rule, *pupil.vectors())


def teach(
    rule: Rule, merging: Merging[Any], events: tuple[FloatMatrix, Ints, Floats], paces: Floats
) -> None:
    """Have a rule that reads only `Example.vector` learn points, labels and weights, shuffled."""
    (points, labels, weights), shuffle = events, np.random.default_rng(0).permutation
    verdict = Verdict(classes=max(merging.classes, 2))
    verdict.resize(CLASSES, verdict.classes)
    merging.features.example.size = 0
    for pace in paces:
        order = shuffle(len(points))
        lessons = points[order], labels[order], pace * weights[order]
        _learn_points(rule, merging.features, verdict, *lessons)


def refine(
    rule: SupportRule, merging: Merging[Any], events: tuple[FloatMatrix, Ints, Floats], pace: float
) -> None:
    """Move the pooled vectors to fit these events, and the parts' sound vectors."""
    from threadpoolctl import threadpool_limits

    (points, weights), units = rule.vectors(), np.sqrt(rule.metric.current_weights())
    read = slice(min(merging.features.example.width, rule.metric.most_width))
    if not 0 < rule.size <= _MOST_PROBES or not read.stop:
        return
    lessons = zip(events, *map(_as_events, merging.parts), strict=True)
    values, labels, says = map(np.concatenate, lessons)
    says[len(events[2]) :] *= 1.0 if merging.base is None else _SAY_OF_OLD_VECTORS
    points, sound = points.copy(), says > 0
    events = values[sound][:, read] * units[read], labels[sound], says[sound]
    # On a busy machine, threads that wait for each other at every small product take minutes.
    with threadpool_limits(1):
        moved, weights = refined(points[:, read] * units[read], weights, events, pace)
    points[:, read] = moved / units[read]
    _hold(rule, points, weights)


def _as_events(rule: SupportRule) -> tuple[FloatMatrix, Ints, Floats]:
    points, weights = rule.vectors()
    labels = weights.argmax(axis=1)
    is_sound = _scores_at(rule, points).argmax(axis=1) == labels
    return points, labels, np.minimum(weights.max(axis=1) * rule.stiffness(), 1) * is_sound


@kernel
def _shrink_to_budget(rule: SupportRule, width: int, classes: int) -> None:
    rule.metric.refresh(width)
    while rule.size > rule.budget:
        rule.shrink(rule.metric.width, classes)


@kernel
def _compare_all(rule: SupportRule, points: FloatMatrix, values: FloatMatrix) -> None:
    rule.metric.refresh(points.shape[1])
    for row in range(len(points)):
        rule.compare(points[row], rule.metric.width)
        for i in range(rule.size):
            values[row, i] = rule.values[i]


@kernel
def _learn_points(
    rule: Rule,
    features: Featurizer,
    verdict: Verdict,
    points: FloatMatrix,
    labels: Ints,
    weights: Floats,
) -> None:
    for i in range(len(points)):
        for j in range(points.shape[1]):
            features.example.vector[j] = points[i, j]
        rule.predict(features, verdict)
        rule.update(features, verdict, labels[i], weights[i])
