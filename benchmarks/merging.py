"""Held-out error of each learner when merged from shards, beside one that saw the whole stream."""

import argparse
from pathlib import Path

import polars as pl

import stream_clf
from stream_clf.learners import LEARNERS, from_spec

from .harness import Results


def learned(model, frame):
    model = model.clone(include_attributes=True)
    model.learn_many(frame.drop("label"), frame["label"])
    return model


def in_shards(model, frame, shards, rounds):
    for rows in frame.iter_slices(-(-len(frame) // rounds)):
        model = stream_clf.merge([learned(model, rows[i::shards]) for i in range(shards)], model)
    return model


def error(model, frame):
    return 100 * (model.predict_many(frame.drop("label")) != frame["label"]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="+", type=Path, help="CSV files with a `label` column")
    parser.add_argument("--shards", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=1, help="how often the shards merge")
    parser.add_argument("--seed", type=int, help="shuffle the rows first, for another split")
    parser.add_argument("--model", action="append")
    arguments, results = parser.parse_args(), Results()
    for path in arguments.streams:
        frame = pl.read_csv(path, infer_schema=False)
        if arguments.seed is not None:
            frame = frame.sample(fraction=1, shuffle=True, seed=arguments.seed)
        train, test = frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :]
        for spec in arguments.model or LEARNERS:
            blank = from_spec(spec)
            merged = error(in_shards(blank, train, arguments.shards, arguments.rounds), test)
            single = error(learned(blank, train), test)
            work = f"`{spec}` on {path.name.partition('.')[0]}"
            results.add(
                work, f"{merged:.2f}%", f"one stream: {single:.2f}%", merged / single, at_most=1.05
            )
    results.exit()


if __name__ == "__main__":
    main()
