"""Runs a Kafka consumer for each share of the partitions on a cluster, and shows them as one."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stream_clf import saved
from stream_clf.engine import Engine
from stream_clf.errors import UsageError
from stream_clf.saved import Tree

from ..declared import flag
from ..kafka.consume import Flag
from ..kafka.options import ConsumeOptions
from ..kafka.status import Status
from ..models import check_mergeable
from ..result import Result
from ..stopping import Stopped, StopSignals, stop_message
from .combined import Combined, CombinedRun
from .connection import Cluster, worded_failures
from .consumer_task import Ending, compile_for
from .in_place import taken_on
from .supervisor import Supervisor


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
        shares = Supervisor(cluster, topics, options)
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
            raise Stopped(signals.requested, stop_message(result["events"], True), result)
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
