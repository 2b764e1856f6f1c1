"""Runs a Kafka consumer for each share of the partitions on a cluster, and shows them as one."""

import contextlib
import dataclasses
import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stream_clf import saved
from stream_clf.engine import Engine
from stream_clf.errors import StreamClfError, UsageError
from stream_clf.saved import Tree

from ..declared import flag
from ..kafka.consume import Flag
from ..kafka.options import ConsumeOptions, Share
from ..kafka.status import Status
from ..result import Result
from ..run import logger
from ..stopping import Stopped, StopSignals
from .combined import Combined, CombinedRun, check_mergeable
from .connection import Cluster, worded_failures
from .consumer_task import Ending, compile_for, consume_share
from .in_place import taken_on
from .parcels import answer, unpacked

_SECONDS_PER_LOOK = 0.25
_COUNTS = ("events", "labelled", "rejected", "tombstones", "lost", "commits", "rate")
_ONLY_HERE = ("workers", "scheduler", "shares", "monitor", "report")


def consume_on_cluster(
    topics: Sequence[str],
    options: ConsumeOptions,
    stop: Flag | None,
    watch: Callable[[Status], None] | None,
) -> Result:
    _check(options)
    with contextlib.ExitStack() as resources:
        run = resources.enter_context(CombinedRun(options, command=options.command(topics)))
        check_mergeable(run.engine.models, "leave out --workers and --scheduler")
        cluster = resources.enter_context(Cluster(options))
        cluster.connect()
        shares = _Shares(cluster, topics, options)
        if options.monitor:
            from ..kafka.monitor import serving

            resources.enter_context(serving(*options.monitor, shares.status))
        if not options.load:
            models = {name: model.clone() for name, model in run.engine.models.items()}
            cluster.map(compile_for, {0: [models]}, ())
        signals = resources.enter_context(StopSignals())
        with worded_failures():
            endings = shares.run(lambda: bool(signals.requested or (stop and stop.is_set())), watch)
        result = _finished(run, endings)
        if options.until_end and signals.requested:
            message = f"stopped after {result['events']:,} events; the same command resumes"
            raise Stopped(signals.requested, message, result)
        return result


def _check(options: ConsumeOptions) -> None:
    if not options.checkpoint:
        raise UsageError(
            "consumers on workers need --checkpoint DIR, in a place that all can reach"
        )
    if options.share.of > 1:
        raise UsageError("--share is for consumers that you start yourself; here, give --shares N")
    for kind in options.record_files():
        raise UsageError(
            f"several consumers cannot write one {flag(kind)} file; use --{kind}-topic"
        )


class _Shares:
    def __init__(self, cluster: Cluster, topics: Sequence[str], options: ConsumeOptions) -> None:
        self._cluster, self._topics, self._options = cluster, topics, options
        self._count = options.shares or cluster.slot_count()
        self._channel = f"stream-clf-{os.urandom(8).hex()}"
        self._statuses = [Status()] * self._count
        self._commits_at_start = [0] * self._count

    def run(
        self, is_stopping: Callable[[], bool], watch: Callable[[Status], None] | None
    ) -> list[Ending]:
        """A share that fails stops the others, each after a last commit."""
        import distributed

        client = self._cluster.client
        stop = distributed.Event(self._channel, client)
        client.subscribe_topic(self._channel, self._hear)
        logger.info("running %s consumers on %s", self._count, self._cluster.size())
        tasks = list(map(self._start, range(self._count)))
        endings: dict[int, Ending] = {}
        failures: dict[int, Exception] = {}
        while len(endings) + len(failures) < self._count:
            time.sleep(_SECONDS_PER_LOOK)
            for number, task in enumerate(tasks):
                if task.done() and number not in endings and number not in failures:
                    try:
                        endings[number] = answer(task.result())
                    except (StreamClfError, distributed.KilledWorker) as error:
                        if isinstance(error, StreamClfError) or not self._has_committed(number):
                            failures[number] = error
                        else:
                            # Dask gives up after a few lost workers, however long they took.
                            tasks[number] = self._start(number)
            if failures or is_stopping():
                stop.set()
            if watch:
                watch(self.status())
        client.unsubscribe_topic(self._channel)
        stop.clear()
        for failure in failures.values():
            raise failure
        return [endings[number] for number in range(self._count)]

    def _start(self, number: int) -> Any:
        self._commits_at_start[number] = self._statuses[number].commits
        paths = {name: at for name, at in vars(self._options).items() if isinstance(at, Path)}
        changes: dict[str, Any] = {name: self._cluster.for_workers(paths[name]) for name in paths}
        changes |= dict.fromkeys(_ONLY_HERE)
        changes |= {"merge_every": None} if self._count == 1 else {}
        options = dataclasses.replace(self._options, share=Share(number, self._count), **changes)
        arguments = self._channel, self._topics, options
        return self._cluster.submit_lasting(number, consume_share, *arguments)

    def _has_committed(self, number: int) -> bool:
        return self._statuses[number].commits > self._commits_at_start[number]

    def _hear(self, event: tuple[float, bytes]) -> None:
        number, news = unpacked(event[1])
        if isinstance(news, Status):
            # Another machine's monotonic clock means nothing here.
            self._statuses[number] = dataclasses.replace(news, made=time.monotonic())
        else:
            logger.log(news[0], "share %s: %s", number, news[1])

    def status(self) -> Status:
        """Counts are totals, and a window's metric is the mean over the shares."""
        statuses = list(self._statuses)
        problems = [f"share {n}: {said}" for n, s in enumerate(statuses) if (said := s.problem())]
        seen: dict[str, dict[str, list[float]]] = {}
        for model, figures in (pair for status in statuses for pair in status.windows.items()):
            for metric, value in figures.items():
                seen.setdefault(model, {}).setdefault(metric, []).append(value)
        return Status(
            **{name: sum(getattr(status, name) for status in statuses) for name in _COUNTS},
            merge_round=max(status.merge_round for status in statuses),
            lags={key: lag for status in statuses for key, lag in status.lags.items()},
            windows={
                model: {metric: statistics.fmean(values) for metric, values in figures.items()}
                for model, figures in seen.items()
            },
            trouble=problems[0] if problems else None,
        )


class _Live(Combined):
    """Shares of a topic run side by side in time, so their windows make no one series."""

    def history(self) -> dict[str, Any]:
        return max(self._engines, key=lambda engine: engine.labelled).history()

    def carry_over(self) -> Tree:
        return {"models": {name: model.snapshot() for name, model in self.models.items()}}


def _finished(run: CombinedRun, endings: Sequence[Ending]) -> Result:
    engines = [Engine.restore(saved.loads(ending.engine)) for ending in endings]
    figures: list[Mapping[str, Any]] = [ending.figures for ending in endings]
    # The share that adopted the latest round has all that any handed in.
    rounds = [each["merge_round"] for each in figures]
    models = taken_on(run.engine.models, engines[rounds.index(max(rounds))].models)
    run.combine(_Live(engines, models), sum(ending.resumed_at for ending in endings))
    run.note(*(f"share {n}: {note}" for n, ending in enumerate(endings) for note in ending.notes))
    waiting = sum(engine.label_counts().get("waiting", 0) for engine in engines)
    if waiting and run.options.save:
        run.note(f"{waiting:,} waiting events stay in the checkpoint; --save has only the models")
    return run.finish(
        keep_waiting=True,
        tombstones=sum(each["tombstones"] for each in figures),
        lost=sum(each["lost"] for each in figures),
        offsets={key: at for each in figures for key, at in each["offsets"].items()},
        group=figures[0]["group"],
        merge_round=max(rounds),
    )
