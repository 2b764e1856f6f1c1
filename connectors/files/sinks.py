"""Writes records to a CSV, JSON Lines or Parquet file, on a thread of its own."""

import collections
import io
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from stream_clf.atomic import replacing
from stream_clf.saved import Tree

from ..records import Records, Rows
from ..records.rows import Columns
from .output_file import OutputFile, OutputStream, writing
from .output_paths import format_of, is_stream

if TYPE_CHECKING:
    import polars as pl

_MOST_PENDING = 4
_GZIP = 31  # zlib's name for this framing


def open_sink(
    path: Path, columns: Columns, position: Tree = None, spool: Path | None = None
) -> "FileSink":
    """Start a file, or go on from a `position` that `commit` gave.

    Parquet can only go on if it is given a `spool`, a file that lasts from run to run.
    """
    if format_of(path) == "parquet":
        return ParquetSink(path, columns, OutputFile(spool or path, position))
    file = OutputStream(path) if is_stream(path) else OutputFile(path, position)
    sink = TextSink(path, file)
    if position is None and format_of(path) == "csv":
        sink.write(Rows(columns, [{name: name for name in columns}]))
    return sink


class FileSink:
    def __init__(self, file: OutputFile | OutputStream) -> None:
        self._file = file
        self._thread = ThreadPoolExecutor(1, "stream-clf-sink")
        self._pending: collections.deque[Future[None]] = collections.deque()

    def write(self, records: Records) -> None:
        self._wait(_MOST_PENDING - 1)
        self._pending.append(self._thread.submit(self._append, records))

    def flush(self) -> None:
        self._wait(0)

    def commit(self) -> Tree:
        self.flush()
        return self._file.commit()

    def publish(self) -> None:
        self.flush()
        self._file.publish()

    def finish(self) -> None:
        self.publish()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._file.close()

    def _wait(self, most_pending: int) -> None:
        while self._pending and (len(self._pending) > most_pending or self._pending[0].done()):
            self._pending[0].result()  # a failure stays in place, so no commit can pass over it
            self._pending.popleft()

    def _append(self, records: Records) -> None:
        raise NotImplementedError


class TextSink(FileSink):
    def __init__(self, path: Path, file: OutputFile | OutputStream) -> None:
        super().__init__(file)
        self._is_csv, self._is_compressed = format_of(path) == "csv", path.suffix.lower() == ".gz"

    def _append(self, records: Records) -> None:
        lines = records.csv_lines() if self._is_csv else records.json_lines()
        self._file.write(zlib.compress(lines, 1, _GZIP) if self._is_compressed else lines)


class ParquetSink(FileSink):
    """Parquet cannot be appended to, so records wait in a spool of Arrow chunks until the end."""

    _file: OutputFile

    def __init__(self, path: Path, columns: Columns, spool: OutputFile) -> None:
        super().__init__(spool)
        self._path, self._columns = path, columns

    def commit(self) -> Tree:
        return None if self._file.path == self._path else super().commit()

    def publish(self) -> None:
        pass

    def finish(self) -> None:
        from polars.io.plugins import register_io_source

        self.flush()
        schema = Rows(self._columns, []).frame().schema
        with writing(self._path), replacing(self._path) as file:
            frames = register_io_source(lambda *_: self._spooled(), schema=schema)
            frames.sink_parquet(file, compression="lz4")

    def _append(self, records: Records) -> None:
        chunk = io.BytesIO()
        records.frame().write_ipc(chunk)
        self._file.write(chunk.tell().to_bytes(8))
        self._file.write(chunk.getbuffer())

    def _spooled(self) -> Iterator["pl.DataFrame"]:
        import polars as pl

        with self._file.reader() as spool:
            while size := int.from_bytes(spool.read(8)):
                yield pl.read_ipc(spool.read(size))
