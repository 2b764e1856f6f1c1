"""Whole-process replay of click logs, Vowpal Wabbit's text, prose and dirty files.

Run as `python -m benchmarks.input [ROWS]`.
"""

import json
import statistics
import sys

import numpy as np
import polars as pl

from .harness import STREAM_CLF, Results, data_folder, in_memory, run_process

VW = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"]
COUNTS = [f"i{n}" for n in range(13)]
CATEGORIES = {f"c{n}": int(size) for n, size in enumerate(np.geomspace(4, 1e7, 26))}
CHUNK = 250_000
PLAIN = {"include_header": False, "quote_style": "never"}

RIVER_ON_TEXT = """
import csv, sys
from river import evaluate, feature_extraction, linear_model, metrics
model = feature_extraction.BagOfWords(on="text") | linear_model.LogisticRegression()
rows = (({"text": r["text"]}, r["label"] == "1") for r in csv.DictReader(open(sys.argv[1])))
print(evaluate.progressive_val_score(rows, model, metrics.Accuracy()))
"""


def skewed(rng, size, shape):
    """Whole numbers below `size`, each about as common as one over its rank."""
    return (size ** rng.random(shape)).astype(np.int64)


def clicks(rng, rows):
    columns, score = {}, rng.logistic(size=rows) - 1
    for name in COUNTS:
        counts = skewed(rng, 1000, rows)
        columns[name] = pl.Series(counts).set(pl.Series(rng.random(rows) < 0.2), None)
        score += 0.1 * (np.log(counts) - 3.4)
    for name, size in CATEGORIES.items():
        codes = skewed(rng, size, rows) * 2654435761 % 10**7
        columns[name] = "h" + pl.Series(codes).cast(pl.String).str.zfill(7)
        score += 0.4 * np.sin(codes)
    return pl.DataFrame(columns).with_columns(label=(score > 0).astype(int))


def click_files(rows):
    """The same log as CSV, as CSV with one row in 1,000 cut short, and as VW's text."""
    paths = [data_folder() / f"clicks-{rows}.{kind}" for kind in ("csv", "dirty.csv", "vw")]
    if all(path.exists() for path in paths):
        return paths
    rng = np.random.default_rng(0)
    with paths[0].open("wb") as clean, paths[1].open("wb") as dirty, paths[2].open("wb") as vw:
        for start in range(0, rows, CHUNK):
            frame = clicks(rng, min(CHUNK, rows - start))
            text = frame.write_csv(include_header=start == 0).encode()
            lines = text.splitlines(keepends=True)
            lines[500::1000] = [line[:40] + b"\n" for line in lines[500::1000]]
            clean.write(text)
            dirty.writelines(lines)
            numbers = [pl.format(f"{name}:{{}}", name) for name in COUNTS]
            words = [pl.format(f"{name}={{}}", name) for name in CATEGORIES]
            parts = [2 * pl.col("label") - 1, pl.lit("|"), *numbers, *words]
            line = pl.concat_str(parts, separator=" ", ignore_nulls=True)
            frame.select(line).write_csv(vw, **PLAIN)
    return paths


def text_file(rows):
    path = data_folder() / f"prose-{rows}.csv"
    if not path.exists():
        rng = np.random.default_rng(0)
        letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
        words = np.array(["".join(rng.choice(letters, rng.integers(2, 10))) for _ in range(50_000)])
        chosen = skewed(rng, len(words), (rows, 25))
        labels = np.sin(chosen).sum(axis=1) + rng.normal(size=rows) > 1
        texts = [" ".join(row) for row in words[chosen].tolist()]
        pl.DataFrame({"text": texts, "label": labels.astype(int)}).write_csv(path)
    return path


def replay(path):
    return [*STREAM_CLF, "replay", path, "--model", "logistic", "--json"]


def medians(commands, repeats):
    """Each command's seconds and peak megabytes, run in turns."""
    runs = [[run_process(command, ok=(0, 3))[:2] for command in commands] for _ in range(repeats)]
    by_command = zip(*runs, strict=True)
    return [tuple(map(statistics.median, zip(*own, strict=True))) for own in by_command]


def main(rows):
    clean, dirty, vw = map(in_memory, click_files(rows))
    tenth, _, tenth_vw = click_files(rows // 10)
    prose = text_file(rows // 10)
    for path in (tenth, tenth_vw):  # these runs also compile
        assert json.loads(run_process(replay(path)).stdout)["events"] == rows // 10
    commands = [replay(clean), [*VW, "-d", vw], replay(vw), replay(dirty), replay(tenth)]
    commands += [replay(prose), [sys.executable, "-c", RIVER_ON_TEXT, prose]]
    measured = medians(commands, repeats=7)
    (ours, memory), (peer, _), (own_format, _), (with_bad, _), (small, small_memory) = measured[:5]
    (on_text, _), (river, _) = measured[5:]

    results = Results()
    for work, seconds, against, target in (
        (f"Click log, {rows:,} rows, against Vowpal Wabbit", ours, peer, 2),
        ("The same from Vowpal Wabbit's text", own_format, peer, 1),
        (f"Prose, {rows // 10:,} rows, against river's BagOfWords", on_text, river, 10),
        ("One bad row in 1,000, against the clean log", with_bad, ours, 0.5),
    ):
        cells = f"{seconds:.2f} s", f"{against:.2f} s"
        results.add(work, *cells, against / seconds, at_least=target)
    cells = f"{ours:.2f} s", f"{small:.2f} s"
    results.add("Ten times the rows: time", *cells, ours / small, at_most=11)
    cells = f"{memory:.0f} MB", f"{small_memory:.0f} MB"
    results.add("Ten times the rows: memory", *cells, memory / small_memory, at_most=1.1)
    results.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000)
