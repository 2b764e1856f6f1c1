"""Trees whose leaves add up to the scores, grown online; a member of `AutoClassifier`.

All trees step down the one log loss, as in gradient boosting. Each leaf tries eight splits at a
time, drawn from the events that reach it, and takes one whose two sides pull significantly apart.
One full tree at a time fades out and starts again, which bounds memory and follows drift.
"""

import math
from typing import Self

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, array, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, scattered, spread, squared, where
from ..features.example import COORDINATES
from ..features.featurizer import Featurizer
from .rule import CLASSES, Conversion, Merging, Rule, Verdict
from .thinning import Thinning

TREES, ROOM = 16, 128
NODES = TREES * ROOM

_RATE, _MEMORY, _INHERITED = 1.8 / TREES, 0.9995, 0.4
# Score-test statistics: for a tree's first split, for its last, and to keep a trial going.
_FIRST_PROOF, _LAST_PROOF, _PROMISE = 7.0, 19.0, 1.3
_DOUBT_PER_REVIEW = 0.7
# Slowly, so that the other trees can take over what the fading one knew.
_FADING_STEPS, _FADING_PERIOD = 16_384, 32
_KEPT_AFTER_A_CHANGE = 0.25
_NUDGE = 1e-6
_WIDEST = 2**16
# The rows of `tallies`: the steps on either side of a trial's threshold, and their squares.
_ABOVE, _ABOVE_SQUARES, _BELOW, _BELOW_SQUARES = range(4)


class TreesRule(Rule):
    """Tree `t` has the nodes from `t * ROOM` on. Thresholds are in the features' own units."""

    thinning: Thinning
    sizes: Ints = array(TREES, fill=1)
    # The child for values up to the threshold, or 0 for a leaf. The other child comes next.
    children: Ints = array(NODES)
    coordinates: Ints = array(NODES)
    thresholds: Floats = array(NODES)
    values: FloatMatrix = array(NODES, CLASSES)
    squares: Floats = array(NODES)
    # The doubt that a leaf has met since its last review, and the trial to replace at the next.
    doubts: Floats = array(NODES)
    turns: Ints = array(NODES)

    # A lane for each node. A trial watches the steps of one class.
    trial_coordinates: Ints = array(NODES * WIDTH)
    trial_classes: Ints = array(NODES * WIDTH)
    trial_thresholds: Floats = array(NODES * WIDTH)
    tallies: FloatMatrix = array(4, NODES * WIDTH)

    seed: int = 1
    fading_tree: int
    fading_steps: int
    # Only in the middle of a merge does this differ from a coordinate's own number.
    origins: Ints = array(COORDINATES, fill=-1)

    raw: Floats = scratch(COORDINATES)
    leaves: Ints = scratch(TREES)
    steps: Floats = scratch(CLASSES)
    gains: Floats = scratch(WIDTH)
    parts: Floats = scratch(COORDINATES)

    def __init__(self) -> None:
        super().__init__(thinning=Thinning())

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        features.projection.unscale(features.scaler, features.example, self.raw)
        for tree in range(TREES):
            self.leaves[tree] = self._leaf(tree)
        for k in range(verdict.classes):
            score = 0.0
            for tree in range(TREES):
                score += self.values[self.leaves[tree], k]
            verdict.scores[k] = score
        verdict.softmax(1.0)

    @compiled
    def _leaf(self, tree: int) -> int:
        node = tree * ROOM
        while self.children[node]:
            node = self.children[node] + (self.raw[self.coordinates[node]] > self.thresholds[node])
        return node

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        doubt = 1 - verdict.probabilities[label]
        times = self.thinning.times(doubt)
        if times == 0 or features.example.width == 0:
            return
        for k in range(verdict.classes):
            self.steps[k] = times * weight * ((k == label) - verdict.probabilities[k])
        for tree in range(TREES):
            leaf = self.leaves[tree]
            if self.fading_steps and tree == self.fading_tree:
                self._fade(tree * ROOM)
                continue
            self.squares[leaf] = _MEMORY * self.squares[leaf] + squared(self.steps[label])
            rate = _RATE / math.sqrt(1 + self.squares[leaf])
            for k in range(verdict.classes):
                self.values[leaf, k] += rate * self.steps[k]
            if self.sizes[tree] + 2 <= ROOM:
                self._tally(leaf)
                self.doubts[leaf] += times * doubt
                if self.doubts[leaf] > _DOUBT_PER_REVIEW:
                    self._review(features, leaf, label)
            elif self.fading_steps == 0:
                self.fading_tree, self.fading_steps = tree, _FADING_STEPS

    @compiled
    def _tally(self, leaf: int) -> None:
        first, at, tallies = leaf * WIDTH, lanes(leaf * WIDTH), self.tallies
        steps = self.steps[scattered(self.trial_classes, first)]
        values = self.raw[scattered(self.trial_coordinates, first)]
        above = where(values > self.trial_thresholds[at], steps, 0.0)
        below = steps - above
        tallies[_ABOVE][at] += above
        tallies[_ABOVE_SQUARES][at] += above * above
        tallies[_BELOW][at] += below
        tallies[_BELOW_SQUARES][at] += below * below

    @compiled
    def _review(self, features: Featurizer, leaf: int, label: int) -> None:
        at, tallies, gains = lanes(leaf * WIDTH), self.tallies, self.gains
        above, above_squares = tallies[_ABOVE][at], tallies[_ABOVE_SQUARES][at] + 0.5
        below, below_squares = tallies[_BELOW][at], tallies[_BELOW_SQUARES][at] + 0.5
        unsplit = (above + below) * (above + below) / (above_squares + below_squares - 0.5)
        gains[lanes(0)] = above * above / above_squares + below * below / below_squares - unsplit
        best = 0
        for lane in range(WIDTH):
            best = lane if gains[lane] > gains[best] else best
        self.doubts[leaf] = 0.0
        turn = self.turns[leaf] = (self.turns[leaf] + 1) % WIDTH
        fullness = self.sizes[leaf // ROOM] / ROOM
        if gains[best] > _FIRST_PROOF + fullness * (_LAST_PROOF - _FIRST_PROOF):
            self._split(leaf, leaf * WIDTH + best)
        elif gains[turn] < _PROMISE:
            self._propose(features, leaf * WIDTH + turn, label)

    @compiled
    def _split(self, leaf: int, trial: int) -> None:
        tree = leaf // ROOM
        self.children[leaf] = first = tree * ROOM + self.sizes[tree]
        self.sizes[tree] += 2
        self.coordinates[leaf] = self.trial_coordinates[trial]
        self.thresholds[leaf] = self.trial_thresholds[trial]
        for child in range(first, first + 2):
            self._make_leaf(child, _INHERITED * self.squares[leaf])
            for k in range(self.values.shape[1]):
                self.values[child, k] = self.values[leaf, k]
            for lane in range(WIDTH):
                new, old = child * WIDTH + lane, leaf * WIDTH + lane
                self.trial_coordinates[new] = self.trial_coordinates[old]
                self.trial_classes[new] = self.trial_classes[old]
                self.trial_thresholds[new] = self.trial_thresholds[old]

    @compiled
    def _make_leaf(self, node: int, squares: float) -> None:
        self.children[node], self.squares[node] = 0, squares
        for row in range(len(self.tallies)):
            self.tallies[row][lanes(node * WIDTH)] = spread(0.0)

    @compiled
    def _propose(self, features: Featurizer, trial: int, label: int) -> None:
        """Try a split at the event's value: of one of its features, or of one in use elsewhere."""
        example, projection = features.example, features.projection
        tree = self._random(TREES)
        node = tree * ROOM + self._random(self.sizes[tree])
        coordinate = -1
        if self.children[node] and self._random(4):
            coordinate = self.coordinates[node]
        elif example.size:
            coordinate = projection.coordinates[example.slots[self._random(example.size)]]
        if coordinate < 0:
            coordinate = self._random(example.width)
        # Towards the centre, so that a value that recurs is never parted by rounding.
        row = projection.rows[coordinate]
        nudge = _NUDGE / features.scaler.gain[row] if row >= 0 else _NUDGE
        nudge = -nudge if example.vector[coordinate] > 0 else nudge
        self.trial_thresholds[trial] = self.raw[coordinate] + nudge
        self.trial_coordinates[trial], self.trial_classes[trial] = coordinate, label
        self.origins[coordinate] = coordinate
        for row in range(len(self.tallies)):
            self.tallies[row, trial] = 0.0

    @compiled
    def _random(self, count: int) -> int:
        self.seed = self.seed * 48271 % (2**31 - 1)
        return self.seed * count >> 31

    @compiled
    def _fade(self, root: int) -> None:
        self.fading_steps -= 1
        if self.fading_steps % _FADING_PERIOD:
            return
        kept = self.fading_steps / (self.fading_steps + _FADING_PERIOD)
        for node in range(root, root + ROOM):
            for k in range(self.values.shape[1]):
                self.values[node, k] *= kept
        if self.fading_steps == 0:
            self.sizes[self.fading_tree] = 1
            self._make_leaf(root, 0.0)

    @compiled
    def loosen(self) -> None:
        """After a change: tone the scores down, and take large steps again."""
        for node in range(NODES):
            self.squares[node] = 0.0
            for k in range(self.values.shape[1]):
                self.values[node, k] *= _KEPT_AFTER_A_CHANGE

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        """A feature's part is what the scores would lose without it."""
        example = features.example
        for j in range(example.width):
            value, row, lost = self.raw[j], features.projection.rows[j], 0.0
            self.raw[j] = features.scaler.centre[row] if row >= 0 else 0.0
            for tree in range(TREES if example.vector[j] else 0):
                leaf, other = self.leaves[tree], self._leaf(tree)
                for k in range(verdict.classes if other != leaf else 0):
                    lost += mix[k] * (self.values[leaf, k] - self.values[other, k])
            self.raw[j], self.parts[j] = value, lost
        features.projection.share_out(example, self.parts, shares)

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        """How far each split moves the scores apart, by the share of events that come to it."""
        means, reached = self.values[:, :classes].copy(), np.ones(NODES)
        in_use = np.arange(NODES) % ROOM < np.repeat(self.sizes, ROOM)
        splits = np.flatnonzero(in_use & (self.children > 0))
        for node in splits:
            reached[self.children[node] + np.arange(2)] = reached[node] / 2
        for node in splits[::-1]:
            means[node] = means[self.children[node] + np.arange(2)].mean(axis=0)
        gaps = np.ptp(means[self.children[splits] + 1] - means[self.children[splits]], axis=1)
        moves = np.bincount(self.coordinates[splits], gaps * reached[splits], len(self.raw) + 1)
        strengths: Floats = moves[features.projection.coordinates] / 2
        return strengths

    def convert(self, conversion: Conversion) -> None:
        """Renumber the coordinates. A split on one that is gone sends every event one way."""
        moved = np.flatnonzero(self.origins >= 0)
        places = np.full(_WIDEST, -1)
        places[self.origins[moved]] = moved
        for coordinates, thresholds in (
            (self.coordinates, self.thresholds),
            (self.trial_coordinates, self.trial_thresholds),
        ):
            thresholds[places[coordinates] < 0] = np.inf
            coordinates[:] = np.maximum(places[coordinates], 0)

    def merge(self, merging: Merging[Self]) -> None:
        """Take each tree from one of the parts, as many from each as its share."""
        owners = np.searchsorted(np.cumsum(merging.shares), (np.arange(TREES) + 0.5) / TREES)
        names = "sizes children coordinates thresholds values squares"
        for name in f"{names} trial_coordinates trial_thresholds".split():
            trees = [np.split(getattr(part, name), TREES) for part in merging.parts]
            setattr(self, name, np.concatenate([trees[o][t] for t, o in enumerate(owners)]))
        self.tallies[:] = self.fading_steps = 0
        self.origins = np.arange(len(self.origins))
