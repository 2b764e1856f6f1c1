"""The options that put a command on a cluster. Nothing heavy is imported, for `--help`."""

import dataclasses
from collections.abc import Callable
from typing import Any

from stream_clf.errors import UsageError

from ..declared import Options, option

CLUSTER = "several cores or machines (needs stream-clf[dask])"
MAX_WORKERS, MAX_SHARES = 512, 4096


def count_up_to(most: int) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        if not str(value).isdecimal() or not 1 <= int(value) <= most:
            raise UsageError(f"give a whole number from 1 to {most:,}, not {value!r}")
        return int(value)

    return convert


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClusterOptions(Options):
    workers: int | None = option(
        CLUSTER,
        "N",
        "start N worker processes on this machine",
        convert=count_up_to(MAX_WORKERS),
        may_change=True,
    )
    scheduler: Any = option(
        CLUSTER, "ADDRESS", "use the workers of a running Dask scheduler", may_change=True
    )
    shares: int | None = option(
        CLUSTER,
        "N",
        "how many consumers split the partitions (default: one for each worker)",
        convert=count_up_to(MAX_SHARES),
        may_change=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shares and not self.has_cluster():
            raise UsageError("--shares needs --workers N or --scheduler ADDRESS")
        if self.workers and self.scheduler is not None:
            raise UsageError("--workers starts a cluster and --scheduler joins one; give only one")

    def has_cluster(self) -> bool:
        return bool(self.workers) or self.scheduler is not None


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitOptions(ClusterOptions):
    shares: int | None = option(
        CLUSTER,
        "N",
        "split the log among N parallel learners that merge (default: one model is split over "
        "all workers; several are swept, each over the whole log)",
        convert=count_up_to(MAX_SHARES),
    )
    merge_every: int | None = option(
        CLUSTER,
        "EVENTS",
        "events of each share between merges (default: 4096 at first, growing to 2097152)",
        convert=count_up_to(2**24),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.merge_every and not self.has_cluster():
            raise UsageError("--merge-every needs --workers N or --scheduler ADDRESS")
