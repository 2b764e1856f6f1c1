"""Runs the command line, and makes small logs for it."""

import contextlib
import csv
import io
import json
import multiprocessing
import resource
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_clf.connectors.cli import main

COMMAND = [sys.executable, "-m", "stream_clf.connectors.cli"]


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def cli(*arguments):
    """Run a command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    out.seek(0)
    messages = [line for line in err.getvalue().splitlines(True) if "compiling" not in line]
    return Ran(status, out.read(), "".join(messages))


def start(arguments, messages, largest_file=None):
    """Run a command in a new process, which is forked so that it needs no time for imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["replay_helpers", "stream_clf.connectors.replay", "polars"])
    child = context.Process(target=_run_child, args=(arguments, messages, largest_file))
    child.start()
    return child


def _run_child(arguments, messages, largest_file):
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    ran = cli(*arguments)
    Path(messages).write_text(ran.err)
    sys.exit(ran.status)


def untimed(summary):
    summary = json.loads(summary) if isinstance(summary, str | bytes) else summary
    return {key: value for key, value in summary.items() if key != "timing"}


def summary_of(*arguments):
    ran = cli(*arguments, "--json")
    assert ran.status in (0, 3), ran.err
    return untimed(ran.out)


def make_events(count, seed=0):
    """Raw events, one a second, whose label follows from their fields with some noise."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, count)).round(3)
    city = rng.integers(3, size=count)
    is_yes = a - b + (city == 0) + noise / 2 > 0.8
    return [
        {
            "id": f"e{i}",
            "time": 1_700_000_000 + i,
            "a": float(a[i]),
            "b": float(b[i]),
            "city": ("Oslo", "Lima", "Pune")[city[i]],
            "label": "yes" if is_yes[i] else "no",
        }
        for i in range(count)
    ]


def split_labels(events, longest_wait=300, seed=0):
    """The events without labels, and a log of nine labels in ten, in the order they came."""
    rng = np.random.default_rng(seed)
    labels = [
        {"id": e["id"], "time": e["time"] + int(rng.integers(1, longest_wait)), "label": e["label"]}
        for e in events
        if rng.random() < 0.9
    ]
    unlabelled = [{key: value for key, value in e.items() if key != "label"} for e in events]
    return unlabelled, sorted(labels, key=lambda label: label["time"])


def write_csv(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))
