"""Writes the records of files to a topic, as JSON objects."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stream_clf.batch import Reject
from stream_clf.errors import InputError, StreamClfError
from stream_clf.features.texts import Texts

from ..decoding import JsonDecoder, json_field_names
from ..fields import Fields, no_such_field
from ..files.reading import json_records
from ..result import Figures
from .client import connect
from .options import PublishOptions
from .output import Output, provide_topics
from .settings import read_settings

log = logging.getLogger(__name__)

_REJECTS_NOTED = 3
_SECONDS_PER_BURST = 0.005
_RECORDS_SEARCHED_FOR_THE_KEY = 1000

FilePath = str | os.PathLike[str]


def publish(files: FilePath | Sequence[FilePath], topic: str, **options: Any) -> Figures:
    """Write the records of files to a topic, as `stream-clf publish` does.

    The keywords are the command's options, such as `brokers="localhost:9092"` or `key="id"`.
    The result has `published`, `rejected` and `notes`.
    """
    paths = [files] if isinstance(files, str | os.PathLike) else files
    summary = run_publisher(
        [os.fspath(path) for path in paths], PublishOptions.of({"topic": topic, **options})
    )
    for note in summary["notes"]:
        log.warning("%s", note)
    return summary


def run_publisher(
    paths: list[str],
    options: PublishOptions,
    progress: Callable[[int, None], None] | None = None,
) -> Figures:
    assert options.topic
    topic, count, start = options.topic, 0, time.perf_counter()
    settings = read_settings(options.brokers, options.client, options.client_config)
    records = _Records(paths, options)
    with contextlib.ExitStack() as resources:
        client = resources.enter_context(contextlib.closing(connect(settings)))
        output = None
        for keys, values in records.paced(options.rate) if options.rate else records:
            if output is None:  # Only now, so that a file that cannot be read creates no topic.
                topics = provide_topics(client, [topic], options.partitions)
                writer = resources.enter_context(contextlib.closing(client.writer(None)))
                output = resources.enter_context(_flushed(Output(writer, topics, _Waiting())))
            output.send(topic, keys, values)
            count += len(values)
            if progress:
                progress(count, None)
    timing = {"seconds": time.perf_counter() - start}
    return Figures(published=count, rejected=records.rejected, notes=records.notes(), timing=timing)


@contextlib.contextmanager
def _flushed(output: Output) -> Iterator[Output]:
    try:
        yield output
    except InputError as error:
        output.flush()
        raise StreamClfError(f"{error} (the records before it were published)") from error
    output.flush()


class _Waiting:
    _said = float("-inf")

    def __call__(self) -> None:
        if time.monotonic() - self._said > 60:
            self._said = time.monotonic()
            log.warning("waiting for Kafka to take the records; Ctrl-C gives up")


class _Records:
    """The files' records in blocks, as keys and values."""

    def __init__(self, paths: list[str], options: PublishOptions) -> None:
        self._paths, self._format, self._key = paths, options.format, options.key
        self._key_reader: JsonDecoder | None = None
        self._read_as: list[str] = []
        self._rejects: list[Reject] = []
        self.rejected = 0

    def __iter__(self) -> Iterator[tuple[Texts | None, Texts]]:
        for records, rejects, notes in json_records(self._paths, self._format):
            self._read_as = notes
            self._reject(rejects)
            values = Texts.of(records)
            yield self._keyed(values, records) if self._key and records else (None, values)

    def paced(self, rate: float) -> Iterator[tuple[Texts | None, Texts]]:
        burst, due = max(1, int(rate * _SECONDS_PER_BURST)), time.monotonic()
        for keys, values in self:
            for first in range(0, len(values), burst):
                end = min(first + burst, len(values))
                time.sleep(max(0, due - time.monotonic()))
                yield keys and keys.between(first, end), values.between(first, end)
                # After a stall, do not make up for more than a second.
                due = max(due, time.monotonic() - 1) + (end - first) / rate

    def _keyed(self, values: Texts, records: list[bytes]) -> tuple[Texts | None, Texts]:
        """Keys are spelled as ids are, so that an event and its label get the same one."""
        if self._key_reader is None:
            names = json_field_names(records[:_RECORDS_SEARCHED_FOR_THE_KEY])
            fields = Fields(label=(), id=self._key).spelled_as(names)
            if fields.absent_from(names):
                raise no_such_field(self._paths[0], str(self._key), "--key", names)
            self._key_reader = JsonDecoder(fields)
        batch, kept = self._key_reader.decode(values, lambda _: "a record")
        self._reject(batch.rejects)
        return batch.ids, values.take(kept) if batch.rejects else values

    def _reject(self, rejects: list[Reject]) -> None:
        self.rejected += len(rejects)
        self._rejects = (self._rejects + rejects)[:_REJECTS_NOTED]

    def notes(self) -> list[str]:
        notes = [*self._read_as, *(f"rejected {r.where}: {r.cause}" for r in self._rejects)]
        more = self.rejected > len(self._rejects)
        return [*notes, f"{self.rejected:,} records were rejected in all"] if more else notes
