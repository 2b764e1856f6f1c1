"""Held-out error of each learner when merged from shards, beside one that saw the whole stream."""

import argparse
from pathlib import Path

import polars as pl

import stream_clf
from stream_clf.learners import LEARNERS, from_spec

from .harness import Results


def learned(spec, frame):
    model = from_spec(spec)
    model.learn_many(frame.drop("label"), frame["label"])
    return model


def error(model, frame):
    return 100 * (model.predict_many(frame.drop("label")) != frame["label"]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="+", type=Path, help="CSV files with a `label` column")
    parser.add_argument("--shards", type=int, default=8)
    parser.add_argument("--model", action="append")
    arguments, results = parser.parse_args(), Results()
    for path in arguments.streams:
        frame = pl.read_csv(path, infer_schema=False)
        train, test = frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :]
        shards = [train[shard :: arguments.shards] for shard in range(arguments.shards)]
        for spec in arguments.model or LEARNERS:
            merged = error(stream_clf.merge(learned(spec, shard) for shard in shards), test)
            single = error(learned(spec, train), test)
            work = f"`{spec}` on {path.name.partition('.')[0]}"
            results.add(
                work, f"{merged:.2f}%", f"one stream: {single:.2f}%", merged / single, at_most=1.05
            )
    results.exit()


if __name__ == "__main__":
    main()
