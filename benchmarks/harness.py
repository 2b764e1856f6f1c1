"""What every benchmark shares: timing in turns, whole processes, and the table of results."""

import compileall
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

STREAM_CLF = [str(Path(sys.executable).with_name("stream-clf"))]


def data_folder():
    """Where generated inputs are kept between runs."""
    default = Path(tempfile.gettempdir()) / "stream-clf-benchmarks"
    folder = Path(os.environ.get("STREAM_CLF_BENCHMARK_DATA", default))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def in_memory(path):
    """Have the system cache a file, so that neither side is timed waiting for the disk."""
    with path.open("rb", buffering=0) as file:
        while file.read(2**24):
            pass
    return path


def median_seconds(contestants, repeats=5):
    """Time each named function in turns, so that noise falls on all alike."""
    times = {name: [] for name in contestants}
    for _ in range(repeats):
        for name, function in contestants.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


class Finished(NamedTuple):
    seconds: float
    peak_megabytes: float
    stdout: str


# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@functools.cache
def _compile_bytecode():
    """As pip does for any package, bar an editable one like ours."""
    for package in ("stream_clf", "connectors"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)


def run_process(command, ok=(0,), env=None):
    _compile_bytecode()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *map(str, command)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
    )
    if done.returncode not in ok:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return Finished(*map(float, done.stderr.split()[-2:]), done.stdout)


class Results:
    """Prints a Markdown table as the figures come in."""

    def __init__(self):
        self.missed = 0
        print("| Work | Ours | Peer | Result | Target | |\n|---|---|---|---|---|---|", flush=True)

    def add(self, work, ours, peer, result, *, at_least=None, at_most=None, unit="x"):
        target = at_most if at_least is None else at_least
        met = result <= at_most if at_least is None else result >= at_least
        self.missed += not met
        bound = f"{'≤' if at_least is None else '≥'} {target:g}{unit}"
        cells = work, ours, peer, f"{result:.3g}{unit}", bound, "met" if met else "missed"
        print(f"| {' | '.join(cells)} |", flush=True)

    def exit(self):
        sys.exit(1 if self.missed else 0)
