"""The headline figures: `logistic` on 20 numeric features, beside its peers."""

import argparse
import json
import statistics
import sys
import tempfile

import numpy as np
import polars as pl
from river import evaluate, linear_model, metrics, preprocessing
from sklearn.linear_model import SGDClassifier

from stream_clf import LogisticRegression
from stream_clf.connectors import replay

from .harness import STREAM_CLF, Results, data_folder, median_seconds, run_process

NAMES = [f"x{i}" for i in range(20)]
VW = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"]


def table(rows):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((rows, len(NAMES)))
    labels = signal @ rng.normal(size=len(NAMES)) + rng.normal(size=rows) > 0
    signal *= rng.uniform(0.5, 20, len(NAMES))
    return signal.round(4), labels.astype(int)


def files(rows):
    """The same rows as CSV, Parquet and Vowpal Wabbit's text."""
    paths = {kind: data_folder() / f"numeric-{rows}.{kind}" for kind in ("csv", "parquet", "vw")}
    if not all(path.exists() for path in paths.values()):
        values, labels = table(rows)
        frame = pl.DataFrame(values, NAMES).with_columns(label=labels)
        frame.write_csv(paths["csv"])
        frame.write_parquet(paths["parquet"])
        pairs = [pl.format(f"{name}:{{}}", name) for name in NAMES]
        line = pl.concat_str([2 * pl.col("label") - 1, pl.lit("|"), *pairs], separator=" ")
        frame.lazy().select(line).sink_csv(paths["vw"], include_header=False, quote_style="never")
    return paths


def command(path, model="logistic"):
    return [*STREAM_CLF, "replay", path, "--json", *(["--model", model] if model else [])]


def in_turns(commands, repeats):
    runs = [[run_process(c) for c in commands] for _ in range(repeats)]
    return [sorted(each)[repeats // 2] for each in zip(*runs, strict=True)]


def river_model():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def whole_processes(results, rows, repeats):
    paths, tenth = files(rows), files(rows // 10)
    cache = ["-d", paths["vw"], "--cache_file", paths["vw"].with_suffix(".cache")]
    for warm_up in (
        [*VW, *cache],
        command(tenth["csv"]),
        command(tenth["parquet"]),
    ):
        run_process(warm_up)
    for kind, peer, name, target in (
        ("csv", [*VW, "-d", paths["vw"]], "Vowpal Wabbit, text", 3),
        ("parquet", [*VW, *cache], "Vowpal Wabbit, cache", 5),
    ):
        ours, theirs, small = in_turns([command(paths[kind]), peer, command(tenth[kind])], repeats)
        assert json.loads(ours.stdout)["labelled"] == rows
        rates = [f"{rows / run.seconds / 1e6:.2f}M rows/s" for run in (ours, theirs)]
        work = f"Replay {rows:,} rows, {kind}"
        results.add(
            work, rates[0], f"{name}: {rates[1]}", theirs.seconds / ours.seconds, at_least=target
        )
        memory = f"{small.peak_megabytes:.0f} MB for a tenth of the rows"
        results.add(
            f"Peak memory, {kind}", memory, "", ours.peak_megabytes, at_most=500, unit=" MB"
        )
    return tenth["csv"], rows // 10


def in_process(results, path, rows):
    values, labels = table(1_000_000)
    pairs = zip(values[:50_000].tolist(), labels.astype(bool).tolist(), strict=False)
    events = [(dict(zip(NAMES, row, strict=True)), y) for row, y in pairs]

    def one_by_one(model):
        for x, y in events:
            model.predict_one(x)
            model.learn_one(x, y)

    seconds = median_seconds(
        {
            "replay": lambda: replay(path, "logistic"),
            "progressive": lambda: evaluate.progressive_val_score(
                events, river_model(), metrics.Accuracy()
            ),
            "dicts": lambda: one_by_one(LogisticRegression()),
            "river": lambda: one_by_one(river_model()),
            "many": lambda: LogisticRegression().learn_many(values, labels),
            "sklearn": lambda: SGDClassifier("log_loss", shuffle=False).partial_fit(
                values, labels, [0, 1]
            ),
        },
        repeats=7,
    )
    counts = {"replay": rows, "many": len(values), "sklearn": len(values)}
    each = {name: 1e6 * s / counts.get(name, len(events)) for name, s in seconds.items()}
    for work, ours, theirs, name, target in (
        ("Replay, per CSV row", "replay", "progressive", "river's `progressive_val_score`", 30),
        ("`predict_one` + `learn_one`", "dicts", "river", "river", 6),
        ("`learn_many`, per row", "many", "sklearn", "scikit-learn's `partial_fit`", 1),
    ):
        shown = f"{each[ours]:.3g} µs", f"{name}: {each[theirs]:.3g} µs"
        results.add(work, *shown, each[theirs] / each[ours], at_least=target)


def start_up(results):
    small = files(1000)["csv"]
    for model in ("logistic", None):
        name = f"`{model}`" if model else "default model"
        with tempfile.TemporaryDirectory() as empty:
            runs = [
                run_process(command(small, model), env={"STREAM_CLF_CACHE": empty})
                for _ in range(6)
            ]
        results.add(f"First small replay, {name}", "", "", runs[0].seconds, at_most=15, unit=" s")
        warm = statistics.median(run.seconds for run in runs[1:])
        results.add(f"Later small replay, {name}", "", "", warm, at_most=1, unit=" s")
    (helped,) = in_turns([[*STREAM_CLF, "--help"]], 5)
    results.add("`--help`", "", "", helped.seconds, at_most=0.3, unit=" s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments, results = parser.parse_args(), Results()
    in_process(results, *whole_processes(results, arguments.rows, arguments.repeats))
    start_up(results)
    results.exit()


if __name__ == "__main__":
    main()
