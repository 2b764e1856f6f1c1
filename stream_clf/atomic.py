"""Writes a file so that a crash leaves either the old one or the new one, whole."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_BUFFER_SIZE = 2**16


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that durably takes the place of `path` if the block ends without error."""
    path = path.resolve()
    unfinished = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with unfinished.open("xb", _BUFFER_SIZE) as file:
            with contextlib.suppress(FileNotFoundError):
                unfinished.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        if error.filename == str(unfinished):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            unfinished.unlink()
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
