"""How consumers that each own a share of the partitions learn from one another.

A round is one file with the models of all learning handed in so far. Right after a commit, a
share adds what it has learned since the round that it last adopted, writes that as the next
round, and adopts the latest. No share waits for another.

A round lists the last commit that each share handed in, and only one process can create a given
round. So handing in can be repeated after any crash, and nothing counts twice.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import stream_clf
from stream_clf import saved
from stream_clf.atomic import sync_folder
from stream_clf.engine import Engine
from stream_clf.errors import InputError
from stream_clf.saved import Tree

from ..files.output_file import writing
from ..models import check_mergeable, frozen, thawed


class Rounds:
    def __init__(self, checkpoint: Path, group: str, share: int) -> None:
        self._folder, self._group, self._share = checkpoint / "rounds", group, share

    def start(self, engine: Engine, tree: Tree) -> None:
        """Resume a `snapshot`, or without one take the engine's models as every share's start."""
        check_mergeable(engine.models, "leave out --share")
        self.adopted: int = tree["round"] if tree else 0
        self._base: bytes = tree["base"] if tree else frozen(engine.models)

    def snapshot(self) -> Tree:
        return {"round": self.adopted, "base": self._base}

    def exchange(self, engine: Engine, generation: int) -> None:
        """The engine must be as it was in the commit `generation`."""
        number, latest = self._latest()
        if latest["handed_in"].get(self._share, 0) > generation:
            raise InputError(
                f"{self._folder} holds later work of share {self._share} than its snapshots do; "
                "restore its folder, or start all shares afresh"
            )
        while latest["handed_in"].get(self._share, 0) < generation:
            handed_in = latest["handed_in"] | {self._share: generation}
            merged = self._merged(engine.models, number, latest["models"])
            self._offer(number + 1, latest | {"handed_in": handed_in, "models": merged})
            number, latest = self._latest()
        self.adopted, self._base = number, latest["models"]
        engine.replace_models(thawed(self._base))
        for older in self._numbers():
            if older < number - 1:
                self._path(older).unlink(missing_ok=True)

    def _merged(self, own: Mapping[str, Any], number: int, others: bytes | None) -> bytes:
        if others is None or number == self.adopted:
            return frozen(own)
        theirs, base = thawed(others), thawed(self._base)
        if theirs.keys() != own.keys():
            raise InputError(f"the other shares run {', '.join(theirs)}; give all the same --model")
        return frozen({n: stream_clf.merge([theirs[n], own[n]], base=base[n]) for n in own})

    def _offer(self, number: int, tree: Tree) -> None:
        """Create that round, unless another process is first."""
        draft = self._folder / f".draft-{self._share}-{os.urandom(6).hex()}"
        with writing(self._folder):
            self._folder.mkdir(exist_ok=True)
            for left_by_a_crash in self._folder.glob(f"*.draft-{self._share}-*"):
                left_by_a_crash.unlink(missing_ok=True)
            saved.write(draft, tree)
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                self._path(number).hardlink_to(draft)
            draft.unlink(missing_ok=True)
            sync_folder(self._folder)

    def _latest(self) -> tuple[int, Tree]:
        while numbers := self._numbers():
            with contextlib.suppress(FileNotFoundError):  # It was overtaken meanwhile.
                latest = saved.read(self._path(max(numbers)))
                if latest["group"] != self._group:
                    raise InputError(
                        f"{self._folder} belongs to the shares of group {latest['group']}, not "
                        f"{self._group}; give all shares the same options"
                    )
                return max(numbers), latest
        if self.adopted:
            raise InputError(f"{self._folder} has lost its merged models; restore that folder")
        return 0, {"group": self._group, "handed_in": {}, "models": None}

    def _numbers(self) -> list[int]:
        return [int(path.stem) for path in self._folder.glob("[0-9]*.round")]

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:012}.round"
