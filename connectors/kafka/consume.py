"""Runs Kafka topics through models: each event is predicted, then learned when its label comes."""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from stream_clf.errors import StreamClfError, UsageError

from ..files.output_paths import check_outputs
from ..models import new_models
from ..result import Result
from ..run import log_notes
from ..stopping import Stopped, StopSignals, stop_message
from .checkpointed import CheckpointedJob
from .client import Interrupted, Unreachable
from .job import Job
from .options import ConsumeOptions, topic_name
from .status import Status

log = logging.getLogger(__name__)

_SECONDS_PER_REPORT = 0.25
_LONGEST_PAUSE = 5.0
_FALSE_STARTS = 2


class Flag(Protocol):
    def is_set(self) -> bool: ...


def consume(
    topics: str | Sequence[str], model: Any = None, *, stop: Flag | None = None, **options: Any
) -> Result:
    """Predict, score and learn the events of Kafka topics, as `stream-clf consume` does.

    `model` is as for `replay`. The other keywords are the command's options, such as
    `brokers="localhost:9092"` or `until_end=True`. Setting `stop`, such as a `threading.Event`,
    ends the run as Ctrl-C does. It may be called from any thread.
    """
    names = [topics] if isinstance(topics, str) else topics
    return log_notes(run_consumer(names, ConsumeOptions.of({"model": model, **options}), stop))


def run_consumer(
    topics: Sequence[str],
    options: ConsumeOptions,
    stop: Flag | None = None,
    watch: Callable[[Status], None] | None = None,
) -> Result:
    """`watch` is told the status a few times a second."""
    names = tuple(sorted(set(map(topic_name, topics))))
    _check_topics(names, options)
    check_outputs(options)
    new_models(options.model)  # A mistake there must not wait for Kafka, or unseat a consumer.
    if options.has_cluster():
        from ..cluster.consumers import consume_on_cluster

        return consume_on_cluster(names, options, stop, watch)
    with contextlib.ExitStack() as resources:
        consumer = _Consumer(resources.enter_context(StopSignals()), stop, watch)
        if options.monitor:
            from .monitor import serving

            resources.enter_context(serving(*options.monitor, lambda: consumer.status))
        job = (CheckpointedJob if options.checkpoint else Job)(
            names, options, consumer.wait_for_output
        )
        return consumer.run(resources.enter_context(contextlib.closing(job)))


def _check_topics(events: Sequence[str], options: ConsumeOptions) -> None:
    if not events:
        raise UsageError("name at least one topic to read")
    if options.labels_topic in events:
        raise UsageError(f"--labels-topic {options.labels_topic} is also a topic of events")
    for kind, topic in options.output_topics().items():
        if topic in (*events, options.labels_topic):
            raise UsageError(f"--{kind}-topic {topic} is also an input; choose another name")


class _Consumer:
    """Keeps a job going through outages, until it is done or told to stop."""

    def __init__(
        self, signals: StopSignals, stop: Flag | None, watch: Callable[[Status], None] | None
    ) -> None:
        self._signals, self._stop, self._watch = signals, stop, watch
        self._is_told_to_stop = False
        self.status = Status()

    def run(self, job: Job) -> Result:
        self._job, self._pause, self._false_starts = job, 0.0, 0
        while True:
            try:
                job.connect()
                self._work()
                return self._ended()
            except (StreamClfError, OSError) as error:
                job.require_claim()
                if not isinstance(error, Interrupted):
                    raise
                job.disconnect()
                if not job.has_connected:
                    self._allow_false_start(error)
                elif not self._wait_out(error):
                    return self._ended()

    def _work(self) -> None:
        job = self._job
        while not job.is_finished and not self._is_stopping():
            job.advance()
            if time.monotonic() - self.status.made >= _SECONDS_PER_REPORT:
                # Being connected is not enough: the fault may lie in committing.
                self._report(None if job.is_proven else self.status.trouble)
        job.settle()

    def _ended(self) -> Result:
        job, number = self._job, self._signals.requested
        if job.options.until_end and not job.is_finished and number:
            result, resumes = job.finish(), bool(job.options.checkpoint)
            raise Stopped(number, stop_message(result["events"], resumes), result)
        return job.finish()

    def _allow_false_start(self, error: Interrupted) -> None:
        """A topic that was just created may have no leader yet, but a wrong address stays wrong."""
        self._false_starts += 1
        if isinstance(error, Unreachable) or self._false_starts > _FALSE_STARTS:
            raise error
        time.sleep(_SECONDS_PER_REPORT * self._false_starts)

    def _wait_out(self, error: Interrupted) -> bool:
        """Pause, the longer the more often it fails. Return whether to go on."""
        self._pause = min(2 * self._pause + 0.1, _LONGEST_PAUSE) if self.status.trouble else 0.0
        deadline = time.monotonic() + self._pause
        while not self._is_stopping():
            self._report(f"reconnecting: {error}")
            if time.monotonic() >= deadline:
                return True
            time.sleep(_SECONDS_PER_REPORT)
        if self._job.options.checkpoint:
            raise StreamClfError(
                f"stopped before it could commit ({error}); "
                "the same command resumes from the last commit"
            )
        return False

    def wait_for_output(self) -> None:
        self._report("waiting for Kafka to take the output")
        if self._is_stopping():
            raise StreamClfError("stopped while Kafka took no output")

    def _is_stopping(self) -> bool:
        return self._is_told_to_stop or bool(self._signals.requested)

    def _report(self, trouble: str | None) -> None:
        before = self.status
        if trouble != before.trouble and trouble:
            log.warning(trouble)
        elif trouble != before.trouble and before.trouble != Status.trouble:
            log.info("Kafka is back")
        self.status = self._job.status(before, trouble)
        self._is_told_to_stop = self._stop is not None and self._stop.is_set()
        if self._watch:
            self._watch(self.status)
