"""ROC AUC, average precision and curves, from scores kept in bounded memory.

A key is a probability's bits and then one bit for "is positive", so keys sort as scores do.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, State, compiled, kernel
from ..saved import Tree

NO_KEY = -1
EXACT_EVENTS = 2**17
"""Up to here a pool keeps every score; beyond, it counts them in bins."""

# 256 bins for each halving of the distance from 0 or from 1, down to 2**-65.
_SHIFT = 52 - 8
_HALF = int(np.float64(0.5).view(np.int64))
_SIDE = 64 << 8
_LOWEST = (_HALF >> _SHIFT) - _SIDE
BINS = 2 * _SIDE + 1

UNWEIGHTED = NO_LOSSES = np.zeros(0)
EPSILON = float(np.finfo(np.float64).eps)


@compiled
def bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@compiled
def bin_of(bits: int) -> int:
    nearer = min(bits, bits_of(1 - np.int64(bits).view(np.float64)))
    depth = max((nearer >> _SHIFT) - _LOWEST, 0)
    # Mirrored above a half, without a branch, since that could not be predicted.
    return depth + (2 * _SIDE - 2 * depth & _HALF - bits >> 63)


def scores_of(keys: Ints) -> Floats:
    return (keys >> 1).view(np.float64)


def _middles(bins: Ints) -> Floats:
    depths = np.minimum(bins, 2 * _SIDE - bins)
    bits = np.minimum((depths + _LOWEST << _SHIFT) + (1 << _SHIFT - 1), _HALF)
    nearer: Floats = bits.view(np.float64)
    return np.where(bins <= _SIDE, nearer, 1 - nearer)


class Ranked(NamedTuple):
    """Keys in rising order."""

    keys: Ints
    weights: Floats

    @classmethod
    def of(cls, keys: Ints, weights: Floats) -> Self:
        if not len(weights):
            return cls(np.sort(keys), weights)
        order = keys.argsort(kind="stable")
        return cls(keys[order], weights[order])

    def areas(self) -> Floats:
        """ROC AUC and average precision."""
        return areas(self.keys, self.weights, np.array([0, len(self.keys)]))[0]  # type: ignore[no-any-return]


def areas(keys: Ints, weights: Floats, bounds: Ints) -> FloatMatrix:
    """`Ranked.areas` for each of several sorted runs."""
    out = np.empty((len(bounds) - 1, 2))
    _areas(keys, weights, bounds, out)
    return out


class Pool:
    """The scores of a pane, or of the whole stream."""

    def __init__(self, tree: Tree = None) -> None:
        self._keys, self._weights = np.zeros(0, np.int64), UNWEIGHTED
        self._count = 0
        self._bins: Floats | None = None
        if tree:
            keys, weights, binned = tree
            if binned:
                self._start_binning()[keys] = weights
            else:
                self.add(keys, weights)

    @property
    def is_exact(self) -> bool:
        return self._bins is None

    def add(self, keys: Ints, weights: Floats) -> None:
        start, end = self._count, self._count + len(keys)
        if end > EXACT_EVENTS:
            self._start_binning()
        if self._bins is not None:
            _bin(keys, weights, self._bins)
            return
        if end > len(self._keys):
            self._keys = np.concatenate([self._keys[:start], np.empty(end, np.int64)])
        if (len(weights) or len(self._weights)) and len(self._weights) < len(self._keys):
            self._weights = np.append(self._weights, np.ones(len(self._keys) - len(self._weights)))
        self._keys[start:end], self._count = keys, end
        if len(weights):
            self._weights[start:end] = weights

    def _start_binning(self) -> Floats:
        if self._bins is None:
            kept = self.contents()
            self._keys, self._weights, self._count = np.zeros(0, np.int64), UNWEIGHTED, 0
            self._bins = np.zeros(2 * BINS)
            self.add(*kept)
        return self._bins

    def contents(self) -> tuple[Ints, Floats]:
        """Keys and weights; a bin stands at its middle."""
        if self._bins is None:
            return self._keys[: self._count], self._weights[: self._count]
        used = np.flatnonzero(self._bins)
        return _middles(used >> 1).view(np.int64) << 1 | used & 1, self._bins[used]

    def ranked(self) -> Ranked:
        return Ranked.of(*self.contents())

    def latest(self, count: int) -> "Pool":
        """The last scores of an exact pool."""
        pool, start = Pool(), max(self._count - count, 0)
        keys, weights = self.contents()
        pool.add(keys[start:], weights[start:])
        return pool

    def flipped(self) -> "Pool":
        """The same scores, seen from the other class."""
        keys, weights = self.contents()
        flipped = (1 - scores_of(np.maximum(keys, 0))).view(np.int64) << 1 | ~keys & 1
        pool = Pool()
        if not self.is_exact:
            pool._start_binning()
        pool.add(np.where(keys == NO_KEY, NO_KEY, flipped), weights)
        return pool

    @classmethod
    def joined(cls, pools: Sequence["Pool"]) -> "Pool":
        if len(pools) == 1:
            return pools[0]
        whole = cls()
        if not all(pool.is_exact for pool in pools):
            whole._start_binning()
        for pool in pools:
            whole.add(*pool.contents())
        return whole

    def snapshot(self) -> Tree:
        if self._bins is None:
            return *self.contents(), False
        used = np.flatnonzero(self._bins)
        return used, self._bins[used], True


class Judge(State):
    """Turns one model's probabilities into losses and keys."""

    column_of: Ints
    """The column of each class's code plus one, or -1."""
    positive: int
    """If -1, the score is the predicted class's probability, and being right is positive."""

    def __call__(
        self, probabilities: FloatMatrix, truth: Ints, choices: Ints
    ) -> tuple[Floats, Ints]:
        losses, keys = np.empty(len(truth)), np.empty(len(truth), np.int64)
        _judge(self, probabilities, truth, choices, losses, keys)
        # NumPy takes logarithms eight at a time.
        return np.negative(np.log(losses, out=losses), out=losses), keys


@kernel
def _judge(
    judge: Judge,
    probabilities: FloatMatrix,
    truth: Ints,
    choices: Ints,
    chances: Floats,
    keys: Ints,
) -> None:
    width, column_of, positive = np.uint64(probabilities.shape[1]), judge.column_of, judge.positive
    one = bits_of(1.0)
    for i in range(len(truth)):
        true, choice = truth[i], choices[i]
        chosen = np.uint64(column_of[choice + 1])
        if chosen >= width or math.isnan(probabilities[i, chosen]):
            chances[i], keys[i] = math.nan, NO_KEY
            continue
        column = np.uint64(column_of[true + 1])
        chance = probabilities[i, column] if column < width else 0.0
        chances[i] = min(max(chance, EPSILON), 1 - EPSILON)
        subject = choice if positive < 0 else positive
        column = np.uint64(column_of[subject + 1])
        score = min(max(bits_of(probabilities[i, column]), 0), one) if column < width else 0
        keys[i] = score << 1 | (true == subject)


@kernel
def _bin(keys: Ints, weights: Floats, bins: Floats) -> None:
    for i in range(len(keys)):
        key = keys[i]
        if key != NO_KEY:
            place = bin_of(key >> 1) << 1 | key & 1
            bins[place] += weights[i] if len(weights) else 1.0


@kernel
def _areas(keys: Ints, weights: Floats, bounds: Ints, out: FloatMatrix) -> None:
    for run in range(len(out)):
        first = bounds[run]
        positives = everyone = positives_above = everyone_above = pairs = precisions = 0.0
        for i in range(bounds[run + 1] - 1, first - 1, -1):
            key = keys[i]
            if key == NO_KEY:
                break
            weight = weights[i] if len(weights) else 1.0
            positives += weight * (key & 1)
            everyone += weight
            if i == first or keys[i - 1] >> 1 != key >> 1:
                tied = positives - positives_above
                pairs += (everyone - everyone_above - tied) * (positives_above + tied / 2)
                precisions += tied * positives / everyone
                positives_above, everyone_above = positives, everyone
        has_both = 0 < positives < everyone
        out[run, 0] = pairs / (positives * (everyone - positives)) if has_both else math.nan
        out[run, 1] = precisions / positives if has_both else math.nan
