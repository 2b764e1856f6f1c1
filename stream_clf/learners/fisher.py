"""Fisher's projection: the directions that part classes with one covariance best."""

import math

import numpy as np

from ..compiled import FloatMatrix, Floats, State, compiled, kernel
from ..compiled.lanes import padded
from ..features.events import Events
from ..features.featurizer import Featurizer
from ..features.gathering import Feed
from .covariances import AUTOMATIC
from .gaussian import GaussianRule, refresh
from .matrices import add
from .model import Model


class Fisher(State):
    """The projection `raw @ matrix - shift`, from the moments as they stand.

    Finding it takes a decomposition, so with the automatic ridge it leaves out waiting events.
    """

    rule: GaussianRule
    matrix: FloatMatrix
    shift: Floats
    values: Floats  # of the last event
    # What it was worked out from.
    version: int
    waiting: int

    def __init__(self, rule: GaussianRule, wanted: int | None, classes: int) -> None:
        moments = rule.moments
        count = wanted or max(min(classes - 1, moments.width), 1)
        matrix, shift = np.zeros((0, padded(count))), np.zeros(padded(count))
        if classes > 1 and moments.settled_width:
            settled = moments.shrinkage == AUTOMATIC
            root, middle, means = geometry(rule, classes, settled)
            weights = moments.settled_weights if settled else moments.weights
            axes = _principal_axes(means, weights[:classes], count)
            matrix, shift = root @ axes, middle @ axes
        super().__init__(rule=rule, matrix=matrix, shift=shift, values=np.zeros_like(shift))
        self.version, self.waiting = moments.version, moments.waiting
        self.names = [f"ld{i + 1}" for i in range(count)]
        self.project_last = _project_last.bind_brief(self)

    @compiled
    def is_stale(self) -> bool:
        moments = self.rule.moments
        is_behind = moments.shrinkage != AUTOMATIC and moments.waiting != self.waiting
        return is_behind or moments.version != self.version

    @compiled
    def project(self, values: Floats) -> None:
        """Project the rule's `raw`."""
        self.rule.finder.choose(self.rule.raw, 0, len(self.matrix))
        self.rule.finder.write_to(values, self.matrix, len(values))
        add(values, -1.0, self.shift, len(values))

    def project_all(self, model: Model, events: Events) -> FloatMatrix:
        feed, projected = Feed(events), np.empty((len(events), len(self.shift)))
        model.prepared, done = 0, 0
        feed.fit(model.features.example.dense)
        while (done := _project_rows(self, model.features, feed, done, projected)) < len(events):
            model.make_room(feed)
        return projected[:, : len(self.names)]


@kernel
def _project_last(fisher: Fisher) -> bool:
    """Project the event that was just predicted, unless the projection is stale."""
    if fisher.is_stale():
        return False
    fisher.project(fisher.values)
    return True


@kernel
def _project_rows(
    fisher: Fisher, features: Featurizer, feed: Feed, first: int, projected: FloatMatrix
) -> int:
    """Return the row at which it stopped, which is early if it needs `make_room`."""
    for row in range(first, len(projected)):
        if not features.gather(feed, row):
            return row
        features.scale()
        features.projection.unscale(features.scaler, features.example, fisher.rule.raw)
        fisher.project(projected[row])
    return len(projected)


def geometry(
    rule: GaussianRule, classes: int, settled: bool
) -> tuple[FloatMatrix, Floats, FloatMatrix]:
    """A matrix that whitens raw values, then the whitened overall mean and means less it."""
    moments = rule.moments
    refresh(rule, classes, 0 if settled else moments.waiting)
    weights, width = (moments.settled_weights if settled else moments.weights)[:classes], rule.width
    factor = math.sqrt(weights.sum() if settled else moments.divisor(0))
    root, means = factor * rule.roots[0, :width, :width], rule.white_means[:classes, :width]
    middle = weights @ means / weights.sum()
    return root, factor * middle + moments.origin[:width] @ root, factor * (means - middle)


def _principal_axes(means: FloatMatrix, weights: Floats, count: int) -> FloatMatrix:
    weighted, axes = np.sqrt(weights)[:, None] * means, np.zeros((means.shape[1], padded(count)))
    # The smaller of the two products is several times as quick to decompose as `weighted` itself.
    is_wide = len(means) < means.shape[1]
    squares, vectors = np.linalg.eigh(weighted @ weighted.T if is_wide else weighted.T @ weighted)
    rank = min(count, len(means) - 1, np.count_nonzero(squares > 1e-14 * squares[-1]))
    squares, vectors = squares[::-1][:rank], vectors[:, ::-1][:, :rank]
    found = weighted.T @ vectors / np.sqrt(squares) if is_wide else vectors
    # Early classes go to the negative side, so that no axis flips under a pipeline's next step.
    sides = 1 / np.arange(1, len(means) + 1) ** 2 @ weighted @ found
    axes[:, :rank] = np.where(sides > 0, -found, found)
    return axes
