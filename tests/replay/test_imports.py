import subprocess
import sys

import pytest
from replay_helpers import cli, make_events, write_csv

from stream_clf.connectors.cli import COMMANDS

LISTING_MODULES = """
import sys
from stream_clf.connectors.cli import main
try:
    sys.exit(main(sys.argv[1:]))
finally:
    print(*sys.modules)
"""


def imported_by(*arguments):
    words = [sys.executable, "-c", LISTING_MODULES, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    modules = set(done.stdout.splitlines()[-1].split())
    assert "stream_clf.connectors.cli" in modules
    return modules


@pytest.mark.parametrize("command", [(), *zip(COMMANDS)], ids=str)
def test_help_imports_nothing_heavy(command):
    heavy = {"numpy", "river", "numba", "llvmlite", "polars", "rich", "kafka", "dask"}
    assert imported_by(*command, "--help") & heavy == set()


def test_a_plain_replay_imports_only_what_it_uses(tmp_path):
    log = write_csv(tmp_path / "log.csv", make_events(300))
    words = ("replay", log, "--predictions", tmp_path / "out.csv")
    assert cli(*words).status == 0  # compiles whatever is not yet in the cache
    unused = {"numba", "polars", "scipy", "pandas", "pyarrow", "river.metrics", "kafka", "dask"}
    assert imported_by(*words) & unused == set()
