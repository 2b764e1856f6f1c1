"""Chooses what a replay does with a cluster: sweep the models, or split the log."""

import contextlib
from typing import Any

from stream_clf.errors import UsageError

from ..files.checkpoint import read_models
from ..grid import expanded
from ..options import ReplayOptions
from ..replay import Progress
from ..result import Result
from .connection import Cluster
from .split import Split, check_splittable
from .sweep import Sweep


def replay_on_cluster(
    source: Any, paths: list[str], options: ReplayOptions, progress: Progress | None
) -> Result:
    is_sweep = options.shares is None and _model_count(options) > 1
    if not is_sweep:
        check_splittable(paths, options)
    elif options.merge_every:
        raise UsageError("a sweep merges nothing; leave out --merge-every, or add --shares N")
    with Cluster(options) as cluster, contextlib.ExitStack() as resources:
        if is_sweep:
            return Sweep(source, paths, options, resources, cluster).play(progress)
        return Split(paths, options, resources, cluster).play(progress)


def _model_count(options: ReplayOptions) -> int:
    if options.load:
        return len(read_models(options.load)["models"])
    return len(list(expanded(options.model)))
