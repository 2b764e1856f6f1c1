"""One share's Kafka consumer as a Dask task. A repeat of it resumes from the last commit."""

import contextlib
import dataclasses
import logging
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stream_clf import saved

from ..kafka.consume import run_consumer
from ..kafka.options import ConsumeOptions
from ..kafka.status import Status
from ..replay import replay
from .parcels import packed


class Ending(NamedTuple):
    engine: bytes
    figures: dict[str, Any]
    """What the consumer's result adds to its engine's summary."""
    notes: list[str]
    resumed_at: int


def compile_for(models: dict[str, Any]) -> None:
    replay([({"x": float(i), "kind": "a"}, i % 2) for i in range(300)], models)


def consume_share(
    channel: str, stop: str, topics: Sequence[str], options: ConsumeOptions
) -> Ending:
    """Statuses and log lines go to the Dask topic `channel`; the Dask event `stop` ends it."""
    import distributed

    # The worker's thread is free again, for the shares of a worker that is lost.
    distributed.secede()
    link = _Link(channel, stop, options.share.number)
    with link.forwarding_log(), tempfile.TemporaryDirectory() as folder:
        # The command writes the real file. Here, saving only keeps events waiting at the end.
        options = dataclasses.replace(options, save=options.save and Path(folder, "model"))
        result = run_consumer(topics, options, link, link.watch)
    engine, own = result.engine, result.engine.summary()
    figures = {key: result[key] for key in ("tombstones", "lost", "offsets", "group")}
    figures["merge_round"] = result.get("merge_round", 0)
    notes = [note for note in result["notes"] if note not in own["notes"]]
    done = round(result["timing"]["seconds"] * result["timing"]["events_per_second"])
    return Ending(saved.dumps(engine.snapshot()), figures, notes, engine.events - done)


class _Link(logging.Handler):
    def __init__(self, channel: str, stop: str, share: int) -> None:
        import distributed

        super().__init__(logging.INFO)
        self._channel, self._share, self._thread = channel, share, threading.get_ident()
        self._worker, self._stop = distributed.get_worker(), distributed.Event(stop)
        self._task = self._worker.get_current_task()

    def is_set(self) -> bool:
        # Dask cancels the task of a command that has died, but cannot interrupt it.
        task = self._worker.state.tasks.get(self._task)
        return task is None or task.state == "cancelled" or bool(self._stop.is_set())

    def watch(self, news: Status | tuple[int, str]) -> None:
        self._worker.log_event(self._channel, packed((self._share, news), None))

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and record.name != "stream_clf.compiling":
            self.watch((record.levelno, record.getMessage()))

    @contextlib.contextmanager
    def forwarding_log(self) -> Iterator[None]:
        logger = logging.getLogger("stream_clf")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
