"""The topics that a consumer reads, and how far it has got in them."""

import contextlib
import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from stream_clf.errors import InputError, UsageError, suggestion
from stream_clf.saved import Tree

from .client import Client, Interrupted, Reader, Topic, fetch_bytes
from .interleave import Interleaver, Piece, Step
from .records import Fetched, Partition

log = logging.getLogger(__name__)

_FETCHES_HELD = 4
_SECONDS_FOR_A_TOPIC_TO_SPREAD = 1.0
_SKIP_CURE = "give --skip-lost to go on from {}, or start afresh with another --checkpoint"


class Inputs(NamedTuple):
    events: tuple[str, ...]
    labels: str | None
    share: int
    shares: int
    from_end: bool
    until_end: bool
    skip_lost: bool

    @property
    def names(self) -> list[str]:
        return [*self.events, self.labels] if self.labels else list(self.events)

    def own_partitions(self, topics: Mapping[str, Topic]) -> list[Partition]:
        return [
            Partition(name, number)
            for name, topic in topics.items()
            for number in range(self.share, topic.partitions, self.shares)
        ]

    def positions_in(self, snapshot: Tree, topics: Mapping[str, Topic]) -> dict[Partition, int]:
        """How far a `TopicSource` had read these very topics, not others of the same name."""
        ids = {name: Topic(*topic).id for name, topic in snapshot["topics"].items()}
        return {
            partition: snapshot["positions"][partition]
            for partition in self.own_partitions(topics)
            if ids.get(partition.topic) == topics[partition.topic].id
            and partition in snapshot["positions"]
        }

    def check_shares(self, topics: Mapping[str, Topic]) -> None:
        counts = {topic.partitions for topic in topics.values()}
        if self.shares > max(counts):
            raise UsageError(f"{self.shares} shares need as many partitions, not {max(counts)}")
        if self.shares > 1 and self.labels and len(counts) > 1:
            raise UsageError(
                "a label must reach the share of its event, so shares need topics with equally "
                "many partitions, and both keyed by id"
            )


def find_topics(client: Client, names: Collection[str]) -> dict[str, Topic]:
    deadline = time.monotonic() + _SECONDS_FOR_A_TOPIC_TO_SPREAD
    while len(found := client.topics(names)) < len(names):
        if time.monotonic() > deadline:
            name = next(name for name in names if name not in found)
            cure = suggestion(name, client.topics()) or "; check its name, or create it"
            raise InputError(f"Kafka has no topic {name!r}{cure}")
        time.sleep(0.2)
    return found


class TopicSource:
    """Outlives its connections: `open` may be called again after an interruption."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._reader: Reader | None = None
        self._ends: dict[Partition, int] = {}
        self._final_ends: dict[Partition, int] | None = None
        self.restore(None, {})

    def snapshot(self) -> Tree:
        return {
            "topics": {name: tuple(topic) for name, topic in self._topics.items()},
            "positions": {tuple(partition): at for partition, at in self.positions.items()},
            "tombstones": self.tombstones,
            "lost": self.lost,
        }

    def restore(self, tree: Tree, offsets: Mapping[Partition, int]) -> None:
        """Go back to a snapshot or, without one, to the start or to these offsets."""
        tree = tree or {"topics": {}, "positions": offsets, "tombstones": 0, "lost": 0}
        self._topics = {name: Topic(*topic) for name, topic in tree["topics"].items()}
        self.positions = {Partition(*key): at for key, at in tree["positions"].items()}
        """The offset after the last record that was handed out."""
        self.tombstones: int = tree["tombstones"]
        self.lost: int = tree["lost"]
        """How many offsets `skip_lost` has passed over."""

    def open(
        self, client: Client, topics: Mapping[str, Topic], decode: Callable[[Fetched], Piece]
    ) -> None:
        self._client, self._decode, is_new = client, decode, not self._topics
        partitions = self._inputs.own_partitions(topics)
        firsts, self._ends = client.offsets(partitions, False), client.offsets(partitions, True)
        self._adopt(topics)
        starts = self._ends if is_new and self._inputs.from_end else firsts
        for partition in partitions:
            self.positions.setdefault(partition, starts[partition])
            self._keep_in_range(partition, firsts[partition], self._ends[partition])
        if self._inputs.until_end:
            final = self._final_ends = self._final_ends or self._ends
            self._ends = {p: min(final.get(p, 0), end) for p, end in self._ends.items()}
        self._fetched, self._paused = dict(self.positions), set[Partition]()
        self._interleaver = Interleaver(partitions, self._inputs.labels)
        self._reader = client.reader(self.positions)

    def close(self) -> None:
        if self._reader:
            with contextlib.suppress(Interrupted):
                self._reader.close()
        self._reader = None

    def survey(self) -> None:
        """Check that the topics are still the same ones, and learn where they end."""
        if self._client.topics(self._inputs.names) != self._topics:
            raise Interrupted("the topics or their partitions have changed")
        if not self._inputs.until_end:
            self._ends = self._client.offsets(self.positions, True)

    def lags(self) -> dict[Partition, int]:
        """In offsets, as of the last survey."""
        return {p: max(0, self._ends.get(p, 0) - at) for p, at in self.positions.items()}

    @property
    def is_finished(self) -> bool:
        return self._inputs.until_end and not any(self.lags().values())

    @property
    def has_events_ahead(self) -> bool:
        events = (p for p in self.positions if p.topic != self._inputs.labels)
        return any(self.positions[p] < max(self._ends[p], self._fetched[p]) for p in events)

    def read(self, timeout: float, most: int) -> Step | None:
        """About `most` records at most, or None if nothing is ready in time."""
        step = self._take(most)
        if step is None:
            assert self._reader
            for fetched in self._reader.poll(timeout):
                self._accept(fetched)
            step = self._take(most)
        self._limit_memory()
        return step

    def _accept(self, fetched: Fetched) -> None:
        partition = fetched.partition
        if self._inputs.until_end:
            fetched = fetched.before(self._ends[partition])
        if fetched.next_offset > self._fetched[partition]:
            self._interleaver.add(partition, self._decode(fetched))
            self._fetched[partition] = fetched.next_offset

    def _take(self, most: int) -> Step | None:
        behind = {p for p, at in self._fetched.items() if at < self._ends[p]}
        if step := self._interleaver.take(behind, most):
            self.positions |= step.positions
            self.tombstones += step.tombstones
        return step

    def _limit_memory(self) -> None:
        assert self._reader
        one_fetch = fetch_bytes(len(self._fetched))
        for partition in self._fetched:
            size = self._interleaver.bytes_held(partition)
            is_done = self._inputs.until_end and self._fetched[partition] >= self._ends[partition]
            if partition not in self._paused and (is_done or size > _FETCHES_HELD * one_fetch):
                self._paused.add(partition)
                self._reader.pause(partition)
            elif partition in self._paused and not is_done and size < one_fetch:
                self._paused.remove(partition)
                self._reader.resume(partition)

    def _adopt(self, topics: Mapping[str, Topic]) -> None:
        for name, then in self._topics.items():
            now = topics[name]
            if now.id != then.id:
                self._lose(f"topic {name} was deleted and created again", "its first record")
                self.positions = {p: at for p, at in self.positions.items() if p.topic != name}
            elif now.partitions > then.partitions:
                grown = f"topic {name} grew from {then.partitions} to {now.partitions} partitions"
                if self._inputs.labels and self._inputs.shares > 1:
                    moved = f"{grown}, so labels may miss the shares in which their events wait"
                    self._lose(moved, "here")
                log.info(f"{grown}; reading the new ones from their start")
        self._topics = dict(topics)

    def _keep_in_range(self, partition: Partition, first: int, end: int) -> None:
        at = self.positions[partition]
        if at < first:
            gap = f"offsets {at} to {first - 1} of {partition} were deleted before they were read"
            self._lose(gap, f"offset {first}")
            self.lost += first - at
        elif at > end:
            self._lose(f"{partition} was read up to offset {at}, but now ends at {end}", "its end")
        self.positions[partition] = min(max(at, first), end)

    def _lose(self, what: str, where: str) -> None:
        if not self._inputs.skip_lost:
            raise InputError(f"{what}; {_SKIP_CURE.format(where)}")
        log.warning(f"{what}; going on from {where}")
