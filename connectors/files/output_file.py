"""A file that is appended to, and that a resumed run cuts back to its checkpoint."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

import xxhash

from stream_clf.atomic import sync_folder
from stream_clf.errors import InputError, StreamClfError

Position: TypeAlias = tuple[int, str]
"""A file's size, and a digest of its last bytes."""

_DIGESTED_BYTES = 4096
_CACHED_BYTES = 2**25


class OutputFile:
    """Grows under a hidden name until it is published, so a failure spares an earlier file."""

    def __init__(self, path: Path, position: Position | None = None) -> None:
        self.path, self._target = path, path.resolve()
        self._hidden = self._target.with_name(f".{self._target.name}.partial")
        self._is_cut, self._is_needed = False, position is not None
        with writing(path):
            self._place, self._file = self._reopened(position) if position else self._created()
        self._file.seek(position[0] if position else 0)

    def write(self, data: bytes | memoryview) -> None:
        with writing(self.path):
            self._cut()
            self._file.write(data)
            self._file.flush()
            if (behind := self._file.tell() - _CACHED_BYTES) > 0 and hasattr(os, "posix_fadvise"):
                # The disk starts on it now and not at the end, and its memory is used again.
                os.posix_fadvise(self._file.fileno(), 0, behind, os.POSIX_FADV_DONTNEED)

    def commit(self) -> Position:
        """Make all that was written durable. From now on, the file outlasts a failure."""
        with writing(self.path):
            self._cut()
            os.fsync(self._file.fileno())
            if not self._is_needed:
                sync_folder(self._target.parent)
        self._is_needed = True
        return _position(self._file, self._file.tell())

    def publish(self) -> None:
        """Take the real name."""
        with writing(self.path):
            self._cut()
            if self._place != self._target:
                self.commit()
                self._place = self._hidden.replace(self._target)
                sync_folder(self._target.parent)

    def raw(self) -> BinaryIO:
        """For a library to write to."""
        self._cut()
        return self._file

    def reader(self) -> BinaryIO:
        self._cut()
        return self._place.open("rb")

    def close(self) -> None:
        if not self._is_needed:
            self._hidden.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # only a write that already failed is left to flush
            self._file.close()

    def _cut(self) -> None:
        # Not on opening, since the run may yet be refused.
        if not self._is_cut:
            self._file.truncate()
            self._is_cut = True

    def _created(self) -> tuple[Path, BinaryIO]:
        file = self._locked(self._hidden, os.O_CREAT)
        with contextlib.suppress(FileNotFoundError):
            self._hidden.chmod(self._target.stat().st_mode)
        return self._hidden, file

    def _reopened(self, position: Position) -> tuple[Path, BinaryIO]:
        for place in filter(Path.is_file, (self._hidden, self._target)):
            file = self._locked(place)
            if _position(file, position[0]) == position:
                return place, file
            file.close()
        raise InputError(
            f"{self.path} is not as the checkpoint left it; "
            "put it back, or delete the checkpoint to start again"
        )

    def _locked(self, path: Path, flags: int = 0) -> BinaryIO:
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_NOFOLLOW | flags, 0o666), "r+b")
        if not try_lock(file.fileno()):
            file.close()
            raise StreamClfError(f"another run is writing {self.path}; choose another name")
        return file


class OutputStream:
    """Standard output, a pipe or a device: written at once, and never taken back."""

    def __init__(self, path: Path) -> None:
        self.path = "standard output" if str(path) == "-" else path
        with writing(self.path):
            self._file = sys.stdout.buffer if str(path) == "-" else path.open("ab")

    def write(self, data: bytes | memoryview) -> None:
        with writing(self.path):
            self._file.write(data)
            self._file.flush()

    def commit(self) -> None:
        pass

    def publish(self) -> None:
        pass

    def close(self) -> None:
        if isinstance(self.path, Path):
            with contextlib.suppress(OSError):
                self._file.close()


@contextlib.contextmanager
def writing(path: object) -> Iterator[None]:
    """Name the user's path in a failure, and not a temporary one."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StreamClfError(f"cannot write {path}: {error.strerror or error}") from error


def try_lock(descriptor: int) -> bool:
    """The lock lasts until the descriptor is closed, however the process ends."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _position(file: BinaryIO, size: int) -> Position:
    count = min(size, _DIGESTED_BYTES)
    return size, xxhash.xxh3_64_hexdigest(os.pread(file.fileno(), count, size - count))
