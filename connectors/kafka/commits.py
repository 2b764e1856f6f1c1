"""The exactly-once protocol: write the snapshot first, and let the transaction name it.

The output, the group's offsets and the snapshot's name commit as one, so whatever fails, Kafka
says which snapshot matches the output that readers can see. docs/kafka.md has the reasoning.
"""

import contextlib
import logging
import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from stream_clf import saved
from stream_clf.errors import InputError, StreamClfError, UsageError
from stream_clf.saved import Tree

from ..declared import first_difference
from ..files.output_file import writing
from .client import Client, Committed, Interrupted, Unreachable
from .output import Output
from .records import Partition
from .snapshots import NAME, Snapshots, generation_of

log = logging.getLogger(__name__)

_NOTE = "stream-clf "
_WITNESS_SECONDS = 30


class Recovered(NamedTuple):
    state: Tree
    """None at a first start."""
    offsets: dict[Partition, int]
    """For a first start, the offsets that an operator gave the group."""


class Commits:
    """One share's chain of commits. The latest process to `claim` the folder carries it on."""

    def __init__(
        self, folder: Path, options: Mapping[str, Tree], group: str | None, default_group: str
    ) -> None:
        self._snapshots, self._owner_path = Snapshots(folder), folder / "owner"
        self._token, self._options = os.urandom(8).hex(), dict(options)
        self._last: str | None = None
        self._has_claimed = False
        self.group = group or default_group
        if self._owner_path.exists() and (self.has_committed() or self._snapshots.names("pending")):
            owner = saved.read(self._owner_path)
            self.group = group or owner["group"]
            self._require_same_job(owner)

    @property
    def generation(self) -> int:
        return generation_of(self._last)

    def claim(self) -> None:
        with writing(self._snapshots.folder):
            self._snapshots.folder.mkdir(parents=True, exist_ok=True)
            saved.write(self._owner_path, self._job() | {"token": self._token})
        self._has_claimed = True

    def require_claim(self) -> None:
        """A fenced producer may only have timed out. This tells a successor from that."""
        if self._has_claimed and saved.read(self._owner_path)["token"] != self._token:
            raise StreamClfError(
                f"another consumer has taken over the checkpoint {self._snapshots.folder}"
            )

    def has_committed(self) -> bool:
        return bool(self._snapshots.names("state"))

    def recover(
        self, client: Client, partitions: Collection[Partition], loaded: Mapping[Partition, int]
    ) -> Recovered:
        """Call this only after a new writer has settled the last one's transaction.

        `loaded` is where the models of a first start stopped. If that is where another
        checkpoint left the group, this one takes the group over.
        """
        committed = self._settled_offsets(client, partitions)
        offsets = {partition: at.offset for partition, at in committed.items()}
        names = {_snapshot_named_by(at) for at in committed.values()}
        confirmed = self._snapshots.names("state")
        if None in names and (confirmed or len(names) > 1):
            raise InputError(
                f"the offsets of group {self.group} were changed from outside; delete the group "
                "to go on from the checkpoint, or start afresh with a new --checkpoint and --group"
            )
        self._last = max(filter(None, names), default=None)
        if not committed:
            self._last = self._last_by_witness(client, max(confirmed, default=None))
        if self._last is None:
            return Recovered(None, offsets)
        self._snapshots.confirm(self._last)
        if self._last not in self._snapshots.names("state"):
            if offsets == loaded:
                self._last = None
                return Recovered(None, offsets)
            raise InputError(
                f"group {self.group} last committed the snapshot {self._last}, which is not in "
                f"{self._snapshots.folder}; restore that folder, go on from it with --load, or "
                "start afresh with another --group and an empty --checkpoint"
            )
        snapshot = self._snapshots.read(self._last)
        self._require_same_job(snapshot["commit"])
        return Recovered(snapshot, {})

    def _settled_offsets(
        self, client: Client, partitions: Collection[Partition]
    ) -> dict[Partition, Committed]:
        try:
            return client.committed(self.group, partitions)
        except Unreachable:
            raise
        except Interrupted as error:
            raise Interrupted(
                f"the offsets of group {self.group} are not settled ({error}); if this lasts, a "
                "transaction hangs on the broker, so go on with a new --checkpoint, another "
                f"--group and --load {self._snapshots.folder.parent}"
            ) from error

    def commit(self, output: Output, offsets: Mapping[Partition, int], state: Tree) -> None:
        """The output must have been flushed."""
        self.require_claim()
        written = output.writer.last_written()
        witness = written and (*written[0], written[1], output.topics[written[0].topic].id)
        commit = self._job() | {"parent": self._last, "witness": witness}
        name = self._snapshots.write(self.generation + 1, state | {"commit": commit})
        output.writer.commit(offsets, _NOTE + name)
        self._snapshots.confirm(name)
        self._last = name

    def _last_by_witness(self, client: Client, confirmed: str | None) -> str | None:
        """Find the last commit without the group's offsets, which brokers forget after a week.

        Only a child of the confirmed snapshot is in doubt. It was committed if a record of its
        transaction can be read, and if it wrote none, no reader can tell.
        """
        last = confirmed
        for name in self._snapshots.names("pending"):
            commit = self._snapshots.read(name, "pending")["commit"]
            if commit["parent"] == confirmed and commit["witness"]:
                topic, number, offset, topic_id = commit["witness"]
                seen = _is_readable(client, Partition(topic, number), offset, topic_id)
                if seen is None:
                    raise InputError(
                        f"Kafka no longer knows whether {self._snapshots.path(name, 'pending')} "
                        f"was committed; rename it to {name}.state if its output reached {topic}, "
                        "and otherwise delete it"
                    )
                last = name if seen else last
        if last:
            log.warning(f"group {self.group} has no offsets; going on from the checkpoint's own")
        return last

    def _job(self) -> dict[str, Tree]:
        return {"group": self.group, "options": self._options}

    def _require_same_job(self, job: Tree) -> None:
        then, now = (j["options"] | {"--group": j["group"]} for j in (job, self._job()))
        if difference := first_difference(then, now):
            folder = self._snapshots.folder.parent
            raise UsageError(
                f"the checkpoint {folder} was made with {difference[0]}, and this run has "
                f"{difference[1]}; repeat the first command, or name a new --checkpoint and either "
                f"go on with --load {folder} or start afresh with another --group"
            )


def share_folder(checkpoint: Path, index: int, shares: int) -> Path:
    if checkpoint.exists() and not checkpoint.is_dir():
        raise UsageError(f"--checkpoint {checkpoint} is a file; name a folder")
    for other in checkpoint.glob("share-*-of-*"):
        then = other.name.rpartition("-")[2]
        if then != str(shares) and Snapshots(other).names("state"):
            raise UsageError(
                f"the checkpoint {checkpoint} is split into {then} shares, not {shares}; to split "
                "anew, --save the models and --load them with another --checkpoint and --group"
            )
    return checkpoint / f"share-{index}-of-{shares}"


def _snapshot_named_by(committed: Committed) -> str | None:
    name = committed.note.removeprefix(_NOTE)
    return name if NAME.fullmatch(name) else None


def _is_readable(client: Client, partition: Partition, offset: int, topic_id: str) -> bool | None:
    """Whether a record was committed, or None if it has been deleted."""
    topic = client.topics([partition.topic]).get(partition.topic)
    if not topic or topic.id != topic_id or client.offsets([partition], False)[partition] > offset:
        return None
    deadline = time.monotonic() + _WITNESS_SECONDS
    with contextlib.closing(client.reader({partition: offset})) as reader:
        while time.monotonic() < deadline:
            for fetched in reader.poll(1):
                if fetched.next_offset > offset:
                    return offset in fetched.offsets
    raise Interrupted(f"an open transaction holds up {partition}")
