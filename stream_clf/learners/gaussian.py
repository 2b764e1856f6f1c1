"""Distances from class means under class covariances, for the learners built on moments."""

import math
from typing import Self

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Floats, compiled, kernel, scratch
from ..compiled.lanes import WIDTH, lanes, multiply_add, spread, total
from ..features.example import COORDINATES
from ..features.featurizer import Featurizer
from .capped import READ, CappedRule
from .covariances import Covariances, settle
from .matrices import add, dot
from .roots import RootFinder
from .rule import CLASSES, Conversion, Merging, Verdict

_CLASSES_AT_FULL_WIDTH = 64


class GaussianRule(CappedRule):
    """Learning only adds to the moments. Predicting first brings the scratch fields up to them.

    It factors the settled scatter, then takes each waiting event in a rank-one step (Carlson's).
    Those are the same operations however often it is asked, so asking changes no result.
    """

    needs_verdict: bool = False
    moments: Covariances
    finder: RootFinder

    # For each group, the root of its scatter plus ridge.
    roots: FloatCube = scratch(CLASSES, READ, READ)
    log_determinants: Floats = scratch(CLASSES)
    white_means: FloatMatrix = scratch(CLASSES, READ)
    log_weights: Floats = scratch(CLASSES)
    log_peaks: Floats = scratch(CLASSES)  # the density at the mean
    # What they were worked out from.
    version: int = scratch()
    applied: int = scratch()
    width: int = scratch()
    classes: int = scratch()
    rank: int = scratch()
    sizes: Floats = scratch(CLASSES)

    raw: Floats = scratch(COORDINATES)
    white: FloatMatrix = scratch(CLASSES, READ)  # the event, by group
    work: Floats = scratch(READ)
    parts: Floats = scratch(COORDINATES)

    def __init__(self, moments: Covariances, max_width: int) -> None:
        super().__init__(moments=moments, max_width=max_width, finder=RootFinder())

    def room(self) -> int:
        # Rows an odd number of lanes long spread a triangle evenly over the cache's sets.
        room = super().room()
        return room and room | WIDTH

    @compiled
    def refresh(self, classes: int, waiting: int) -> None:
        """Work out the scratch fields from the settled moments and this many waiting events."""
        moments, width = self.moments, self.moments.settled_width
        if not moments.pooled and classes > _CLASSES_AT_FULL_WIDTH:
            affordable = int(self.max_width * math.sqrt(_CLASSES_AT_FULL_WIDTH / classes))
            width = min(width, max(affordable // WIDTH, 1) * WIDTH)
        # Whitening the means of classes to come spares each of them a factorisation.
        classes = len(moments.weights) if moments.pooled else classes
        more_means = moments.pooled and classes != self.classes
        stale = moments.version != self.version or waiting < self.applied
        stale = stale or width != self.width or more_means
        if stale:
            self.version, self.width, self.classes = moments.version, width, classes
            self.applied = self.rank = 0
            for c in range(width):
                self.rank += moments.ridges[c] > 0
            for group in range(len(self.sizes)):
                self.sizes[group] = 0.0
        for group in range(1 if moments.pooled else classes):
            if self.sizes[group] != moments.sizes[group]:
                self._factor(group)
                for i in range(self.applied):
                    if moments.group_of(moments.labels[i]) == group:
                        self._apply(i)
        for i in range(self.applied, waiting):
            self._apply(i)
        if stale or waiting > self.applied:
            self.applied = waiting
            self.after_refresh()

    @compiled
    def after_refresh(self) -> None:
        """For a subclass that works out more from the whitened means."""

    @compiled
    def _members(self, group: int) -> tuple[int, int]:
        return (0, self.classes) if self.moments.pooled else (group, group + 1)

    @compiled
    def _factor(self, group: int) -> None:
        moments, root = self.moments, self.roots[group]
        self.sizes[group] = moments.sizes[group]
        moments.write_settled(group, root, self.width)
        self.log_determinants[group] = self.finder.find(root, self.width)
        first, stop = self._members(group)
        for k in range(first, stop):
            self._choose_offsets(moments.centres[k])
            self.finder.write_to(self.white_means[k], root, self.width, True)
            self._take_logarithms(k)

    @compiled
    def _apply(self, i: int) -> None:
        moments, finder, width, step = self.moments, self.finder, self.width, self.work
        label, mass = moments.labels[i], moments.masses[i]
        group = moments.group_of(label)
        root = self.roots[group]
        finder.choose(moments.steps[i], 0, width)
        finder.write_to(step, root, width, True)
        add(self.white_means[label], moments.gains[i], step, width)
        growth = finder.plan_step(step, mass, width)
        for c in range(width):
            if moments.ridges[c] > 0:
                finder.step(root[c], step, c, width)
        first, stop = self._members(group)
        for k in range(first, stop):
            finder.step(self.white_means[k], step, 0, width)
        if not moments.pooled:
            self.log_determinants[group] += math.log(growth)
        self._take_logarithms(label)

    @compiled
    def _take_logarithms(self, k: int) -> None:
        self.log_weights[k] = math.log(self.moments.weights[k])
        if not self.moments.pooled:
            sharpness = self.rank * math.log(self.moments.divisor(k) / (2 * math.pi))
            self.log_peaks[k] = (sharpness - self.log_determinants[k]) / 2

    @compiled
    def _choose_offsets(self, values: Floats) -> None:
        for start in range(0, self.width, WIDTH):
            self.work[lanes(start)] = values[lanes(start)] - self.moments.origin[lanes(start)]
        self.finder.choose(self.work, 0, self.width)

    @compiled
    def whiten(self, features: Featurizer, verdict: Verdict) -> None:
        """Fill in `white`, and score each class as one that has no events."""
        self.refresh(verdict.classes, self.moments.waiting)
        features.projection.unscale(features.scaler, features.example, self.raw)
        self._choose_offsets(self.raw)
        for group in range(1 if self.moments.pooled else verdict.classes):
            self.finder.write_to(self.white[group], self.roots[group], self.width, True)
        for k in range(verdict.classes):
            verdict.scores[k] = -math.inf if self.moments.total else 0.0

    @compiled
    def distance(self, k: int) -> float:
        """After `whiten`, the squared Mahalanobis distance from a class with its own scatter."""
        sums, white, mean = spread(0.0), self.white[k], self.white_means[k]
        for start in range(0, self.width, WIDTH):
            apart = white[lanes(start)] - mean[lanes(start)]
            sums = multiply_add(apart, apart, sums)
        return min(self.moments.divisor(k) * total(sums), 1e300)

    @compiled
    def explain_distances(
        self, features: Featurizer, classes: int, mix: Floats, factor: float, shares: Floats
    ) -> None:
        """Share out the sum of `factor * mix * distance`."""
        moments = self.moments
        for c in range(len(self.parts)):
            self.parts[c] = 0.0
        for k in range(classes):
            if mix[k] and moments.weights[k]:
                for c in range(self.width):
                    self.work[c] = self.white[k, c] - self.white_means[k, c]
                for c in range(self.width):
                    pull = moments.divisor(k) * dot(self.roots[k, c], self.work, self.width)
                    self.parts[c] += factor * mix[k] * pull * (self.raw[c] - moments.means[k, c])
        features.projection.share_out(features.example, self.parts, shares)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        moments, projection, reach = self.moments, features.projection, self.reach(features)
        projection.unscale(features.scaler, features.example, self.raw)
        for c in range(moments.width, reach):
            moments.is_token[c] = projection.rows[c] < 0
        moments.width, forgot = reach, False
        for c in range(reach):
            if self.starts_afresh(features, c) or moments.events == 0:
                moments.forget(c)
                forgot = True
        moments.add(self.raw, label, weight)
        # Where features share coordinates or go unread, a prompt ridge would make nothing exact.
        strictly = features.example.width <= min(reach, projection.own_width())
        if forgot:
            moments.settle()
        else:
            moments.review(label, strictly)

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        """The spread over classes of the scores' slopes, a unit either side of the overall mean."""
        refresh(self, classes, self.moments.waiting)
        moments, width = self.moments, self.width
        seen = np.flatnonzero(moments.weights)
        means = moments.means[seen, :width]
        overall = np.average(means, axis=0, weights=moments.weights[seen])
        slopes, curvatures = np.zeros((2, len(seen), width))
        for i, k in enumerate(seen.tolist()):
            group = moments.group_of(k)
            root, divisor = self.roots[group, :width, :width], moments.divisor(group)
            slopes[i] = divisor * root @ ((means[i] - overall) @ root)
            curvatures[i] = 0 if moments.pooled else divisor * (root**2).sum(axis=1) / 2
        units = 1 / features.map_of(features.projection.rows[:width])[1]
        return self.by_slot(features, units * (np.ptp(slopes, 0) + units * np.ptp(curvatures, 0)))

    def convert(self, conversion: Conversion) -> None:
        settle(self.moments)
        self.moments.make_symmetric()
        self.rearrange(READ, self.places[: super().room()], self.room())

    def merge(self, merging: Merging[Self]) -> None:
        features, base, rules = merging.features, merging.base, list(merging.parts)
        signs = np.ones(len(rules))
        if base is not None and self.moments.forgetting:
            # What is being forgotten cannot be subtracted, so the parts are averaged.
            signs = merging.shares
        elif base is not None:
            rules, signs = [*rules, base], np.append(signs, 1 - len(rules))
        reach, rows = self.reach(features), features.projection.rows
        eras = np.max([rule.eras for rule in rules], axis=0)
        zero_is_odd = features.map_of(rows)[0] != 0
        for rule in rules:
            if base is None:
                stale = (rule.places < 0) & zero_is_odd
            else:
                stale = (eras > base.eras) & (rule.eras == base.eras)
            rule.moments.width = reach
            for c in np.flatnonzero(stale[:reach]).tolist():
                rule.moments.forget(c)
        self.moments.merge([rule.moments for rule in rules], signs)
        self.moments.width, self.moments.is_token[:reach] = reach, rows[:reach] < 0
        self.adopt(features)
        # A late number whose made-up past no part has dropped yet is still to drop it.
        self.eras[:] -= self.eras & ~eras & 1
        settle(self.moments)


@kernel
def refresh(rule: GaussianRule, classes: int, waiting: int) -> None:
    rule.refresh(max(classes, 2), waiting)
