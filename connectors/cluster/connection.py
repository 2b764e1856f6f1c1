"""Reaches a cluster's workers, runs tasks on them, and words what goes wrong."""

import contextlib
import importlib.util
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Self

from stream_clf.errors import StreamClfError, UsageError

from .local import LocalCluster
from .options import ClusterOptions
from .parcels import Parcel, answer, call, packed

logger = logging.getLogger("stream_clf")

_PATIENCE_SECONDS = 60
_CONNECT_SECONDS = 10
_RESPONSE_SECONDS = 0.5

MOST_TRIES = 4
KEEPS_DYING = "the workers keep dying on the same task; they may be short of memory"


class Task(NamedTuple):
    future: Any
    worker: str
    """The one that it was meant for."""


class Cluster:
    """A local cluster starts at once; `connect` waits for it. A caller's own client stays open."""

    def __init__(self, options: ClusterOptions) -> None:
        needed = ["distributed", *["cryptography"] * bool(options.workers)]
        if not all(map(importlib.util.find_spec, needed)):
            raise UsageError(
                "--workers and --scheduler need Dask; in a clone, pip install '.[dask]'"
            )
        self._scheduler, self._workers = options.scheduler, options.workers
        self._resources = contextlib.ExitStack()
        self._local = LocalCluster(options.workers) if options.workers else None
        if self._local:
            self._resources.callback(self._local.close)
        self.client: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def is_starting(self) -> bool:
        """Whether the workers are on this machine, and have not been waited for yet."""
        return self._local is not None and self.client is None

    def for_workers(self, path: Path) -> Path:
        """Only a local cluster's workers share our working folder."""
        return path if self._local else path.absolute()

    def connect(self) -> None:
        if self.client:
            return
        import dask
        import distributed

        if isinstance(self._scheduler, distributed.Client):
            self.client = self._scheduler
        else:
            for name in ("distributed", "distributed.client"):
                self._resources.enter_context(_quiet(name))
            self.client = self._resources.enter_context(contextlib.closing(self._new_client()))
        # The warning is for data that could be read by the workers; ours is made here.
        limit = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        self._resources.enter_context(dask.config.set(limit))
        if not self._local:
            self._check_workers()

    def _new_client(self) -> Any:
        from distributed import Client, Security

        address, security = self._scheduler, None
        if self._local:
            address, credentials = self._local.contact()
            security = Security(**credentials)
        try:
            return Client(
                address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except OSError as error:
            raise StreamClfError(
                f"no Dask scheduler answers at {address} ({error.__cause__ or error}); "
                "check the address, and the TLS settings if it has any"
            ) from None
        except (ValueError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"--scheduler {address}: {error}; give an address such as tcp://HOST:8786"
            ) from None

    def _check_workers(self) -> None:
        self.slots()
        ours = metadata.version("stream-clf")
        with worded_failures():
            found = self.client.run(metadata.version, "stream-clf", on_error="return")
        for worker, theirs in found.items():
            if theirs != ours:
                has = f"stream-clf {theirs}" if isinstance(theirs, str) else "no stream-clf"
                raise StreamClfError(f"the worker {worker} has {has}; install {ours} there")

    def slot_count(self) -> int:
        """How many tasks can run at once."""
        if self._workers:
            return self._workers
        self.connect()
        return len(self.slots())

    def size(self) -> str:
        count = self._workers or len(set(self.slots()))
        return f"{count:,} worker{'s' * (count != 1)}"

    def slots(self) -> list[str]:
        """A worker's address for each task that can run at once, taking the workers in turn."""
        with worded_failures():
            if not (threads := self.client.nthreads()):
                self._wait_for_a_worker()
                return self.slots()
        columns = ([worker] * threads[worker] for worker in sorted(threads))
        return [worker for row in itertools.zip_longest(*columns) for worker in row if worker]

    def _wait_for_a_worker(self) -> None:
        logger.info("waiting for a worker")
        try:
            self.client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            raise StreamClfError(
                f"the scheduler has had no worker for {_PATIENCE_SECONDS} s; start some"
            ) from None

    def _submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Task:
        """If that worker is gone or goes, Dask runs the task on another."""
        place = {"workers": [worker], "allow_other_workers": True}
        return Task(self.client.submit(function, *arguments, pure=False, **place), worker)

    def start(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Task:
        """Start one task. `answer` reads its future's result."""
        return self._submit(worker, call, packed(arguments, None), packed([function], None), None)

    def stranded(self, tasks: Iterable[Task]) -> list[Task]:
        """Those that must be started again.

        If all workers are lost at once, Dask keeps a task for the very worker that it was meant
        for, although others may take it.
        """
        present = set(self.slots())
        orphans = [task for task in tasks if task.worker not in present]
        running = set(itertools.chain(*self.client.processing().values())) if orphans else set()
        return [t for t in orphans if t.future.key not in running and not t.future.done()]

    def map(
        self,
        function: Callable[..., Any],
        tasks: Mapping[int, Sequence[Any]],
        common: Sequence[Any],
        on_idle: Callable[[], None] = lambda: None,
    ) -> dict[int, Any]:
        """Call `function(*own, *common)` for each task's own arguments, and wait for all.

        A task's number keeps it on one worker from call to call. `on_idle` is called now and
        then, and may raise to give up.
        """
        self.connect()
        folder = self._local.parcels if self._local else None
        shared = packed([function, *common], folder)
        parcels = {number: packed(own, folder) for number, own in tasks.items()}
        with worded_failures():
            for _ in range(MOST_TRIES):
                running = self._submit_all(parcels, shared, folder)
                if (results := self._wait(running, on_idle)) is not None:
                    break
            else:
                raise StreamClfError(KEEPS_DYING)
        for path in folder.iterdir() if folder else ():
            path.unlink()
        return results

    def _submit_all(
        self, parcels: Mapping[int, Parcel], shared: Any, folder: Path | None
    ) -> dict[int, Task]:
        slots = self.slots()
        if isinstance(shared, bytes):
            # Sent once, and as a task: what is scattered would be lost with its worker.
            shared = self.client.submit(bytes, shared, pure=False)
        return {
            number: self._submit(slots[number % len(slots)], call, own, shared, folder)
            for number, own in parcels.items()
        }

    def _wait(
        self, tasks: Mapping[int, Task], on_idle: Callable[[], None]
    ) -> dict[int, Any] | None:
        """The results, or None if the tasks must be started again."""
        results: dict[int, Any] = {}
        for number, task in tasks.items():
            while number not in results:
                try:
                    results[number] = answer(task.future.result(_RESPONSE_SECONDS))
                except TimeoutError:
                    on_idle()
                    if self.stranded([task]):
                        return None
        return results

    def tell_workers(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call a function on every worker that will outlast this command, if it can be reached."""
        if not self._local and self.client.status == "running":
            with contextlib.suppress(StreamClfError), worded_failures():
                self.client.run(function, *arguments, on_error="ignore")


@contextlib.contextmanager
def worded_failures() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    try:
        yield
    except KilledWorker:
        raise StreamClfError(KEEPS_DYING) from None
    except (CancelledError, ClosedClientError, OSError):
        raise StreamClfError("the scheduler went away, or cancelled the work") from None


@contextlib.contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Dask logs tracebacks for failures that it recovers from or that we report."""
    noisy = logging.getLogger(name)
    level = noisy.level
    noisy.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        noisy.setLevel(level)
