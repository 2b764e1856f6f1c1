"""Plain NumPy learners, for those of ours that no other library has in an online form.

They are told the number of classes and the width, and do not calibrate, clip or explain.
"""

import zlib

import numpy as np
from river import base
from scipy.linalg import blas


class Reference(base.Classifier):
    """Dicts become standardised vectors; features past the width share places by hash."""

    def __init__(self, width, classes, budget=100):
        self.width, self.classes, self.budget = width, classes, budget
        self.places, self.count = {}, 0
        self.mean, self.squares = np.zeros(width), np.zeros(width)
        self.start()

    @property
    def _multiclass(self):
        return True

    def _place(self, name):
        known = len(self.places)
        self.places[name] = known if known < self.width else zlib.crc32(name.encode()) % self.width
        return self.places[name]

    def _raw(self, x):
        vector, places = np.zeros(self.width), self.places
        for name, value in x.items():
            if isinstance(value, str):
                for word in value.split():
                    vector[places.get(name + word) or self._place(name + word)] = 1
            else:
                vector[places[name] if name in places else self._place(name)] = value
        return vector

    def _scaled(self, raw):
        return (raw - self.mean) / np.sqrt(self.squares / max(self.count, 1) + 1e-2)

    def learn_row(self, raw, y):
        self.count += 1
        step = raw - self.mean
        self.mean += step / self.count
        self.squares += step * (raw - self.mean)
        self.update(self._scaled(raw), int(y))

    def learn_one(self, x, y):
        self.learn_row(self._raw(x), y)

    def predict_one(self, x):
        return int(self.scores(self._scaled(self._raw(x))).argmax())

    def predict_proba_one(self, x):
        scores = self.scores(self._scaled(self._raw(x)))
        odds = np.exp(scores - scores.max())
        return dict(enumerate((odds / odds.sum()).tolist()))


def rival_of(scores, y):
    others = scores.copy()
    others[y] = -np.inf
    return others.argmax()


class Voted(Reference):
    def start(self):
        self.weights, self.votes = np.zeros((16, self.classes, self.width)), np.zeros(16)
        self.newest = 0

    def scores(self, z):
        return np.bincount((self.weights @ z).argmax(axis=1), self.votes, self.classes)

    def update(self, z, y):
        weights = self.weights[self.newest]
        scores = weights @ z
        if scores[y] <= scores[rival := rival_of(scores, y)]:
            self.newest = self.votes.argmin()
            self.weights[self.newest], self.votes[self.newest] = weights, 0
            self.weights[self.newest, y] += z
            self.weights[self.newest, rival] -= z
        self.votes[self.newest] += 1


class Kernel(Reference):
    """Keeps its budget by dropping the oldest vector, which is the cheapest way."""

    margin = 0

    def start(self):
        self.vectors, self.norms = np.zeros((self.budget, self.width)), np.zeros(self.budget)
        self.coefficients, self.added = np.zeros((self.budget, self.classes)), 0

    def scores(self, z):
        return (
            np.exp((2 * (self.vectors @ z) - self.norms - z @ z) / self.width) @ self.coefficients
        )

    def update(self, z, y):
        scores = self.scores(z)
        if scores[y] - scores[rival := rival_of(scores, y)] <= self.margin:
            at, self.added = self.added % self.budget, self.added + 1
            self.vectors[at], self.norms[at], self.coefficients[at] = z, z @ z, 0
            self.coefficients[at, [y, rival]] = 1, -1


class KernelMargin(Kernel):
    margin = 1


class Newton(Reference):
    def start(self):
        rows = self.classes if self.classes > 2 else 1
        self.weights = np.zeros((rows, self.width))
        self.covariances = [np.asfortranarray(np.eye(self.width)) for _ in range(rows)]

    def scores(self, z):
        return self.weights @ z if self.classes > 2 else np.append(0, self.weights @ z)

    def update(self, z, y):
        scores = self.scores(z)
        odds = np.exp(scores - scores.max())
        for row, covariance in enumerate(self.covariances):
            k = row + (self.classes == 2)
            p, direction = odds[k] / odds.sum(), blas.dsymv(1.0, covariance, z)
            damping = 1 / (1 + p * (1 - p) * (direction @ z))
            blas.dsyr(-p * (1 - p) * damping, direction, a=covariance, overwrite_a=True)
            self.weights[row] += ((k == y) - p) * damping * direction


class Moments(Reference):
    """Refactors on a schedule that thins out, as any practical streaming version must."""

    pooled = False

    def start(self):
        self.counts, self.means = np.zeros(self.classes), np.zeros((self.classes, self.width))
        groups = 1 if self.pooled else self.classes
        self.scatters = [np.zeros((self.width, self.width), order="F") for _ in range(groups)]
        self.due = 0
        self.refactor()

    def update(self, z, y):
        self.counts[y] += 1
        step = z - self.means[y]
        self.means[y] += step / self.counts[y]
        scatter = self.scatters[0 if self.pooled else y]
        blas.dsyr(1 - 1 / self.counts[y], step, a=scatter, lower=True, overwrite_a=True)
        if self.count >= self.due:
            self.due = self.count + max(self.width, self.count // 8)
            self.refactor()

    def whiteners(self):
        counts = [self.count] if self.pooled else self.counts
        ridge = 0.1 * np.eye(self.width)
        covariances = [s / max(n, 1) + ridge for s, n in zip(self.scatters, counts, strict=True)]
        return np.linalg.inv(np.linalg.cholesky(covariances))


class Linear(Moments):
    pooled = True

    def refactor(self):
        (whitener,) = self.whiteners()
        self.weights = self.means @ whitener.T @ whitener
        self.intercepts = np.log(self.counts + 1) - (self.weights * self.means).sum(axis=1) / 2

    def scores(self, z):
        return self.weights @ z + self.intercepts


class Quadratic(Moments):
    def refactor(self):
        self.factors = self.whiteners()
        self.offsets = np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def scores(self, z):
        whitened = (self.factors @ (z - self.means)[:, :, None])[:, :, 0]
        return self.offsets - (whitened**2).sum(axis=1) / 2
