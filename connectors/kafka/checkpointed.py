"""One consumer's work with a checkpoint: each record is learned, and predicted, exactly once."""

import copy
import dataclasses
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import xxhash

from stream_clf.errors import UsageError
from stream_clf.saved import Tree

from ..files.checkpoint import DEFAULT_SECONDS, locked
from ..models import descriptions
from .client import Client, Topic, Transactions
from .commits import Commits, share_folder
from .job import POLL_SECONDS, Job
from .options import ConsumeOptions
from .rounds import Rounds
from .status import Status

log = logging.getLogger(__name__)

_MERGE_SECONDS = 10.0
_IDLE_SECONDS = 3600.0  # Brokers forget offsets that are not committed again.
_LARGEST_SHARE_OF_TIME = 0.1
_LONGEST_DEFAULT_SECONDS = 20.0


class CheckpointedJob(Job):
    """Each connection goes back to the last commit, since any output after it is aborted."""

    def __init__(
        self, topics: tuple[str, ...], options: ConsumeOptions, blocked: Callable[[], None]
    ) -> None:
        super().__init__(topics, options, blocked)
        assert options.checkpoint
        self._folder = share_folder(options.checkpoint, *options.share)
        identity = options.identity() | {
            "TOPIC": list(topics),
            "--model": descriptions(options.model),
        }
        self._commits = Commits(self._folder, identity, options.group, self._default_group())
        self._rounds = None
        if options.share.of > 1:
            self._rounds = Rounds(options.checkpoint, self._commits.group, options.share.number)
        self._untrained = copy.deepcopy(options.model)
        self._interval, self._commit_seconds = options.checkpoint_every or DEFAULT_SECONDS, 0.0

    def _default_group(self) -> str:
        """Two jobs that would write the same predictions get one group, so only one can run."""
        assert self.options.checkpoint
        place = xxhash.xxh3_64_hexdigest(bytes(self.options.checkpoint.resolve()))[:8]
        output = self.options.predictions_topic
        return f"stream-clf-{'-'.join(self._inputs.events)}-{f'to-{output}' if output else place}"

    def connect(self) -> None:
        super().connect()
        self._committed = self._merged = time.monotonic()
        self._is_dirty = True
        if self.options.start == "latest" and not self._commits.generation:
            self._commit()

    def _prepare(self, client: Client, topics: Mapping[str, Topic]) -> None:
        if not self._is_prepared:
            if self.options.record_files():
                # Kafka can fence a paused process out of topics, but nothing can out of files.
                self._lifetime.enter_context(locked(self._folder))
            self._commits.claim()
            self._is_prepared = True
        self._commits.require_claim()
        self._open_output(client, self._transactions(), self._connection)
        loaded = {} if self._commits.has_committed() else self._loaded_offsets(topics)
        state, offsets = self._commits.recover(client, self._inputs.own_partitions(topics), loaded)
        self._restore(state)
        if state:
            self._source.restore(state["source"], {})
        else:
            self._start_source(loaded | offsets)
        if not self.has_connected:
            resuming = f"resuming after {self.run.engine.events:,} events, and " if state else ""
            log.info(f"{resuming}committing offsets to group {self._commits.group}")

    def _transactions(self) -> Transactions:
        group, interval = self._commits.group, self.options.checkpoint_every or 0
        timeout_ms = int(
            self._settings.properties.get("transaction.timeout.ms", 60_000 + 2000 * interval)
        )
        if timeout_ms <= 1000 * interval:
            raise UsageError("transaction.timeout.ms must be longer than --checkpoint-every")
        return Transactions(f"{group}-{self.options.share.number}", group, timeout_ms)

    def _restore(self, state: Tree) -> None:
        # Models given as objects learn in place, and so may hold work that was not committed.
        models = copy.deepcopy(self._untrained) if self.has_connected else self.options.model
        options = dataclasses.replace(self.options, checkpoint=self._folder, model=models)
        self._start_run(options, state, self._connection)
        if self._avro:
            self._avro.bound_id = state and state["avro schema"]
        if self._rounds:
            self._rounds.start(self.run.engine, state and state["rounds"])
            if state and state["hands in"]:
                self._rounds.exchange(self.run.engine, self._commits.generation)

    def require_claim(self) -> None:
        self._commits.require_claim()

    def advance(self) -> None:
        due = self._committed + (self._interval if self._is_dirty else _IDLE_SECONDS)
        self._is_dirty |= self._process(min(POLL_SECONDS, max(0, due - time.monotonic())))
        now, merge_seconds = time.monotonic(), self.options.merge_every or _MERGE_SECONDS
        is_merge_due = self._rounds is not None and now - self._merged >= merge_seconds
        if now >= due or is_merge_due:
            self._commit(hands_in=is_merge_due)
        elif self._is_survey_due() and due - now > POLL_SECONDS:
            self._survey()

    def settle(self) -> None:
        self._commit(hands_in=True)
        # The last window stays open for the next run, which can cut back files but not topics.
        self._output = None

    def _commit(self, hands_in: bool = False) -> None:
        assert self._output
        start = time.monotonic()
        # What was read from a topic that has been created again must never be committed.
        self._survey()
        self._output.flush()
        state = self.run.snapshot() | {
            "source": self._source.snapshot(),
            "avro schema": self._avro and self._avro.bound_id,
            "rounds": self._rounds and self._rounds.snapshot(),
            "hands in": hands_in,
        }
        self._commits.commit(self._output, self._source.positions, state)
        self.run.publish_files()
        self._is_dirty, self.is_proven = False, True
        self._plan_next_commit(start)
        if self._rounds and hands_in:
            self._rounds.exchange(self.run.engine, self._commits.generation)
            self._merged, self._is_dirty = time.monotonic(), True

    def _plan_next_commit(self, start: float) -> None:
        """By default, commit less often if it takes long; one slow commit may be an outage."""
        seconds = time.monotonic() - start
        if not self.options.checkpoint_every:
            affordable = min(seconds, self._commit_seconds) / _LARGEST_SHARE_OF_TIME
            self._interval = min(max(DEFAULT_SECONDS, affordable), _LONGEST_DEFAULT_SECONDS)
        # However slow commits are, leave time for work between them.
        self._committed = start + max(0, seconds - self._interval / 2)
        self._commit_seconds = seconds

    def _more_figures(self) -> dict[str, Any]:
        merging = {"merge_round": self._rounds.adopted} if self._rounds else {}
        return {"group": self._commits.group} | merging

    def status(self, before: Status, trouble: str | None) -> Status:
        merge_round = self._rounds.adopted if self._rounds else 0
        status = super().status(before, trouble)
        return dataclasses.replace(
            status, commits=self._commits.generation, merge_round=merge_round
        )
