"""Writes records to a CSV, JSON Lines or Parquet file, on a thread of its own."""

import collections
import contextlib
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from stream_clf.saved import Tree

from ..records import Records, Rows
from ..records.rows import Columns
from .output_file import OutputFile, OutputStream
from .output_paths import format_of, is_stream

_MOST_PENDING = 4
_GZIP = 31  # zlib's name for this framing


def open_sink(
    path: Path, columns: Columns, position: Tree = None, spool: Path | None = None
) -> "FileSink":
    """Start a file, or go on from a `position` that `commit` gave.

    Parquet can only go on if it is given a `spool`, a file that lasts from run to run.
    """
    if format_of(path) == "parquet":
        from .parquet_sinks import ParquetSink, SpooledParquetSink

        if spool is None:
            return ParquetSink(path, columns)
        return SpooledParquetSink(path, columns, spool, position)
    sink = TextSink(path, OutputStream(path) if is_stream(path) else OutputFile(path, position))
    if position is None and format_of(path) == "csv":
        sink.write(Rows(columns, [{name: name for name in columns}]))
    return sink


class FileSink:
    def __init__(self) -> None:
        self._opened = contextlib.ExitStack()
        self._thread = ThreadPoolExecutor(1, "stream-clf-sink")
        self._pending: collections.deque[Future[None]] = collections.deque()

    def write(self, records: Records) -> None:
        self._wait(_MOST_PENDING - 1)
        self._pending.append(self._thread.submit(self._append, records))

    def flush(self) -> None:
        self._wait(0)

    def commit(self) -> Tree:
        """Make what was written durable, and give the position to go on from, if there is one."""

    def complete(self) -> None:
        """Write all that is left. There will be no more records."""
        self.flush()

    def publish(self) -> None:
        """Give the file its real name, if it can be read as it is."""
        raise NotImplementedError

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._opened.close()

    def _wait(self, most_pending: int) -> None:
        while self._pending and (len(self._pending) > most_pending or self._pending[0].done()):
            self._pending[0].result()  # a failure stays in place, so no commit can pass over it
            self._pending.popleft()

    def _append(self, records: Records) -> None:
        raise NotImplementedError


class TextSink(FileSink):
    def __init__(self, path: Path, file: OutputFile | OutputStream) -> None:
        super().__init__()
        self._opened.callback(file.close)
        self._file = file
        self._is_csv, self._is_compressed = format_of(path) == "csv", path.suffix.lower() == ".gz"

    def commit(self) -> Tree:
        self.flush()
        return self._file.commit()

    def publish(self) -> None:
        self.flush()
        self._file.publish()

    def _append(self, records: Records) -> None:
        lines = records.csv_lines() if self._is_csv else records.json_lines()
        self._file.write(zlib.compress(lines, 1, _GZIP) if self._is_compressed else lines)
