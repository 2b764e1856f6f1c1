"""A Dask cluster on this machine, in a process of its own that ends when its parent does.

Started from the caller's process, Dask's workers would each import the caller's script again, get
its Ctrl-C, and change its logging and settings.
"""

import contextlib
import gc
import json
import multiprocessing.forkserver
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from stream_clf.errors import StreamClfError

_LOOPBACK = "127.0.0.1"
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PRELOADED = ["distributed.worker", "stream_clf.learners.base", f"{__package__}.share"]
_DASK_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class LocalCluster:
    """It starts in the background, so that the caller can get on with its own imports."""

    def __init__(self, workers: int) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="stream-clf-"))
        self.parcels = self._folder / "parcels"
        self.parcels.mkdir()
        paths = os.pathsep.join(path or os.curdir for path in sys.path)
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(workers), self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=_ONE_THREAD | os.environ | {"PYTHONPATH": paths},
                process_group=0,
            )

    def contact(self) -> tuple[str, dict[str, str]]:
        """Wait for the workers. Give the scheduler's address, and the keywords of a `Security`."""
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            lines = (self._folder / "log").read_text(errors="replace").strip().splitlines()
            raise StreamClfError(f"the workers could not start: {' '.join(lines[-1:])}")
        address, credentials = json.loads(line)
        return address, credentials

    def close(self) -> None:
        with self._process, contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
        shutil.rmtree(self._folder, ignore_errors=True)


def _serve(workers: int, folder: str) -> None:
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    tempfile.tempdir = folder
    threading.Thread(target=_end_with_parent, args=(folder,)).start()
    cluster = _started(workers, folder)
    names = ("tls_ca_file", "tls_client_cert", "tls_client_key")
    credentials = {name: getattr(cluster.security, name) for name in names}
    print(json.dumps([cluster.scheduler_address, credentials]), file=to_parent, flush=True)
    threading.Event().wait()


def _start_method() -> str:
    """With a fork server, the workers' imports are paid once and alongside the scheduler's."""
    multiprocessing.set_forkserver_preload(_PRELOADED)
    try:
        multiprocessing.forkserver.ensure_running()
    except OSError:  # Its socket does not fit in a temporary folder with a long path.
        return "spawn"
    return "forkserver"


def _started(workers: int, folder: str) -> Any:
    method = {"distributed.worker.multiprocessing-method": _start_method()}

    # The scheduler would import it if it could, to shuffle data frames, and that is slow.
    sys.modules["pandas"] = None  # type: ignore[assignment]
    gc.set_threshold(100_000)

    import dask
    import distributed

    dask.config.set(_DASK_SETTINGS | method | {"temporary-directory": folder})
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        # Whoever can connect can run code, and other users of this machine can reach loopback.
        security=True,
        memory_limit=0,
    )


def _end_with_parent(folder: str) -> None:
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGTERM)


if __name__ == "__main__":
    try:
        _serve(int(sys.argv[1]), sys.argv[2])
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)
