"""One consumer's folder of snapshots. None is ever rewritten, so two processes may share it."""

import contextlib
import os
import re
from pathlib import Path

from stream_clf import saved
from stream_clf.errors import InputError
from stream_clf.saved import Tree

from ..files.output_file import writing

NAME = re.compile(r"\d{12}-[0-9a-f]{12}")
"""A generation, which counts commits, and a part that no other process would choose."""


def generation_of(name: str | None) -> int:
    return int(name.partition("-")[0]) if name else 0


class Snapshots:
    """A snapshot is `.pending` until its commit is known to have succeeded, and then `.state`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, generation: int, tree: Tree) -> str:
        name = f"{generation:012}-{os.urandom(6).hex()}"
        with writing(self.folder):
            saved.write(self.path(name, "pending"), tree)
        return name

    def confirm(self, name: str) -> None:
        """Mark a snapshot as committed, and delete those that can never be needed again."""
        with contextlib.suppress(FileNotFoundError):
            self.path(name, "pending").rename(self.path(name, "state"))
        if not self.path(name, "state").exists():
            return
        for path in self.folder.iterdir():
            # Later generations may be a successor's.
            other = NAME.search(path.name)
            if other and other[0] != name and generation_of(other[0]) <= generation_of(name):
                path.unlink(missing_ok=True)

    def read(self, name: str, kind: str = "state") -> Tree:
        tree = saved.read(self.path(name, kind))
        if not isinstance(tree, dict) or "commit" not in tree:
            raise InputError(f"{self.path(name, kind)} is not a consumer's snapshot")
        return tree

    def names(self, kind: str) -> list[str]:
        """Oldest first."""
        return sorted(p.stem for p in self.folder.glob(f"*.{kind}") if NAME.fullmatch(p.stem))

    def path(self, name: str, kind: str) -> Path:
        return self.folder / f"{name}.{kind}"
