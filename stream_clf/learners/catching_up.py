"""Adds to a merged linear model the progress that its parts were too young to make.

A mean of models has less noise than each, but has come only as far. How far it lags shows on
made-up events like the real ones, which are learned both in shards and as one stream. That lag is
added to the real merge, as in the bootstrap's correction of bias. What is untrue of the made-up
events is in both of their models, and mostly cancels.
"""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numpy as np

from ..compiled import FloatMatrix, Floats
from ..features.featurizer import Featurizer
from ..features.roles import ROLE_NAMES
from .linear import LinearLearner
from .sketch import Sketch

# Parts that have learned this many events have little to catch up on.
_MATURE = 16_384
_LEAST_LAG, _LONGEST_STREAM, _MOST_SHARDS, _TRIALS = 64, 32_768, 8, 8
# One stream's weights jitter, so they are averaged around the true number of events.
_LOOKS = np.linspace(0.75, 1.5, 8)
# Made-up events are scaled and weighted already, and only the voters' mean is needed.
_PLAIN = {"scale": False, "voters": 1} | dict.fromkeys([*ROLE_NAMES, "class_weight"])


class SketchedRule(Protocol):
    """What the rule of every linear learner has."""

    sketch: Sketch

    def shift(self, features: Featurizer, weights: FloatMatrix, intercepts: Floats) -> None:
        """Add to the weights, as `[class, slot]` on scaled values, and to the intercepts."""


def catch_up(
    merged: LinearLearner, shared: int, gains: Sequence[int], merge: Callable[..., Any]
) -> None:
    """Each part has learned its number of `gains` events, after the `shared` ones."""
    features, rule = merged._model.features, cast(SketchedRule, merged._model.rule)
    # The length of a typical event's shard.
    shard = int(np.average(gains, weights=gains))
    lags = shared + shard <= _MATURE and sum(gains) - shard >= max(_LEAST_LAG, shard / 8)
    if not lags or not rule.sketch.covers(features):
        return
    slots, now = np.flatnonzero(features.vocabulary.keys), merged._scaled_coefficients()[0]
    stops = shared + (min(sum(gains), _LONGEST_STREAM) * _LOOKS).astype(int)
    bounds = range(shared, stops[-1] + 1, shard)[: min(len(gains), _MOST_SHARDS) + 1]
    blank = merged.clone({name: _PLAIN[name] for name in _PLAIN.keys() & merged._parameters()})
    lag = np.zeros((len(now), len(slots) + 1))
    for trial in range(_TRIALS):
        values, labels, says = rule.sketch.draw(slots, stops[-1], trial)
        # Even a class of no weight must be met.
        events = values, labels, np.maximum(says, 1e-300)
        single = base = _continued(blank, events, 0, shared)
        parts = [_continued(base, events, *span) for span in itertools.pairwise(bounds)]
        _add(lag, merge(parts, base), -1 / _TRIALS)
        for span in itertools.pairwise([shared, *stops]):
            single = _continued(single, events, *span)
            _add(lag, single, 1 / _TRIALS / len(stops))
    weights, lag = np.zeros_like(now), merged._overshoot * lag
    weights[:, slots] = lag[:, :-1]
    # What `l1` has made 0 stays so.
    rule.shift(features, weights * (now != 0), lag[:, -1])


def _continued(model: LinearLearner, events: Sequence[Any], start: int, stop: int) -> LinearLearner:
    model = copy.deepcopy(model)
    model.learn_many(*(column[start:stop] for column in events))
    return model


def _add(sums: FloatMatrix, model: LinearLearner, factor: float) -> None:
    """The model's classes are numbers of rows, and its features of columns; intercepts go last."""
    slots = model._model.features.vocabulary.named_slots()
    columns = [slots[str(column)] for column in range(sums.shape[1] - 1)]
    weights, intercepts = model._scaled_coefficients()
    rows = np.column_stack([weights[:, columns], intercepts])[: len(model.classes)]
    sums[np.array(model.classes)] += factor * rows
