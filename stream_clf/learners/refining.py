"""Moves a merged kernel machine's vectors and weights down the log loss of events at hand."""

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints

_PASSES, _BATCH, _MOST_STEPS = 12, 256, 320
# In kernel widths, and in typical weights.
_POINT_RATE, _WEIGHT_RATE = 0.005, 0.03
# Events are blurred, since they are few and come many times: in kernel widths, in all and at most
# along one coordinate.
_BLUR, _MOST_BLUR = 0.4, 0.08
# The weights are surer of these events than of others, so they start smaller.
_HUMBLING = 0.3
_MEMORY = 20


def refined(
    points: FloatMatrix,
    weights: FloatMatrix,
    events: tuple[FloatMatrix, Ints, Floats],
    pace: float,
) -> tuple[FloatMatrix, FloatMatrix]:
    """Points and events are in units in which the kernel is `exp(-squared distance)`.

    The steps are RMSProp's, with one size for all points and one for all weights.
    """
    random, (values, labels, says) = np.random.default_rng(0), events
    count = min(_PASSES * len(labels) // _BATCH, _MOST_STEPS)
    points, weights = points.copy(), (1 - pace * _HUMBLING) * weights
    rates, squares = pace * np.array([_POINT_RATE, _WEIGHT_RATE * weights.std()]), np.zeros(2)
    order = np.resize(random.permutation(len(labels)), (count, _BATCH))
    blur = min(_BLUR / np.sqrt(points.shape[1]), _MOST_BLUR)
    for step, rows in enumerate(order):
        slopes = _slopes(
            points, weights, random.normal(values[rows], blur), labels[rows], says[rows]
        )
        squares += ([np.mean(slope**2) for slope in slopes] - squares) / min(step + 1, _MEMORY)
        sizes = (1 - step / count) * rates / np.sqrt(squares + 1e-12)
        points -= sizes[0] * slopes[0]
        weights -= sizes[1] * slopes[1]
    return points, weights


def _slopes(
    points: FloatMatrix, weights: FloatMatrix, values: FloatMatrix, labels: Ints, says: Floats
) -> tuple[FloatMatrix, FloatMatrix]:
    distances = (values**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * values @ points.T
    kernel = np.exp(-np.clip(distances, 0, 200))
    scores = kernel @ weights
    misses = np.exp(scores - scores.max(axis=1, keepdims=True))
    misses /= misses.sum(axis=1, keepdims=True)
    misses[np.arange(len(labels)), labels] -= 1
    misses *= says[:, None]
    pulls = kernel * (misses @ weights.T)
    return 2 * (pulls.T @ values - pulls.sum(axis=0)[:, None] * points), kernel.T @ misses
