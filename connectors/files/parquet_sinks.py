"""Writes records as Parquet, which has to be written in one go."""

import contextlib
import io
import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from stream_clf.errors import StreamClfError
from stream_clf.saved import Tree

from ..records import Records, Rows
from ..records.rows import Columns
from .output_file import OutputFile
from .sinks import FileSink

_CHUNK_SIZE_BYTES = 8


class ParquetOutput:
    """Hands frames to polars' writer, which pulls them on a thread of its own."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self._file = OutputFile(path)
        self._frames: queue.Queue[pl.DataFrame | None] = queue.Queue(2)
        self._thread = ThreadPoolExecutor(1, "stream-clf-parquet")
        self._written = self._thread.submit(self._write_all, Rows(columns, []).frame().schema)

    def _write_all(self, schema: pl.Schema) -> None:
        frames = register_io_source(lambda *_: self._received(), schema=schema)
        try:
            frames.sink_parquet(self._file.raw(), compression="lz4")
        except (OSError, pl.exceptions.PolarsError) as error:
            cause = str(error).splitlines()[0].rpartition(": ")[2]
            raise StreamClfError(f"cannot write {self._file.path}: {cause}") from error

    def _received(self) -> Iterator[pl.DataFrame]:
        while (frame := self._frames.get()) is not None:
            yield frame

    def write(self, frame: pl.DataFrame | None) -> None:
        """None ends the file."""
        while not self._written.done():
            with contextlib.suppress(queue.Full):
                return self._frames.put(frame, timeout=0.1)
        self._written.result()

    def complete(self) -> None:
        self.write(None)
        self._written.result()

    def publish(self) -> None:
        if self._written.done():
            self._written.result()
            self._file.publish()

    def close(self) -> None:
        # Even a writer that has failed may have left a thread waiting for a frame.
        with contextlib.suppress(queue.Empty):
            while True:
                self._frames.get_nowait()
        self._frames.put(None)
        self._thread.shutdown()
        self._file.close()


class ParquetSink(FileSink):
    def __init__(self, path: Path, columns: Columns) -> None:
        super().__init__()
        self._file = self._opened.enter_context(contextlib.closing(ParquetOutput(path, columns)))

    def complete(self) -> None:
        self.flush()
        self._file.complete()

    def publish(self) -> None:
        self._file.publish()

    def _append(self, records: Records) -> None:
        self._file.write(records.frame())


class SpooledParquetSink(ParquetSink):
    """Records wait until the end in a spool of Arrow chunks, which can be cut back and resumed."""

    def __init__(self, path: Path, columns: Columns, spool: Path, position: Tree) -> None:
        self._spool = OutputFile(spool, position)
        super().__init__(path, columns)
        self._opened.callback(self._spool.close)

    def commit(self) -> Tree:
        self.flush()
        return self._spool.commit()

    def complete(self) -> None:
        self.flush()
        with self._spool.reader() as spool:
            while size := int.from_bytes(spool.read(_CHUNK_SIZE_BYTES)):
                self._file.write(pl.read_ipc(spool.read(size)))
        super().complete()

    def _append(self, records: Records) -> None:
        chunk = io.BytesIO()
        records.frame().write_ipc(chunk, compression="lz4")
        self._spool.write(chunk.tell().to_bytes(_CHUNK_SIZE_BYTES))
        self._spool.write(chunk.getbuffer())
