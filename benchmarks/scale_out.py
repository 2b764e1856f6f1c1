"""Two workers against one, a sweep against separate replays, and the cost of a merge round."""

import argparse
import json
import statistics
import time

import numpy as np
import polars as pl

from stream_clf.connectors.cluster.share import frozen, merge_group
from stream_clf.connectors.cluster.split import MERGED_AT_ONCE, ROUNDS
from stream_clf.connectors.grid import expanded
from stream_clf.connectors.options import ReplayOptions
from stream_clf.connectors.replay import run_replay
from stream_clf.learners import DEFAULT, from_spec

from .harness import STREAM_CLF, Results, data_folder, median_seconds, run_process

SLOW_GRID = "kernel-svm:budget=4096,gamma=0.01..0.1@4"
MERGED = ("logistic", "lda", "kernel-svm", DEFAULT)
FILE_ROWS = 500_000
GRID = "logistic:l2=1e-7..1e-2@8,learning_rate=0.03..1@4"


def log(rows):
    """Twenty numbers, of which four decide the label in a way that no line can."""
    path = data_folder() / f"scale-out-{rows}.csv"
    if not path.exists():
        rng = np.random.default_rng(0)
        x = rng.normal(size=(rows, 20)).round(3)
        score = x[:, 0] * x[:, 1] + x[:, 2] + np.sin(2 * x[:, 3]) + 0.3 * rng.normal(size=rows)
        pl.DataFrame(x).with_columns(label=pl.Series(score > 0).cast(int)).write_csv(path)
    return path


def replay(path, model, *options):
    command = [*STREAM_CLF, "replay", path, "--model", model, *options, "--json"]
    return json.loads(run_process(command).stdout)


def two_workers(results, job, model, files, repeats):
    """Whole commands, with the cluster's start."""
    path, *more = [log(FILE_ROWS)] * files
    work = f"{job} of `{model}`, {files * FILE_ROWS:,} events"
    runs = {n: lambda n=n: replay(path, model, *more, "--workers", n) for n in (1, 2)}
    one, two = median_seconds(runs, repeats).values()
    results.add(work, f"2 workers: {two:.1f} s", f"1 worker: {one:.1f} s", one / two, at_least=1.7)


def one_sweep(results, path):
    settings = list(expanded([GRID]))
    [apart] = median_seconds({"": lambda: [replay(path, spec) for spec in settings]}, 1).values()
    for name, options in {"no workers": (), "2 workers": ("--workers", 2)}.items():
        [swept] = median_seconds({"": lambda o=options: replay(path, GRID, *o)}, 1).values()
        work = f"{len(settings)} settings in one sweep, {name}"
        peer = f"separate replays: {apart:.1f} s"
        results.add(work, f"{swept:.1f} s", peer, swept / apart, at_most=0.25)


def round_seconds(path, model, shares, events):
    """From one merge to the next, on two workers."""
    given = {"model": model, "workers": 2, "shares": shares, "merge_every": events}
    ends = []
    run_replay(path, ReplayOptions.of(given), lambda *_: ends.append(time.perf_counter()))
    return statistics.median(np.diff(ends))


def merge_seconds(frame, model, shares):
    """Unpacking, merging and packing models that went on from one."""
    base, step = from_spec(model), 200
    base.learn_many(frame[:5000].drop("label"), frame[:5000]["label"])
    parts = []
    for rows in frame[5000 : 5000 + shares * step].iter_slices(step):
        part = base.clone(include_attributes=True)
        part.learn_many(rows.drop("label"), rows["label"])
        parts.append(frozen({model: part}))
    start = frozen({model: base})
    return median_seconds({"": lambda: merge_group(parts, start)}, 3)[""]


def merge_rounds(models):
    print(
        "\n| Model | A round of 2 shares | Merging 2 | Merging 8 | Learning a longest round "
        "| Projected round of 100 shares | Projected speed-up of 100 workers |\n" + "|---" * 7 + "|"
    )
    frame = pl.read_csv(log(10_000))
    for model in models:
        timing = replay(log(FILE_ROWS), model, *[log(FILE_ROWS)] * 3)["timing"]
        learning = ROUNDS[-1] / timing["events_per_second"]
        whole = round_seconds(log(FILE_ROWS // 10), model, shares=2, events=2000)
        two, eight = (merge_seconds(frame, model, shares) for shares in (2, MERGED_AT_ONCE))
        # As if the command dealt with each task in turn, and each level of the tree were full.
        tasks, levels = 100 + 13 + 2, 3
        hundred = levels * eight + tasks * max(whole - two, 0) / 2
        cells = [f"{1000 * seconds:,.0f} ms" for seconds in (whole, two, eight)]
        cells += (
            f"{learning:.1f} s",
            f"{hundred:.1f} s",
            f"{100 * learning / (learning + hundred):.0f}x",
        )
        print(f"| `{model}` | {' | '.join(cells)} |", flush=True)
    print("\nThe last two columns are projections from the others. No such cluster was run.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="split, sweep, grid or rounds (default: all)")
    parser.add_argument("--model", default=DEFAULT, help="the model whose log is split")
    parser.add_argument("--files", type=int, default=16, help="the length of that log")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    parts = arguments.parts or ["split", "sweep", "grid", "rounds"]
    for model in dict.fromkeys([*MERGED, arguments.model]):  # so that nothing is left to compile
        replay(log(10_000), model, "--workers", 2)
    results = Results()
    if "split" in parts:
        two_workers(results, "Split", arguments.model, arguments.files, arguments.repeats)
    if "sweep" in parts:
        two_workers(results, "Sweep", SLOW_GRID, 1, arguments.repeats)
    if "grid" in parts:
        one_sweep(results, log(200_000))
    if "rounds" in parts:
        merge_rounds(MERGED)
    results.exit()


if __name__ == "__main__":
    main()
