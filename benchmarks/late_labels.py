"""What late labels, checkpoints and written predictions cost a whole `stream-clf replay`."""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from .harness import STREAM_CLF, Results, data_folder, run_process

FEATURES = 20
WAITING = 1_000_000
ROWS_PER_CHUNK = 250_000
FIRST_MILLISECOND = 1_700_000_000_000


def chunks(rows):
    """Events one millisecond apart, with a noisy linear label."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=FEATURES)
    for first in range(0, rows, ROWS_PER_CHUNK):
        numbers = np.arange(first, min(first + ROWS_PER_CHUNK, rows))
        matrix = rng.normal(size=(len(numbers), FEATURES))
        labels = matrix @ weights + rng.logistic(size=len(numbers)) > 0
        yield pl.DataFrame(matrix, [f"x{i}" for i in range(FEATURES)]).with_columns(
            id="e" + pl.Series(numbers).cast(str),
            time=numbers + FIRST_MILLISECOND,
            label=labels.astype(np.int8),
        )


def label_log(rows):
    """Each label comes about `WAITING` events late, and not in its event's order."""
    labels = pl.concat(chunk.select("id", "time", "label") for chunk in chunks(rows))
    waits = np.random.default_rng(1).integers(WAITING, WAITING * 1.1, rows)
    yield labels.with_columns(pl.col("time") + waits).sort("time")


def written(name, frames):
    path = data_folder() / name
    if not path.exists():
        with path.with_suffix(".partial").open("wb") as file:
            for number, frame in enumerate(frames):
                frame.write_csv(file, include_header=number == 0, float_precision=4)
        path.with_suffix(".partial").rename(path)
    return path


def measure(variants, scratch, repeats):
    """By name, the median run of each variant. They take turns, after a turn that warms up."""
    runs = {name: [] for name in variants}
    for _ in range(1 + repeats):
        for name, arguments in variants.items():
            scratch.mkdir()
            command = [*STREAM_CLF, "replay", "--model", "logistic", "--json", *arguments]
            runs[name].append(run_process(command))
            shutil.rmtree(scratch)
    return {name: statistics.median_low(finished[1:]) for name, finished in runs.items()}


def against_plain(results, rows, scratch, repeats):
    log = written(f"late-plain-{rows}.csv", (chunk.drop("id", "time") for chunk in chunks(rows)))
    variants = {"`--delay 10000`": ([log, "--delay", 10_000], 70)}
    for extension in ("csv", "jsonl", "parquet"):
        arguments = [log, "--predictions", scratch / f"out.{extension}"]
        variants[f"`--predictions` as {extension}"] = arguments, 60
    runs = measure({"plain": [log]} | {n: v[0] for n, v in variants.items()}, scratch, repeats)
    plain = runs["plain"].seconds
    for name, (_, target) in variants.items():
        speeds = rate(rows, runs[name].seconds), f"{rate(rows, plain)} plain"
        results.add(name, *speeds, 100 * plain / runs[name].seconds, at_least=target, unit="%")


def joined(results, rows, scratch, repeats):
    events = written(f"late-events-{rows}.csv", (chunk.drop("label") for chunk in chunks(rows)))
    labels = written(f"late-labels-{rows}.csv", label_log(rows))
    join = [events, "--labels", labels, "--id", "id", "--time", "time"]
    runs = measure({"join": join, "kept": [*join, "--checkpoint", scratch]}, scratch, repeats)
    join, kept = runs["join"], runs["kept"]
    if json.loads(join.stdout)["labels"]["joined"] != rows:
        raise RuntimeError("some labels did not find their event")
    work = f"Join by id, {WAITING:,} waiting"
    results.add(
        work, rate(rows, join.seconds), "", rows / join.seconds / 1e6, at_least=0.5, unit="M/s"
    )
    peak = max(join.peak_megabytes, kept.peak_megabytes)
    results.add("Its peak memory", f"{peak:.0f} MB", "", peak / 1000, at_most=1, unit=" GB")
    speeds = rate(rows, kept.seconds), f"{rate(rows, join.seconds)} without"
    cost = 100 * (kept.seconds / join.seconds - 1)
    results.add("Cost of `--checkpoint` there", *speeds, cost, at_most=10, unit="%")


def rate(rows, seconds):
    return f"{rows / seconds / 1e6:.2f}M events/s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=("plain", "join"))
    arguments, results = parser.parse_args(), Results()
    with tempfile.TemporaryDirectory(dir=data_folder()) as folder:
        for name, part in {"plain": against_plain, "join": joined}.items():
            if arguments.only in (None, name):
                part(results, arguments.rows, Path(folder, "run"), arguments.repeats)
    results.exit()


if __name__ == "__main__":
    main()
