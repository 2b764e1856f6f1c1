"""A folder that holds one run's state, and the rule for when to write it."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from stream_clf import saved
from stream_clf.errors import InputError, StreamClfError, UsageError
from stream_clf.loading import read_saved
from stream_clf.saved import Tree

from .output_file import try_lock, writing

DEFAULT_SECONDS = 1.0
_LARGEST_SHARE_OF_TIME = 0.04


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder, and keep other runs out of it."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--checkpoint {folder} is a file; name a folder")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not try_lock(descriptor):
            raise StreamClfError(
                f"another run is using the checkpoint {folder}; stop it, or name another folder"
            )
        yield
    finally:
        os.close(descriptor)


class Checkpoint:
    """A replay's state, in a locked folder."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "state"
        for left_by_a_crash in folder.glob(".state.*.tmp"):
            left_by_a_crash.unlink()

    def read(self) -> Tree:
        """What was last written, or None."""
        if not self._path.exists():
            return None
        state = saved.read(self._path)
        if not isinstance(state, dict) or state.get("kind") != "checkpoint":
            raise InputError(f"{self._path} is not a replay's checkpoint; name another folder")
        return state

    def write(self, state: dict[str, Tree]) -> None:
        with writing(self._path):
            saved.write(self._path, {"kind": "checkpoint"} | state)


def open_checkpoint(
    folder: Path | None, resources: contextlib.ExitStack
) -> tuple[Checkpoint | None, Tree]:
    """The folder's checkpoint, locked for as long as `resources` are open, and what it holds."""
    if folder is None:
        return None, None
    resources.enter_context(locked(folder))
    checkpoint = Checkpoint(folder)
    return checkpoint, checkpoint.read()


def read_models(path: Path) -> Tree:
    """A saved file, or the latest state in the checkpoint of a replay or of one consumer."""
    if not path.is_dir():
        return read_saved(path)
    if not (states := [*path.glob("state"), *path.glob("share-0-of-1/*.state")]):
        raise InputError(
            f"{path} is a folder, and no checkpoint of one run; name a file that --save wrote"
        )
    return read_saved(max(states))


class CheckpointTimer:
    """Falls due every `seconds`; by default every second, or less often if that costs much."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self.is_stretched = False
        """Whether the last checkpoint cost so much that the next was put off."""
        self._due = time.monotonic() + (DEFAULT_SECONDS if seconds is None else seconds)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Wrap the taking of each checkpoint."""
        start = time.monotonic()
        yield
        end = time.monotonic()
        affordable = max(DEFAULT_SECONDS, (end - start) / _LARGEST_SHARE_OF_TIME)
        self.is_stretched = self._seconds is None and affordable > DEFAULT_SECONDS
        self._due = end + (affordable if self._seconds is None else self._seconds)
