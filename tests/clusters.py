"""Fixtures for tests on Dask: a running scheduler with two worker processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

_SERVE = """
import sys, dask, distributed
dask.config.set({
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.worker.profile.enabled": False,
})
with distributed.LocalCluster(
    n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
    scheduler_kwargs={"dashboard": False}, memory_limit=0,
) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


def guarded(folder):
    """An environment whose processes refuse sockets beyond loopback, and list them in `stray`."""
    guard = Path(__file__).parent / "cluster" / "guard"
    return os.environ | {"PYTHONPATH": str(guard), "STRAY_SOCKETS": str(folder / "stray")}


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduler")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-c", _SERVE], cwd=folder, env=guarded(folder), stderr=log, **pipes
        ) as process,
    ):
        yield process.stdout.readline().strip()
    assert not (folder / "stray").exists()


@pytest.fixture
def dask_client(scheduler):
    from distributed import Client

    with Client(scheduler, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        yield client
        client.wait_for_workers(2, timeout=60)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.01)
    return result


def kill_a_busy_worker(client, pids):
    """`pids` is `client.run(os.getpid)`."""
    busy = eventually(lambda: [worker for worker, tasks in client.processing().items() if tasks])
    os.kill(pids[busy[0]], signal.SIGKILL)
