"""Opens a path, a URL or standard input as UTF-8 bytes, whatever its compression."""

import codecs
import importlib
import io
import os
import re
import select
import stat
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any

from stream_clf.errors import InputError, StreamClfError, suggestion

STANDARD_INPUT = "-"

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_COMPRESSIONS = {
    rb"\x1f\x8b": "isal.igzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\xfd7zXZ\0": "lzma",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _ZSTD,
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OPENING_BYTES = 2**16
_PIPE_PATIENCE = 0.05


class Location:
    """A path, an fsspec URL or standard input."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self.is_url = bool(re.match(r"[\w+:]{2,}://", self.path))
        self.name = "standard input" if self.path == STANDARD_INPUT else self.path
        self.size: int | None = None
        """None for a pipe."""
        self.modified: int | None = None
        try:
            if self.is_url:
                # A URL's password and query may be secrets.
                self.name = re.sub(r"(?<=://)[^/]*@|\?.*", "", self.path)
                system, inner = self._file_system()
                self.size = system.size(inner)
            elif self.path != STANDARD_INPUT:
                self._inspect(Path(self.path))
        except (OSError, ValueError, ImportError) as error:
            raise self.failure(error) from None

    def _inspect(self, path: Path) -> None:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise ValueError(f"it is a folder; name the files in it, as in {_pattern_for(path)}")
        if stat.S_ISREG(status.st_mode):
            self.size, self.modified = status.st_size, status.st_mtime_ns

    def _file_system(self) -> Any:
        try:
            import fsspec
        except ImportError:
            raise ImportError("URLs need fsspec; run pip install fsspec") from None
        return fsspec.url_to_fs(self.path)

    def open(self) -> Any:
        if self.is_url:
            system, inner = self._file_system()
            return system.open(inner, "rb")
        if self.path == STANDARD_INPUT:
            return io.FileIO(sys.stdin.fileno(), closefd=False)
        return io.FileIO(self.path)

    def failure(self, error: Exception) -> StreamClfError:
        if isinstance(error, FileNotFoundError):
            folder = Path(self.path).parent
            beside = map(str, folder.iterdir()) if not self.is_url and folder.is_dir() else ()
            return InputError(f"there is no file {self.name}{suggestion(self.path, beside)}")
        cause = str(getattr(error, "strerror", None) or error).replace(self.path, self.name)
        return InputError(f"cannot read {self.name}: {cause}")


def _pattern_for(folder: Path) -> Path:
    """One that passes over the markers and checksums beside an export's parts."""
    parts = (path for path in folder.rglob("[!._]*.*") if path.is_file())
    first = next(parts, folder / "any").relative_to(folder)
    return folder.joinpath(*"*" * len(first.parent.parts), f"*{first.suffix}")


class _Stored(io.RawIOBase):
    """The bytes as they are stored, counted, of which the first can be looked at beforehand."""

    def __init__(self, file: IO[bytes], is_pipe: bool, stopped: threading.Event) -> None:
        self.file: Any = file
        self.is_pipe, self.stopped = is_pipe, stopped
        self.offset = 0
        self.ahead = b""

    def readable(self) -> bool:
        return True

    def has_more(self, patience: float) -> bool:
        """Whether a read would return within this many seconds."""
        if self.ahead or not self.is_pipe or sys.platform == "win32":
            return True
        return bool(select.select([self.file], [], [], max(patience, 0))[0])

    def readinto(self, target: Any) -> int:
        while not self.has_more(_PIPE_PATIENCE):
            if self.stopped.is_set():
                raise EOFError
        if self.ahead:
            size = min(len(target), len(self.ahead))
            target[:size], self.ahead = self.ahead[:size], self.ahead[size:]
        else:
            size = self.file.readinto(target)
        self.offset += size
        return size

    def peek(self, size: int) -> bytes:
        opening = b""
        while len(opening) < size and b"\n" not in opening and (more := self.read(size)):
            opening += more
        self.ahead, self.offset = opening, 0
        return opening


class Stream:
    """A file's text as UTF-8, with a line feed in every line break."""

    def __init__(self, location: Location, stopped: threading.Event) -> None:
        self.location = location
        self.notes: list[str] = []
        self.file = location.open()
        self._stored = _Stored(self.file, location.size is None, stopped)
        self._bytes: Any = self._stored
        magic = self._stored.peek(16)
        for pattern, module in _COMPRESSIONS.items():
            if re.match(pattern, magic):
                self._bytes = importlib.import_module(module).open(self._stored)
        self._decoder: Any = None
        self._ahead = b""
        self._settle_encoding(self.read(_OPENING_BYTES))
        self.opening = self._ahead
        self.is_plain = self._bytes is self._stored and self._decoder is None
        """Whether the text is the stored bytes, so that `seek` works."""

    def _settle_encoding(self, opening: bytes) -> None:
        encoding = next((name for mark, name in _MARKS.items() if opening.startswith(mark)), None)
        self.skipped = len(codecs.BOM_UTF8) if opening.startswith(codecs.BOM_UTF8) else 0
        self._ahead = opening = opening[self.skipped :]
        if encoding or (
            b"\r" in opening[:-1] and b"\n" not in opening and b"\0" not in opening[:4096]
        ):
            decoder = codecs.getincrementaldecoder(encoding or "utf-8")
            errors = "strict" if encoding else "surrogateescape"
            self._decoder = io.IncrementalNewlineDecoder(decoder(errors), translate=True)
            self._ahead = self._decoded(opening)
            self.notes += [f"read as {encoding.upper()}"] if encoding else []

    @property
    def bytes_done(self) -> int:
        return self._stored.offset

    def seek(self, offset: int) -> None:
        self._ahead = self._stored.ahead = b""
        self._stored.offset = self.file.seek(self.skipped + offset)

    def read(self, size: int) -> bytes:
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self.fill(buffer)])

    def fill(self, target: memoryview) -> int:
        """Fill `target`, unless that means waiting for a pipe. Return the size, 0 at the end."""
        size = self._read_some(target)
        deadline = time.monotonic() + _PIPE_PATIENCE
        while 0 < size < len(target) and self._stored.has_more(deadline - time.monotonic()):
            if not (more := self._read_some(target[size:])):
                break
            size += more
        return size

    def _read_some(self, target: memoryview) -> int:
        while not self._ahead:
            size = self._read_bytes(target)
            if self._decoder is None:
                return size
            self._ahead = self._decoded(bytes(target[:size]))
            if not size:
                break
        size = min(len(target), len(self._ahead))
        target[:size], self._ahead = self._ahead[:size], self._ahead[size:]
        return size

    def _read_bytes(self, target: memoryview) -> int:
        if self._bytes is self._stored:
            return int(self._stored.readinto(target))
        try:
            return int(self._bytes.readinto(target))
        except Exception as error:  # each compression has error classes of its own
            name = self.location.name
            raise InputError(f"{name} is cut short or damaged ({error}); copy it again") from None

    def _decoded(self, data: bytes) -> bytes:
        try:
            return str(self._decoder.decode(data, not data)).encode(errors="surrogateescape")
        except UnicodeError as error:
            raise InputError(f"{self.location.name} is cut short or damaged: {error}") from None

    def close(self) -> None:
        self.file.close()
