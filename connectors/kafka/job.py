"""One consumer's work without a checkpoint: read, run through the models, write."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from stream_clf.engine import Windows
from stream_clf.errors import UsageError
from stream_clf.features.texts import Texts
from stream_clf.saved import Tree

from ..fields import listed
from ..files.checkpoint import read_models
from ..result import Result
from ..run import Run
from .client import Client, Topic, Transactions, connect
from .interleave import Step
from .options import ConsumeOptions
from .output import Output, TopicSink, provide_topics
from .pieces import Decoder
from .records import Partition
from .settings import ClientSettings, read_settings
from .source import Inputs, TopicSource, find_topics
from .status import Status

if TYPE_CHECKING:
    from .avro import AvroReader

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1

_SURVEY_SECONDS = 1.0
_STEP_SECONDS = 0.1
_FIRST_STEP_SIZE = 256
_RATE_SECONDS = 2.0


class Job:
    """After an `Interrupted`, call `disconnect` and `connect` again.

    The run and the writer live through that, and only the reading starts anew. No offsets are
    committed, since what was learned goes with the process.
    """

    run: Run

    def __init__(
        self, topics: tuple[str, ...], options: ConsumeOptions, blocked: Callable[[], None]
    ) -> None:
        self.options, self._blocked = options, blocked
        self._settings = read_settings(options.brokers, options.client, options.client_config)
        self._avro = _avro_reader(options, self._settings)
        reading = options.start == "latest", options.until_end, options.skip_lost
        self._inputs = Inputs(topics, options.labels_topic, *options.share, *reading)
        self._source = TopicSource(self._inputs)
        self._lifetime, self._connection = contextlib.ExitStack(), contextlib.ExitStack()
        self._output: Output | None = None
        self._sinks = {
            kind: TopicSink(functools.partial(self._send, topic))
            for kind, topic in options.output_topics().items()
        }
        self._step_size = _FIRST_STEP_SIZE
        self._unreported: Windows | None = None
        self._queues_labels = options.labels_topic and (
            options.time or options.settings().needs_times
        )
        """Whether the engine gives labels their turn by its clock, as it does in a replay."""
        self.has_connected = self._is_prepared = False
        self.is_proven = True
        """Whether a whole cycle of the work has succeeded since the last interruption."""

    def connect(self) -> None:
        self.is_proven = not self.has_connected
        client = self._connection.enter_context(contextlib.closing(connect(self._settings)))
        topics = find_topics(client, self._inputs.names)
        self._inputs.check_shares(topics)
        self._prepare(client, topics)
        is_new = not self.run.engine.events
        self._decoder = Decoder(self.options, self.run.fields, self._avro, is_new)
        self._connection.callback(self._source.close)
        self._source.open(client, topics, self._decoder)
        self._surveyed = time.monotonic()
        self.has_connected = True

    def _prepare(self, client: Client, topics: Mapping[str, Topic]) -> None:
        if not self._is_prepared:
            if self._sinks:
                self._open_output(client, None, self._lifetime)
            self._start_run(self.options, None, self._lifetime)
            self._start_source(self._loaded_offsets(topics))
            self._is_prepared = True
            self.run.publish_files()

    def _loaded_offsets(self, topics: Mapping[str, Topic]) -> dict[Partition, int]:
        """Where the run that saved `--load` stopped, so that nothing is learned a second time."""
        if not self.options.load or self.options.start:
            return {}
        saved = read_models(self.options.load).get("source")
        return self._inputs.positions_in(saved, topics) if saved else {}

    def _start_source(self, offsets: Mapping[Partition, int]) -> None:
        self._source.restore(None, offsets)
        if offsets and not self.has_connected:
            log.info(f"starting at {listed([f'{p} offset {at}' for p, at in offsets.items()])}")

    def _start_run(self, options: ConsumeOptions, state: Tree, owner: contextlib.ExitStack) -> None:
        command = self.options.command(self._inputs.events)
        self.run = owner.enter_context(Run(options, state, sinks=self._sinks, command=command))

    def _open_output(
        self, client: Client, transactions: Transactions | None, owner: contextlib.ExitStack
    ) -> None:
        topics = provide_topics(client, set(self.options.output_topics().values()))
        writer = owner.enter_context(contextlib.closing(client.writer(transactions)))
        self._output = Output(writer, topics, self._blocked, can_redo=transactions is not None)

    def _send(self, topic: str, keys: Texts | None, values: Texts) -> None:
        if self._output:
            self._output.send(topic, keys, values)

    def disconnect(self) -> None:
        self._connection.close()

    def close(self) -> None:
        with self._lifetime:
            self.disconnect()

    def require_claim(self) -> None:
        """Raise if another consumer has taken this one's place."""

    @property
    def is_finished(self) -> bool:
        return self._source.is_finished

    def advance(self) -> None:
        """Do a short stretch of the work."""
        self._process(POLL_SECONDS)
        if self._is_survey_due():
            self._survey()
            self.is_proven = True

    def _process(self, timeout: float) -> bool:
        step = self._source.read(timeout, self._step_size)
        if step:
            self._run_step(step)
        is_lull = self._queues_labels and not self._source.has_events_ahead
        if is_lull and self.run.engine.label_counts()["queued"]:
            self._note_windows(self.run.catch_up().windows)
            return True
        return step is not None

    def _run_step(self, step: Step) -> None:
        start = time.monotonic()
        if "predictions" in self._sinks:
            self._sinks["predictions"].record_keys = step.keys
        if step.labels and self._queues_labels:
            step.labels.positions = None
        self._note_windows(self.run.step(step.batch, step.labels).windows)
        # With a slow model, short steps keep commits and signals on time.
        seconds, size = time.monotonic() - start, len(step.batch) + len(step.labels or ())
        affordable = int(size * _STEP_SECONDS / seconds) + 1
        if seconds > _STEP_SECONDS or affordable > self._step_size:
            self._step_size = min(max(affordable, self._step_size // 4), self._step_size * 4)

    def _note_windows(self, windows: Windows) -> None:
        if len(windows):
            self._unreported = windows

    def _is_survey_due(self) -> bool:
        return time.monotonic() - self._surveyed >= _SURVEY_SECONDS

    def _survey(self) -> None:
        self._source.survey()
        self._surveyed = time.monotonic()

    def settle(self) -> None:
        """Make the work so far last, before `finish`."""

    def finish(self) -> Result:
        source = self._source
        if self.is_finished and self._decoder.missing_label and not self.options.load:
            raise self._decoder.missing_label
        if self.options.share.of == 1:
            self.run.saved_too["source"] = source.snapshot()
        if source.tombstones:
            self.run.note(f"records skipped for their null value: {source.tombstones:,}")
        if source.lost:
            self.run.note(f"offsets deleted before they were read: {source.lost:,}")
        offsets = {str(partition): at for partition, at in sorted(source.positions.items())}
        figures = {"tombstones": source.tombstones, "lost": source.lost, "offsets": offsets}
        result = self.run.finish(not self.is_finished, **figures, **self._more_figures())
        if self._output:
            self._output.flush()
        return result

    def _more_figures(self) -> dict[str, Any]:
        return {}

    def status(self, before: Status, trouble: str | None) -> Status:
        engine, seconds = self.run.engine, time.monotonic() - before.made
        latest = max(0, engine.events - before.events) / seconds if before.lags else 0.0
        windows, self._unreported = self._unreported, None
        return Status(
            events=engine.events,
            labelled=engine.labelled,
            waiting=engine.label_counts().get("waiting", 0),
            rejected=engine.rejected,
            tombstones=self._source.tombstones,
            lost=self._source.lost,
            rate=latest + (before.rate - latest) * math.exp(-seconds / _RATE_SECONDS)
            if before.rate
            else latest,
            lags=self._source.lags(),
            windows=_last_figures(windows) if windows else before.windows,
            trouble=trouble,
        )


def _last_figures(windows: Windows) -> dict[str, dict[str, float]]:
    last = {record["model"]: record for record in windows.records(confusion=False)}
    return {
        model: {name: record[name] for name in windows.metrics if record[name] is not None}
        for model, record in last.items()
    }


def _avro_reader(options: ConsumeOptions, settings: ClientSettings) -> "AvroReader | None":
    url = options.schema_registry or settings.properties.get("schema.registry.url")
    if not url and not options.avro_schema:
        return None
    try:
        from .avro import AvroReader, Registry

        return AvroReader(options.avro_schema, Registry(url, settings.properties) if url else None)
    except ImportError as error:
        raise UsageError(
            "reading Avro needs an extra; in a clone, pip install '.[avro]'"
        ) from error
