"""What evaluation costs beside learning, with batches already in memory.

python -m benchmarks.engine
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from copy import copy

import numpy as np

from stream_clf import LogisticRegression
from stream_clf.batch import Batch, Labels, Lessons
from stream_clf.engine import Engine, LateLabels, Settings
from stream_clf.features.events import Events
from stream_clf.features.texts import Texts

from .harness import Results, median_seconds

FEATURES = [f"x{i}" for i in range(20)]
ROWS = 32768


def batches(count, rows=ROWS, with_ids=False):
    """One event a millisecond."""
    rng = np.random.default_rng(0)
    direction = rng.normal(size=len(FEATURES))
    for first in range(0, count * rows, rows):
        matrix = rng.normal(size=(rows, len(FEATURES)))
        codes = (matrix @ direction + rng.logistic(size=rows) > 0).astype(np.int64)
        ids = Texts.of(map(str, range(first, first + rows))) if with_ids else None
        times = np.arange(first, first + rows) * 1000
        yield Batch(Events.dense(FEATURES, matrix), Labels(codes, [0, 1]), None, ids, times)


def learn_only(stream):
    model, rows, weights = LogisticRegression(), np.arange(ROWS + 1), np.ones(ROWS)
    for batch in stream:
        model.run(batch.events, Lessons(batch.events, rows[:-1], batch.labels, weights, rows[1:]))


def evaluate(stream, **settings):
    engine = Engine({"logistic": LogisticRegression()}, Settings(**settings))
    for batch in stream:
        engine.process(batch)
    engine.finish()


def as_entries(events):
    """The same events as JSON gives them, each value with its name."""
    features = np.tile(np.arange(len(FEATURES)), len(events))
    return Events(
        columns=Events.dense((), events.matrix[:, :0]).columns,
        matrix=events.matrix[:, :0],
        starts=np.arange(len(events) + 1) * len(FEATURES),
        keys=events.columns.keys[features],
        values=events.matrix.ravel(),
        names=events.columns.names.take(features),
    )


def join(layout, waiting=1_000_000, count=92):
    """Events a second once `waiting` wait, seconds for a snapshot, and peak megabytes."""
    engine = Engine({"logistic": LogisticRegression()}, Settings(late_labels=True))
    rng, total = np.random.default_rng(1), count * ROWS
    due = (np.arange(total) + rng.integers(waiting * 0.5, waiting * 1.5, total)) * 1000
    order = due.argsort()
    due, seconds, start = due[order], [], 0
    for batch in batches(count, with_ids=True):
        end = due.searchsorted(batch.times[-1], "right")
        ids = order[start:end]
        late = LateLabels(Texts.of(map(str, ids.tolist())), Labels(ids % 2, [0, 1]), due[start:end])
        batch.labels, start = Labels(np.full(ROWS, -1), []), end
        batch.events = layout(batch.events)
        began = time.perf_counter()
        engine.process(batch, late)
        seconds.append(time.perf_counter() - began)
    assert engine.summary()["labels"]["waiting"] > 0.99 * waiting
    began = time.perf_counter()
    engine.snapshot()
    snapshot = time.perf_counter() - began
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return ROWS / np.mean(seconds[count * 2 // 3 :]), snapshot, megabytes


def main():
    results = Results()
    for source, layout in (("a table", copy), ("JSON", as_entries)):
        with ProcessPoolExecutor(1) as fresh_process:
            rate, snapshot, megabytes = fresh_process.submit(join, layout).result()
        work = f"Join by id, 1M events from {source} waiting"
        results.add(work, f"snapshot {snapshot:.3f} s", "", rate / 1e3, at_least=500, unit="k/s")
        results.add(f"{work}: peak memory", "", "", megabytes, at_most=1000, unit=" MB")

    stream, singles = list(batches(30)) * 10, list(batches(1000, rows=1))
    contestants = {
        "learner": lambda: learn_only(stream),
        "plain": lambda: evaluate(stream),
        "singles": lambda: evaluate(singles),
    }
    seconds = median_seconds(contestants, repeats=3)
    each = {name: value / (len(stream) * ROWS) * 1e9 for name, value in seconds.items()}
    plain, learner = (f"{each[name]:.0f} ns" for name in ("plain", "learner"))
    added = each["plain"] - each["learner"]
    results.add(
        "Default metrics, over learning alone", plain, learner, added, at_most=30, unit=" ns"
    )
    micros = seconds["singles"] / len(singles) * 1e6
    results.add("A batch of one event", "", "", micros, at_most=500, unit=" µs")
    results.exit()


if __name__ == "__main__":
    main()
