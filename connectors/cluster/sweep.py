"""Runs the models of one replay on workers.

Reading, waiting for labels, scoring and writing stay here and are those of any replay, so the
results are too. A task takes models and events, and gives back the models and their forecasts.
Workers hold nothing that is not also here, so a lost one costs a repeat of its task.
"""

import contextlib
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from stream_clf.batch import Forecast, Lessons
from stream_clf.evaluation.contestant import run_models
from stream_clf.features.events import Events

from ..options import ReplayOptions
from ..replay import Progress, Replay
from ..result import Result
from ..run import logger
from .connection import Cluster
from .gathering import Gathered
from .in_place import taken_on

Stages = list[tuple[Events, Lessons]]

_STEP_SECONDS = 1.5
_STEP_PER_OVERHEAD = 20
_MOST_FORECASTS = 2**22


class _Done(NamedTuple):
    model: Any
    forecasts: list[Forecast]
    seconds: float


class Sweep(Replay):
    def __init__(
        self,
        source: Any,
        paths: list[str],
        options: ReplayOptions,
        resources: contextlib.ExitStack,
        cluster: Cluster,
    ) -> None:
        super().__init__(source, paths, options, resources)
        self._cluster, self._engine = cluster, self._run.engine
        self._costs, self._is_warm = dict.fromkeys(self._engine.models, 1.0), False
        self._slices.source = Gathered(
            self._slices.source, _MOST_FORECASTS // len(self._costs), bool(options.labels)
        )
        cluster.connect()
        logger.info(
            "sweeping %s models on %s; each sees the whole log, as in a serial run",
            f"{len(self._costs):,}",
            cluster.size(),
        )

    def play(self, progress: Progress | None) -> Result:
        given = self._engine.models
        self._engine.run_models = self._run_on_workers
        try:
            return super().play(progress)
        finally:
            self._engine.run_models = run_models
            self._engine.replace_models(taken_on(given, self._engine.models))

    def _run_on_workers(
        self, models: Mapping[str, Any], stages: Stages, explain: int
    ) -> dict[str, list[Forecast]]:
        if not any(len(events) or len(lessons.rows) for events, lessons in stages):
            return run_models(models, stages, explain)
        began = time.perf_counter()
        # The first step is short. One worker takes it, so that the others find the code compiled.
        names = _balanced(self._costs, len(self._cluster.slots()) if self._is_warm else 1)
        self._is_warm = True
        tasks = {i: [{name: models[name] for name in group}] for i, group in enumerate(names)}
        groups = self._cluster.map(_run_group, tasks, (stages, explain)).values()
        done = {name: each for group in groups for name, each in group.items()}
        self._engine.replace_models({name: each.model for name, each in done.items()})
        self._costs = {name: done[name].seconds for name in models}
        busiest = max(sum(each.seconds for each in group.values()) for group in groups)
        overhead = time.perf_counter() - began - busiest
        self._slices.seconds = max(_STEP_SECONDS, _STEP_PER_OVERHEAD * overhead)
        return {name: done[name].forecasts for name in models}


def _balanced(costs: Mapping[str, float], count: int) -> list[list[str]]:
    """At most `count` groups of about equal cost."""
    groups: list[list[str]] = [[] for _ in range(min(count, len(costs)))]
    totals = [0.0] * len(groups)
    for name in sorted(costs, key=costs.__getitem__, reverse=True):
        lightest = totals.index(min(totals))
        groups[lightest].append(name)
        totals[lightest] += costs[name]
    return groups


def _run_group(models: Mapping[str, Any], stages: Stages, explain: int) -> dict[str, _Done]:
    done = {}
    for name, model in models.items():
        began = time.perf_counter()
        forecasts = run_models({name: model}, stages, explain)[name]
        done[name] = _Done(model, forecasts, time.perf_counter() - began)
    return done
