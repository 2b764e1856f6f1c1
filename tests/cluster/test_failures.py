import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from clusters import eventually, guarded, kill_a_busy_worker
from replay_helpers import COMMAND, cli, make_events, untimed, write_csv

from stream_clf import saved
from stream_clf.connectors.cluster import connection
from stream_clf.connectors.cluster.local import LocalCluster
from stream_clf.connectors.options import ReplayOptions
from stream_clf.connectors.replay import run_replay
from stream_clf.errors import StreamClfError

JOBS = {
    "sweep": {"model": "logistic:l2=0/0.01/0.1"},
    "split": {"model": "logistic", "shares": 3, "merge_every": 1500},
}


def replayed(progress=None, **options):
    options = ReplayOptions.of({"id": "id", "predictions": "p.csv", "save": "model", **options})
    result = untimed(run_replay("log.csv", options, progress))
    return result, Path("p.csv").read_bytes(), saved.dumps(saved.read("model")["models"])


@pytest.mark.parametrize("job", JOBS)
def test_a_killed_worker_loses_and_repeats_nothing(log, dask_client, job):
    write_csv(log, make_events(20000))
    expected = replayed(**JOBS[job], scheduler=None if job == "sweep" else dask_client)
    pids, kills = dask_client.run(os.getpid), []
    with ThreadPoolExecutor(1) as pool:

        def progress(events, _):
            if events > 1000 and not kills:
                # Paused workers cannot finish their next tasks before one of them is killed.
                for pid in pids.values():
                    os.kill(pid, signal.SIGSTOP)
                kills.append(pool.submit(kill))

        def kill():
            try:
                kill_a_busy_worker(dask_client, pids)
            finally:
                for pid in filter(psutil.pid_exists, pids.values()):
                    os.kill(pid, signal.SIGCONT)

        assert replayed(progress, **JOBS[job], scheduler=dask_client) == expected
    kills[0].result()
    assert set(dask_client.run(os.getpid).values()) != set(pids.values())


def test_the_work_goes_on_after_all_workers_were_lost_at_once(log, dask_client, monkeypatch):
    options = JOBS["split"] | {"scheduler": dask_client}
    expected, wait = replayed(**options), connection.Cluster._wait
    pids = list(dask_client.run(os.getpid).values())

    def progress(*_):
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        monkeypatch.setattr(connection.Cluster, "_wait", kill_and_wait)

    def kill_and_wait(*arguments):
        while pids:
            os.kill(pids.pop(), signal.SIGKILL)
        return wait(*arguments)

    assert replayed(progress, **options) == expected


@pytest.mark.parametrize("job", JOBS)
def test_a_command_that_fails_midway_resumes(log, scheduler, job):
    options = JOBS[job] | {"scheduler": scheduler}
    expected = replayed(**options)
    options |= {"checkpoint": "state", "checkpoint_every": "1ms"}
    seen = []

    def fail_second(events, _):
        seen.append(events)
        if len(seen) == 2:
            raise OSError("the power went")

    with pytest.raises(OSError, match="power"):
        replayed(fail_second, **options)
    assert replayed(lambda events, _: seen.append(events), **options) == expected
    assert seen[2] > seen[0]


def test_a_local_cluster_keeps_to_loopback_and_ends_with_its_command(log, tmp_path):
    command = [*COMMAND, "replay", "-", "--model", "logistic/hinge", "--workers", "2"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = guarded(tmp_path) | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            next(line for line in process.stderr if "on 2 workers" in line)
            family = psutil.Process(process.pid).children(recursive=True)
            sockets = [s for member in family for s in member.net_connections()]
        finally:
            process.kill()
    listening = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]
    assert len(listening) >= 3
    assert set(listening) == {"127.0.0.1"}
    assert not (tmp_path / "stray").exists()
    eventually(lambda: not any(map(is_at_work, family)), seconds=20)
    assert list(tmp_path.glob("stream-clf-*")) == []


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_plain_script_gets_local_workers_and_the_same_result(log, scheduler, tmp_path):
    Path("script.py").write_text(
        "from stream_clf.connectors import replay\n"
        f"replay('log.csv', id='id', predictions='local.csv', workers=2, **{JOBS['split']})\n"
        "print('once')"
    )
    output = subprocess.check_output([sys.executable, "script.py"], env=guarded(tmp_path))
    assert output == b"once\n"
    assert Path("local.csv").read_bytes() == replayed(**JOBS["split"], scheduler=scheduler)[1]


def test_a_scheduler_that_does_not_answer_is_named(log, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        ran = cli("replay", log, "--scheduler", address)
    assert (ran.status, ran.err.count("\n")) == (1, 1)
    assert f"no Dask scheduler answers at {address}" in ran.err


def test_without_dask_a_grid_runs_and_workers_name_the_extra(log, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert cli("replay", log, "--model", "logistic:l2=0/1").status == 0
    assert "pip install '.[dask]'" in cli("replay", log, "--workers", 2).err


def test_only_the_holder_of_its_key_can_use_a_cluster_with_tls(log, monkeypatch):
    with contextlib.closing(LocalCluster(1)) as cluster:
        address, credentials = cluster.contact()
        with monkeypatch.context() as patch:
            patch.setattr(connection, "_CONNECT_SECONDS", 0.5)
            for spelling in (address, address.replace("tls:", "tcp:")):
                ran = cli("replay", log, "--scheduler", spelling)
                assert (ran.status in (1, 2), ran.err.count("\n"), "TLS" in ran.err) == (
                    True,
                    1,
                    True,
                )
        for name, key in {
            "CA_FILE": "ca_file",
            "CLIENT__CERT": "client_cert",
            "CLIENT__KEY": "client_key",
        }.items():
            Path(key).write_text(credentials[f"tls_{key}"])
            monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{name}", key)
        command = [*COMMAND, "replay", log, "--model", "logistic", "--scheduler", address]
        assert b"9,000 events" in subprocess.check_output(command)


def test_the_loss_of_the_scheduler_is_an_error(log, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 3)
    before = set(psutil.Process().children())

    rounds = itertools.count(1)

    def kill_scheduler(*_):
        # The first round does not need the workers.
        for process in set(psutil.Process().children()) - before if next(rounds) == 2 else ():
            os.killpg(process.pid, signal.SIGTERM)

    with pytest.raises(StreamClfError, match="the scheduler went away"):
        replayed(kill_scheduler, **JOBS["split"], workers=1)
    assert not Path("p.csv").exists()
