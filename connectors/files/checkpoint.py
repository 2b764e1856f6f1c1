"""A folder that holds one run's state, and the rule for when to write it."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from stream_clf import saved
from stream_clf.errors import InputError, StreamClfError, UsageError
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


def require_same_options(folder: Path, then: Mapping[str, Tree], now: Mapping[str, Tree]) -> None:
    """Both are what `Options.identity` gives."""
    for name in now | then:  # type: ignore[operator]
        if then.get(name) != now.get(name):
            raise UsageError(
                f"the checkpoint {folder} was made with {_worded(name, then.get(name))}, and this "
                f"run has {_worded(name, now.get(name))}; repeat the first command, or delete the "
                "checkpoint to start again"
            )


def _worded(name: str, value: Tree) -> str:
    if value is None or value is False or value == []:
        return f"no {name}"
    values = value if isinstance(value, list) else [value]
    return name if value is True else " ".join(f"{name} {each}" for each in values)


class Checkpoint:
    """The state in a locked folder. It only serves a run with the options that made it."""

    def __init__(self, folder: Path, options: Mapping[str, Tree]) -> None:
        self._path, self._options = folder / "state", options
        for left_by_a_crash in folder.glob(".state.*.tmp"):
            left_by_a_crash.unlink()

    def read(self) -> Tree:
        """What was last written, or None."""
        if not self._path.exists():
            return None
        match saved.read(self._path):
            case {"kind": "checkpoint", "options": options, "state": state}:
                require_same_options(self._path.parent, options, self._options)
                return state
        raise InputError(f"{self._path} is not a replay's checkpoint; name another folder")

    def write(self, state: Tree) -> None:
        with writing(self._path):
            tree = {"kind": "checkpoint", "options": dict(self._options), "state": state}
            saved.write(self._path, tree)


class Schedule:
    """Falls due every `seconds`; by default every second, or less often if that costs much."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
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
        self._due = end + (affordable if self._seconds is None else self._seconds)
