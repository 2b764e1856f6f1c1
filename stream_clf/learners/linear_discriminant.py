"""Linear discriminant analysis (Fisher, 1936): Gaussian classes that share one covariance."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from ..compiled import FloatCube, FloatMatrix, Floats, compiled, kernel, scratch
from ..compiled.lanes import WIDTH, lanes, multiply_add, spread, total
from ..features import frames
from ..features.events import Events
from ..features.featurizer import Featurizer
from ..features.gathering import Feed
from ..limits import MAX_CLASSES
from . import parameters
from .base import Event
from .capped import READ, WIDEST
from .gaussian import GaussianRule, refresh
from .gaussian_learner import Discriminant
from .matrices import RowSum, add, dot, scale
from .moments import PooledMoments
from .rule import Rule, Verdict

_ROWS_AT_ONCE = 1024


class DiscriminantRule(GaussianRule):
    needs_verdict: bool = False
    roots: FloatCube = scratch(1, READ, READ)
    white: FloatMatrix = scratch(1, READ)
    middle: Floats = scratch(READ)  # the whitened overall mean

    def __init__(self, max_width: int = WIDEST) -> None:
        moments = PooledMoments(lasting_ridge=1e-4, fading_ridge=0.3)
        super().__init__(max_width=max_width, moments=moments, sum=RowSum())

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.whiten(features, verdict)
        moments, white, middle = self.moments, self.white[0], self.middle
        if moments.total:
            self.sum.choose(moments.weights, 0, verdict.classes)
            self.sum.write_to(middle, self.white_means, self.width)
            scale(middle, 1 / moments.total, 0, self.width)
        divisor, log_total = moments.divisor(0), math.log(moments.total)
        for k in range(verdict.classes):
            if moments.weights[k]:
                sums, mean = spread(0.0), self.white_means[k]
                for start in range(0, self.width, WIDTH):
                    at = lanes(start)
                    halfway = 0.5 * (mean[at] + middle[at])
                    sums = multiply_add(mean[at] - middle[at], white[at] - halfway, sums)
                verdict.scores[k] = divisor * total(sums) + (self.log_weights[k] - log_total)
        verdict.softmax(1.0)

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        example, width = features.example, self.width
        for c in range(width):
            self.work[c] = 0.0
        for k in range(verdict.classes):
            if mix[k] and self.moments.weights[k]:
                add(self.work, mix[k], self.white_means[k], width)
                add(self.work, -mix[k], self.middle, width)
        for c in range(len(self.parts)):
            row = features.projection.rows[c]
            offset = example.vector[c] / (features.scaler.gain[row] if row >= 0 else 1.0)
            pull = dot(self.roots[0, c], self.work, width) if c < width else 0.0
            self.parts[c] = self.moments.divisor(0) * pull * offset
        features.projection.share_out(example, self.parts, shares)

    def geometry(self, classes: int) -> tuple[FloatMatrix, Floats, FloatMatrix]:
        """A matrix that whitens raw values, then the whitened overall mean and means less it."""
        refresh(self, classes)
        moments, width = self.moments, self.width
        factor = math.sqrt(moments.divisor(0))
        root, means = factor * self.roots[0, :width, :width], self.white_means[:classes, :width]
        middle = moments.weights[:classes] @ means / moments.total
        return root, factor * middle + moments.origin[:width] @ root, factor * (means - middle)


@kernel
def _read_raw(features: Featurizer, feed: Feed, first: int, raw: FloatMatrix) -> bool:
    """Write the raw vectors of the events from `first` on, unless that needs `make_room`."""
    for i in range(len(raw)):
        if not features.gather(feed, first + i):
            return False
        features.scale()
        features.projection.unscale(features.scaler, features.example, raw[i])
    return True


class LinearDiscriminant(Discriminant, base.Transformer):
    """Linear discriminant analysis from running moments: a classifier, and Fisher's projection.

    Parameters
    ----------
    shrinkage
        How far the covariance is moved towards its own diagonal; 0 is the textbook.
        By default a ridge is added instead, which fades as events come in.
    forgetting
        The share of the past that each event wipes out.
    n_components
        How many directions `transform_one` gives; by default one fewer than the classes.
    max_width
        The most coordinates. Features beyond three quarters of them share the rest.
    """

    name = "lda"

    shrinkage: float | None = parameters.between(None, 0, 1)
    forgetting: float = parameters.forgetting_rate()
    n_components: int | None = parameters.whole(None, 1, MAX_CLASSES, fixed=False)
    max_width: int = parameters.whole(256, 8, WIDEST)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fisher_stamp: tuple[Any, ...] = ()

    def _new_rule(self) -> Rule:
        return DiscriminantRule(self.max_width)

    @property
    def _supervised(self) -> bool:
        return True

    def _geometry(self) -> tuple[FloatMatrix, Floats, FloatMatrix]:
        assert isinstance(self._rule, DiscriminantRule)
        return self._rule.geometry(len(self._classes))

    @property
    def weights(self) -> dict[Hashable, dict[str, float]]:
        """For each class, the weight of each feature in its score, in the feature's own units."""
        with self._lock:
            if not self._classes:
                return {}
            root, _, means = self._geometry()
            by_slot = self._rule.by_slot(self._model.features, means @ root.T)
            slots = self._model.features.vocabulary.named_slots()
            rows = by_slot[:, list(slots.values())].tolist()
            return {
                label: dict(zip(slots, row, strict=True))
                for label, row in zip(self._classes, rows, strict=True)
            }

    @property
    def intercept(self) -> dict[Hashable, float]:
        with self._lock:
            if not self._classes:
                return {}
            _, middle, means = self._geometry()
            values = np.log(list(self.priors.values())) - ((middle + means / 2) * means).sum(axis=1)
            return dict(zip(self._classes, values.tolist(), strict=True))

    @property
    def covariance(self) -> dict[str, dict[str, float]]:
        """The scatter within classes over the total weight, before any shrinkage."""
        return next(iter(self._covariances()), {})

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | {"intercept": self.intercept}

    def _fisher(self) -> tuple[FloatMatrix, Floats]:
        """The projection, as `raw @ matrix - shift`."""
        moments, classes = self._rule.moments, len(self._classes)
        count = self.n_components or max(min(classes - 1, moments.width), 1)
        stamp = moments.address, moments.version, moments.waiting, count
        if stamp != self._fisher_stamp:
            self._fisher_stamp, self._fisher_map = stamp, (np.zeros((0, count)), np.zeros(count))
            if classes > 1 and moments.settled_width:
                root, middle, means = self._geometry()
                axes = _principal_axes(means, moments.weights[:classes] / moments.total, count)
                self._fisher_map = root @ axes, middle @ axes
        return self._fisher_map

    def transform_one(self, x: Event) -> dict[str, float]:
        """The event along the directions that part the classes best, the best first.

        Within classes each has a variance of 1. A direction that is not known yet gives 0.
        """
        with self._lock:
            matrix, shift = self._fisher()
            self.predict_one(x)
            values = self._rule.raw[: len(matrix)] @ matrix - shift
            return {f"ld{i}": value for i, value in enumerate(values.tolist(), 1)}

    def transform_many(self, X: Any) -> Any:
        """A frame of the same library, or an array, with a column for each direction."""
        with self._lock:
            matrix, shift = self._fisher()
            parts = [self._project(events, matrix) for events in frames.chunks_of(X, self.roles)]
        names = [f"ld{i + 1}" for i in range(len(shift))]
        return frames.frame_like(X, names, np.concatenate(parts) - shift)

    def _project(self, events: Events, matrix: FloatMatrix) -> FloatMatrix:
        model, feed = self._model, Feed(events)
        projected = np.zeros((len(events), matrix.shape[1]))
        model.prepared = 0
        feed.fit(model.features.example.dense)
        for first in range(0, len(events) if len(matrix) else 0, _ROWS_AT_ONCE):
            rows = projected[first : first + _ROWS_AT_ONCE]
            raw = np.empty((len(rows), len(model.features.example.vector)))
            while not _read_raw(model.features, feed, first, raw):
                model.make_room(feed)
            rows[:] = raw[:, : len(matrix)] @ matrix
        return projected


def _principal_axes(means: FloatMatrix, priors: Floats, count: int) -> FloatMatrix:
    loadings, lengths, rows = np.linalg.svd(np.sqrt(priors)[:, None] * means, full_matrices=False)
    rank = min(count, len(means) - 1, np.count_nonzero(lengths > 1e-8 * lengths[0]))
    # Early classes go to the negative side, so that no axis flips under a pipeline's next step.
    signs = np.where(1 / np.arange(1, len(means) + 1) ** 2 @ loadings[:, :rank] > 0, -1, 1)
    axes = np.zeros((means.shape[1], count))
    axes[:, :rank] = rows[:rank].T * signs
    return axes
