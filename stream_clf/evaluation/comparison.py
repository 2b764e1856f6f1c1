"""Whether two models differ by more than noise: a paired t-test on long runs of events.

Neighbouring events are rarely independent, so a test on single events would find differences
that are not there. The means of a few dozen long runs are nearly independent.
"""

import math
from typing import Any

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Floats
from .tally import JUDGED, LOSS, WEIGHT, WRONG

_LEVEL = 0.05
_FEWEST_BLOCKS = 8


def compare(names: list[str], models: int, blocks: FloatCube) -> list[dict[str, Any]]:
    """The most accurate model against each other model and each baseline."""
    blocks = blocks[:, blocks[0, :, WEIGHT] > 0]
    if not blocks.size:
        return []
    best = int(blocks[:models, :, WRONG].sum(axis=1).argmin())
    others = [index for index in range(len(names)) if index != best]
    # The best of many was picked after the fact, and every pair could have been the one tested.
    level = _LEVEL / max(math.comb(models, 2), 1)
    return [
        {
            "model": names[best],
            "against": names[other],
            "accuracy": _test(blocks[other], blocks[best], WRONG, WEIGHT, level),
            "log_loss": _test(blocks[best], blocks[other], LOSS, JUDGED, level),
        }
        for other in others
    ]


def _test(
    first: FloatMatrix, second: FloatMatrix, part: int, whole: int, level: float
) -> dict[str, Any] | None:
    """The first's `part / whole` less the second's."""
    if len(first) < _FEWEST_BLOCKS or not first[:, whole].any() or not second[:, whole].any():
        return None
    (mean, residuals), (other_mean, others) = (
        _mean(b[:, part], b[:, whole]) for b in (first, second)
    )
    degrees, difference = len(first) - 1, mean - other_mean
    error = math.sqrt(((residuals - others) ** 2).sum() * len(first) / degrees)
    p_value = two_sided(difference / error, degrees) if error else float(not difference)
    return {
        "difference": difference,
        "standard_error": error,
        "p_value": p_value,
        "significant": p_value < level,
    }


def _mean(parts: Floats, wholes: Floats) -> tuple[float, Floats]:
    mean = float(parts.sum() / wholes.sum())
    return mean, (parts - mean * wholes) / wholes.sum()


def two_sided(t: float, degrees: int) -> float:
    """Student's tail probability, integrated here because SciPy is slow to import."""
    steps = (np.arange(2000) + 0.5) / 2000
    widths = math.pi / 2 - math.atan(abs(t) / math.sqrt(degrees)), math.pi / 2
    tail, total = (width * (np.sin(steps * width) ** (degrees - 1)).sum() for width in widths)
    return float(tail / total)
