"""Every learner through every interface on many shapes, each beside its fastest peer."""

import argparse
import functools
import logging
import statistics
import warnings
from typing import NamedTuple

from stream_clf.learners import LEARNERS

from . import cells, live
from .shapes import SHAPES

ONE_EVENT = ("learn_one", "predict_one", "predict_proba_one")


class Cell(NamedTuple):
    learner: str
    shape: str
    work: str
    peer: str
    ours: float
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours

    def __str__(self):
        times = f"{1e6 * self.ours:.3g} µs | {self.peer}: {1e6 * self.theirs:.3g} µs"
        return f"| {self.learner} | {self.shape} | {self.work} | {times} | {self.ratio:.3g}x |"


def summarise(found):
    groups = {"all cells": found, "one-event calls": [c for c in found if c.work in ONE_EVENT]}
    for cell in found:
        is_short = cell.work.startswith("replay") and cell.work.endswith(" 1,000 rows")
        for group in (cell.work.partition(",")[0] + ", 1,000 rows" * is_short, cell.learner):
            groups.setdefault(group, []).append(cell)
    print(
        "\n| Cells | Count | Geometric mean | Worst | Slower than the peer |\n|---|---|---|---|---|"
    )
    for name, group in groups.items():
        if ratios := [cell.ratio for cell in group]:
            mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
            print(f"| {name} | {len(ratios)} | {mean:.1f}x | {min(ratios):.2f}x | {slower} |")
    print("\nSlower than the peer:")
    print(*sorted((cell for cell in found if cell.ratio < 1), key=lambda c: c.ratio), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=LEARNERS)
    parser.add_argument("--shape", action="append", choices=[str(shape) for shape in SHAPES])
    parser.add_argument(
        "--interface", action="append", choices=["events", "batches", "replay", "kafka"]
    )
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the longest replay")
    arguments, found = parser.parse_args(), []
    interfaces = {
        "events": cells.single_events,
        "batches": cells.batches,
        "replay": functools.partial(cells.replays, long_rows=arguments.rows),
        "kafka": live.topics,
    }
    warnings.simplefilter("ignore")  # the peers' own
    logging.disable(logging.WARNING)
    print("| Learner | Shape | Work | Ours | Peer | Ratio |\n|---|---|---|---|---|---|")
    for shape in (s for s in SHAPES if str(s) in (arguments.shape or [str(s)])):
        for learner in arguments.model or LEARNERS:
            for interface in arguments.interface or interfaces:
                for measured in interfaces[interface](learner, shape):
                    found.append(Cell(learner, str(shape), *measured))
                    print(found[-1], flush=True)
    summarise(found)


main()
