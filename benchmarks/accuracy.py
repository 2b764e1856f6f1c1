"""Test-then-train error and speed at default settings, on a folder of streams, beside the peers.

python -m benchmarks.accuracy FOLDER [--run-peers]

A stream is a CSV file, compressed or not, with a `label` column. If the folder has a
peer_errors.csv with the columns of `PEER_COLUMNS`, its figures stand for the peers. Otherwise they
are run, which takes up to a few milliseconds an event.
"""

import argparse
import csv
import logging
import math
import time
from pathlib import Path
from statistics import geometric_mean

import polars as pl

from stream_clf.connectors import replay

from .harness import Results
from .peers import LINEAR_PEERS, PEERS, peer_figures

ARF_SPEED = "river_arf_us_per_event"
PEER_COLUMNS = ("stream", *PEERS, ARF_SPEED)
RECORD = "peer_errors.csv"


def streams_in(folder):
    paths = sorted(path for pattern in ("*.csv", "*.csv.gz") for path in folder.glob(pattern))
    labelled = (p for p in paths if "label" in pl.read_csv(p, n_rows=0, infer_schema=False).columns)
    return {path.name.partition(".csv")[0]: path for path in labelled}


def recorded_peers(folder):
    if not (folder / RECORD).exists():
        return {}
    with (folder / RECORD).open() as file:
        return {
            row["stream"]: {column: float(row[column]) for column in PEER_COLUMNS[1:]}
            for row in csv.DictReader(file)
        }


def our_figures(path, model):
    """Percent wrong, and microseconds an event for the whole replay; a first run compiles."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = replay(path, model)
        times.append(time.perf_counter() - start)
    errors = result["models"][0]["errors"]
    return 100 * errors / result["labelled"], 1e6 * min(times) / result["events"]


def ratio(ours, theirs):
    return ours / theirs if theirs else math.inf if ours else 1.0


def main(folder, run_peers):
    logging.disable(logging.WARNING)  # notes on the streams' fields would break up the table
    recorded = {} if run_peers else recorded_peers(folder)
    linear_ratios, ratios, speedups = [], [], []
    print("| Stream | logistic % | Best linear peer % | auto % | Best peer % | auto µs | ARF µs |")
    print("|---|---|---|---|---|---|---|")
    for name, path in streams_in(folder).items():
        peers = recorded.get(name) or peer_figures(path, ARF_SPEED)
        linear_peer, best_peer = (min(names, key=peers.get) for names in (LINEAR_PEERS, PEERS))
        (logistic, _), (auto, microseconds) = (our_figures(path, m) for m in ("logistic", "auto"))
        linear_ratios.append(ratio(logistic, peers[linear_peer]))
        ratios.append(ratio(auto, peers[best_peer]))
        speedups.append(peers[ARF_SPEED] / microseconds)
        print(
            f"| {name} | {logistic:.2f} | {peers[linear_peer]:.2f} {linear_peer} | {auto:.2f} "
            f"| {peers[best_peer]:.2f} {best_peer} | {microseconds:.1f} | {peers[ARF_SPEED]:.0f} |",
            flush=True,
        )
    if not ratios:
        raise SystemExit(f"{folder} has no CSV file with a label column")
    print()
    summarise(linear_ratios, ratios, speedups)


def summarise(linear_ratios, ratios, speedups):
    results, best, forest = Results(), "best peer", "ARFClassifier"
    wins = sum(each < 1 for each in ratios)
    mean_linear, mean = geometric_mean(linear_ratios), geometric_mean(ratios)
    results.add("Error, geometric mean", "logistic", "best linear peer", mean_linear, at_most=0.82)
    results.add("Error, geometric mean", "auto", best, mean, at_most=0.6)
    results.add("Error, worst stream", "auto", best, max(ratios), at_most=1.05)
    most = math.ceil(len(ratios) * 6 / 7)
    results.add(f"Streams won, of {len(ratios)}", "auto", best, wins, at_least=most, unit="")
    results.add("Speed, geometric mean", "auto", forest, geometric_mean(speedups), at_least=5)
    results.add("Speed, worst stream", "auto", forest, min(speedups), at_least=1)
    results.exit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run-peers", action="store_true", help=f"even if there is a {RECORD}")
    main(**vars(parser.parse_args()))
