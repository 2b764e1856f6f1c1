"""Replays a log in shares, which learn side by side and merge their models in rounds.

Between rounds all state is here, so a lost worker costs a repeat of its share's round.
"""

import contextlib
import dataclasses
import itertools
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from stream_clf.engine import Engine
from stream_clf.errors import UsageError
from stream_clf.learners.base import Learner
from stream_clf.multilabel import MultiLabelClassifier
from stream_clf.saved import Tree

from ..files.checkpoint import CheckpointTimer, open_checkpoint
from ..files.reading.streams import Location
from ..models import check_mergeable, frozen, thawed
from ..options import ReplayOptions
from ..replay import Progress
from ..result import Result
from ..run import logger
from ..stopping import Stopped, StopSignals, stop_message
from .combined import Combined, CombinedRun
from .connection import Cluster
from .in_place import taken_on
from .share import (
    ShareProgress,
    SplitJob,
    Turn,
    end_job,
    engine_of,
    merge_group,
    merged,
    take_turn,
    without_models,
)
from .spool import Spool

# Models change most while they are young, so rounds start short. The last size repeats.
ROUNDS = (2**12, 2**15, 2**18, 2**21)
MERGED_AT_ONCE = 8
# A first round of this many is played here, while local workers start.
_EVENTS_WHILE_STARTING = 2**14
_CURE = "leave out --workers and --scheduler, or sweep several models without --shares"


def check_splittable(paths: list[str], options: ReplayOptions) -> None:
    if options.labels:
        raise UsageError(f"a log with --labels cannot be split into shares; {_CURE}")
    if not paths:
        raise UsageError(f"only files can be split into shares, not events in memory; {_CURE}")
    for location in map(Location, paths):
        if location.size is None:
            raise UsageError(f"{location.name} cannot be split into shares; save it to a file")


class Split:
    def __init__(
        self,
        paths: list[str],
        options: ReplayOptions,
        resources: contextlib.ExitStack,
        cluster: Cluster,
    ) -> None:
        self._cluster = cluster
        self._checkpoint, resumed = open_checkpoint(options.checkpoint, resources)
        state = (resumed or {}).get("split", {})
        count = options.shares or len(state.get("shares", ())) or cluster.slot_count()
        self._options = options = dataclasses.replace(options, shares=count)
        run = CombinedRun(options, resumed, command=options.command(paths))
        self._run = resources.enter_context(run)
        engine = self._run.engine
        check_mergeable(engine.models, _CURE)
        self._job = self._new_job(paths, count, state.get("sizes"))
        self._models = engine.models
        self._shares = (
            list(map(ShareProgress._make, state["shares"])) if state else _starts(engine, count)
        )
        self._round: int = state.get("round", 0)
        self._resumed_at, self._is_warm = self._events(), False
        folder = options.checkpoint or resources.enter_context(tempfile.TemporaryDirectory())
        self._spool = Spool(Path(folder) / "shares.spool", state.get("spool"))
        resources.callback(self._spool.close)
        self._timer = CheckpointTimer(options.checkpoint_every)
        if not cluster.is_starting:
            cluster.connect()
        resources.callback(cluster.tell_workers, end_job, self._job.name)

    def _new_job(self, paths: list[str], shares: int, earlier_sizes: Tree) -> SplitJob:
        options, locations = self._options, list(map(Location, paths))
        sizes = [location.size for location in locations]
        if earlier_sizes not in (None, sizes):
            raise UsageError(
                f"the files have changed since the checkpoint {options.checkpoint} divided them "
                "into shares; restore them, or delete the checkpoint to start again"
            )
        for_workers = self._cluster.for_workers
        paths = [at.path if at.is_url else str(for_workers(Path(at.path))) for at in locations]
        reading = paths, sizes, options.format, self._run.fields, self._run.spellings
        keeps_predictions = options.predictions is not None
        settings = self._run.engine.settings
        return SplitJob(os.urandom(8).hex(), *reading, settings, shares, keeps_predictions)

    def play(self, progress: Progress | None) -> Result:
        if self._job.shares > 1:
            logger.info(
                "splitting the log into %s shares on %s; they learn in parallel and merge",
                self._job.shares,
                self._cluster.size(),
            )
        if self._round:
            logger.info("resuming from the checkpoint, after %s events", f"{self._events():,}")
        given = self._run.engine.models
        with StopSignals() as stop:
            while not all(share.is_done for share in self._shares):
                self._play_round(stop)
                if progress:
                    parts = [share.part_done for share in self._shares]
                    progress(self._events(), sum(parts) / len(parts))
                if self._timer.is_due():
                    self._commit()
            self._commit()
            return self._finish(given)

    def _events(self) -> int:
        return sum(share.events for share in self._shares)

    def _play_round(self, stop: StopSignals) -> None:
        def heed_stop() -> None:
            if stop.requested:
                self._commit()
                raise Stopped(stop.requested, stop_message(self._events(), bool(self._checkpoint)))

        heed_stop()
        count = self._options.merge_every or ROUNDS[min(self._round, len(ROUNDS) - 1)]
        tasks = {i: (i, share) for i, share in enumerate(self._shares) if not share.is_done}
        base = frozen(self._models)
        turns = self._turns(tasks, base, count, heed_stop)
        parts = [turn.models for turn in turns.values()]
        if not self._round and any(_has_label_lists(part, self._models) for part in parts):
            # All shares must score alike, also one that has met no label yet.
            self._models = {name: MultiLabelClassifier(m) for name, m in self._models.items()}
            self._shares = [ShareProgress()] * len(self._shares)
            return
        for index, turn in turns.items():
            self._shares[index] = turn.share
            self._spool.add(index, turn.records)
        self._merge(parts, base)
        self._round += 1
        if self._round == 1 and (idle := sum(not share.events for share in self._shares)):
            logger.info(
                "%s of the shares have no events; a compressed file is read whole by one, so "
                "give several files or a plain one",
                idle,
            )

    def _turns(
        self,
        tasks: Mapping[int, tuple[int, ShareProgress]],
        base: bytes,
        count: int,
        on_idle: Callable[[], None],
    ) -> dict[int, Turn]:
        """One process takes the first turns, so that only one compiles."""
        job, is_first, self._is_warm = self._job, not self._is_warm, True
        if is_first and self._cluster.is_starting and count * len(tasks) <= _EVENTS_WHILE_STARTING:
            end_job(job.name)  # so that no reader stays open here
            return {index: take_turn(*own, job, base, count) for index, own in tasks.items()}
        if is_first and len(tasks) > 1:
            first = min(tasks)  # A short turn that is thrown away.
            self._cluster.map(take_turn, {first: tasks[first]}, (job, base, 256), on_idle)
        return self._cluster.map(take_turn, tasks, (job, base, count), on_idle)

    def _merge(self, parts: list[bytes], base: bytes) -> None:
        """Many parts are merged as a tree, whose lower levels run on the workers."""
        while len(parts) > MERGED_AT_ONCE:
            starts = range(0, len(parts), MERGED_AT_ONCE)
            groups = {i: [parts[at : at + MERGED_AT_ONCE]] for i, at in enumerate(starts)}
            parts = list(self._cluster.map(merge_group, groups, [base]).values())
        self._models = merged(list(map(thawed, parts)), self._models)

    def _commit(self) -> None:
        with self._timer.timing():
            if self._checkpoint:
                self._run.engine.replace_models(self._models)
                state = {"shares": self._shares, "round": self._round, "sizes": self._job.sizes}
                state["spool"] = self._spool.commit()
                self._checkpoint.write(self._run.snapshot() | {"split": state})
                self._run.publish_files()

    def _finish(self, given: Mapping[str, Learner]) -> Result:
        run, models = self._run, frozen(self._models)
        used = [i for i, share in enumerate(self._shares) if share.events] or [0]
        engines = [engine_of(share, models, self._job.settings) for share in self._shares]
        # The log goes on after every share but the last, so only its events are left waiting.
        endings = [
            engine.finish(keep_waiting=index == used[-1] and self._options.save is not None)
            for index, engine in enumerate(engines)
        ]
        self._models = merged([engine.models for engine in engines], self._models)
        run.combine(Combined(engines, taken_on(given, self._models)), self._resumed_at)
        for index, engine in enumerate(engines):
            run.append(engine, itertools.chain(self._spool.of_share(index), [(endings[index], [])]))
        run.note(*(note for share in self._shares for note in share.notes))
        run.continuity.meet(label for share in self._shares for label in share.labels)
        return run.finish(merge_rounds=self._round) if len(used) > 1 else run.finish()


def _has_label_lists(models: bytes, before: Mapping[str, Any]) -> bool:
    return any(type(model) is not type(before[name]) for name, model in thawed(models).items())


def _starts(engine: Engine, count: int) -> list[ShareProgress]:
    """Events that wait in a loaded file come before the log, so they are the first share's."""
    return [ShareProgress(without_models(engine)), *[ShareProgress()] * (count - 1)]
