"""Keeps a consumer running for each share, and gathers their statuses."""

import dataclasses
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stream_clf.errors import StreamClfError

from ..kafka.options import ConsumeOptions, Share
from ..kafka.status import Status
from ..run import logger
from .connection import KEEPS_DYING, MOST_TRIES, Cluster, Task
from .consumer_task import Ending, consume_share
from .parcels import answer, unpacked

_SECONDS_PER_LOOK = 0.25
_COUNTS = ("events", "labelled", "waiting", "rejected", "tombstones", "lost", "commits", "rate")
_ONLY_HERE = ("workers", "scheduler", "shares", "monitor", "report")


@dataclasses.dataclass
class _Consumer:
    future: Any
    worker: str
    stop: Any
    commits_at_start: int
    tries: int
    is_moving: bool = False


class Supervisor:
    def __init__(self, cluster: Cluster, topics: Sequence[str], options: ConsumeOptions) -> None:
        self._cluster, self._topics, self._options = cluster, topics, options
        self._count = options.shares or cluster.slot_count()
        self._channel = f"stream-clf-{os.urandom(8).hex()}"
        self._statuses = [Status()] * self._count
        self._tasks: dict[int, _Consumer] = {}
        self._endings: dict[int, Ending] = {}
        self._failures: list[Exception] = []

    def run(
        self, is_told_to_stop: Callable[[], bool], watch: Callable[[Status], None] | None
    ) -> list[Ending]:
        """A share that fails stops the others, each after a last commit."""
        client, slots = self._cluster.client, self._cluster.slots()
        client.subscribe_topic(self._channel, self._hear)
        logger.info("running %s consumers on %s", self._count, self._cluster.size())
        for number in range(self._count):
            self._start(number, slots[number % len(slots)])
        try:
            while self._tasks:
                time.sleep(_SECONDS_PER_LOOK)
                self._look(is_stopping=bool(self._failures) or is_told_to_stop())
                if watch:
                    watch(self.status())
        finally:
            for task in self._tasks.values():
                task.future.release()
        client.unsubscribe_topic(self._channel)
        if self._failures:
            raise self._failures[0]
        return [self._endings[number] for number in range(self._count)]

    def _look(self, is_stopping: bool) -> None:
        stranded = self._cluster.stranded(Task(t.future, t.worker) for t in self._tasks.values())
        for number, task in list(self._tasks.items()):
            if task.future.done():
                self._collect(number, is_stopping)
            elif (task.future, task.worker) in stranded:
                self._restart_lost(number, self._tasks.pop(number))
            elif is_stopping:
                task.stop.set()
        if not is_stopping:
            self._spread()

    def _start(self, number: int, worker: str, tries: int = 1) -> None:
        from distributed import Event

        paths = {name: at for name, at in vars(self._options).items() if isinstance(at, Path)}
        changes: dict[str, Any] = {name: self._cluster.for_workers(paths[name]) for name in paths}
        changes |= dict.fromkeys(_ONLY_HERE) | ({"merge_every": None} if self._count == 1 else {})
        options = dataclasses.replace(self._options, share=Share(number, self._count), **changes)
        stop = Event(f"{self._channel}-{number}", self._cluster.client)
        arguments = self._channel, stop.name, self._topics, options
        task = self._cluster.start(worker, consume_share, *arguments)
        self._tasks[number] = _Consumer(*task, stop, self._statuses[number].commits, tries)

    def _collect(self, number: int, is_stopping: bool) -> None:
        from distributed import KilledWorker

        task = self._tasks.pop(number)
        task.stop.clear()
        try:
            self._endings[number] = answer(task.future.result())
        except KilledWorker:
            self._restart_lost(number, task)
        except StreamClfError as error:
            self._failures.append(error)
        else:
            if task.is_moving and not is_stopping:
                self._start(number, self._best_worker())

    def _restart_lost(self, number: int, task: _Consumer) -> None:
        """Dask gives up after a few lost workers, however long each lasted; we only if none did."""
        task.future.release()
        has_worked = self._statuses[number].commits > task.commits_at_start
        if (tries := 1 if has_worked else task.tries + 1) > MOST_TRIES:
            self._failures.append(StreamClfError(KEEPS_DYING))
        else:
            self._start(number, self._best_worker(), tries)

    def _best_worker(self) -> str:
        return (self._placement()[0] or self._cluster.slots())[0]

    def _spread(self) -> None:
        """A lost worker's share crowds another, until a worker is free for it."""
        if not any(task.is_moving for task in self._tasks.values()):
            free, crowded = self._placement()
            if free and crowded:
                crowded[0].is_moving = True
                crowded[0].stop.set()

    def _placement(self) -> tuple[list[str], list[_Consumer]]:
        """The workers with room for a share, and the tasks that have no thread to themselves."""
        client, free, crowded = self._cluster.client, [], []
        threads, by_key = client.nthreads(), {t.future.key: t for t in self._tasks.values()}
        for worker, keys in client.processing().items():
            own, room = [by_key[key] for key in keys if key in by_key], threads.get(worker, 0)
            free += [worker] * (len(keys) < room)
            crowded += own[room:]
        return free, crowded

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
