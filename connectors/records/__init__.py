"""What a run writes out, and its encodings, whether the sink is a file or a topic."""

from .predictions import Predictions
from .rows import Records, Rows

__all__ = ["Predictions", "Records", "Rows"]
