"""What a running consumer tells its operators."""

import dataclasses
import time
from typing import Any

from .records import Partition

STALLED_AFTER_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class Status:
    """Totals cover all runs on the checkpoint, and step back when uncommitted work is redone."""

    events: int = 0
    labelled: int = 0
    waiting: int = 0
    rejected: int = 0
    tombstones: int = 0
    lost: int = 0
    commits: int = 0
    merge_round: int = 0
    rate: float = 0.0
    """Events a second, lately."""
    lags: dict[Partition, int] = dataclasses.field(default_factory=dict)
    windows: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """By model, the metrics of the last window that closed."""
    trouble: str | None = "starting"
    made: float = dataclasses.field(default_factory=time.monotonic)

    def problem(self) -> str | None:
        """Why the consumer is not at work, if it is not."""
        silence = time.monotonic() - self.made
        return self.trouble or (
            f"stalled for {silence:.0f} s" if silence > STALLED_AFTER_SECONDS else None
        )
