"""The interfaces. Each yields cells: a name, the peer's name, and both sides' seconds an event."""

import functools
import itertools
import pickle
import statistics
import time
import timeit

from river import compose, evaluate, metrics

import stream_clf
from stream_clf.atomic import replacing
from stream_clf.connectors import replay
from stream_clf.learners import from_spec

from ..harness import data_folder, in_memory
from .files import FORMATS, vowpal_wabbit, written
from .peers import LOSSES, batch_peer, event_peer

SLICE_SECONDS = 0.012
LONG_SECONDS = 0.15
LONGEST_REPLAY_SECONDS = 4
MOST_VALUES = 150_000_000
EVENTS = 2000


def per_call(*sides):
    """The median seconds of each side's calls, taken in turns. A side is a function of a count."""
    counts, times = [1] * len(sides), [[] for _ in sides]
    for turn in range(5):
        for i, side in enumerate(sides):
            start = time.perf_counter()
            side(counts[i])
            times[i].append((time.perf_counter() - start) / counts[i])
            counts[i] = max(min(int(SLICE_SECONDS / times[i][-1]), 100 * counts[i]), 1)
        if turn >= 2 and max(each[-1] for each in times) > LONG_SECONDS:
            break
    return [statistics.median(each[2:]) for each in times]


def repeating(call, arguments):
    cycle = itertools.cycle(arguments)

    def side(count):
        for given in itertools.islice(cycle, count):
            call(*given)

    return side


@functools.cache
def events_of(shape):
    return shape.events(2 * EVENTS)


def warmed(model, shape, seconds=0.5):
    deadline = time.perf_counter() + seconds
    for count, (x, y) in enumerate(events_of(shape)[:EVENTS]):
        model.learn_one(x, y)
        if count > 100 and time.perf_counter() > deadline:
            break
    return model


def single_events(learner, shape):
    name, peer = event_peer(learner, shape)
    models, events = (
        [warmed(m, shape) for m in (from_spec(learner), peer)],
        events_of(shape)[EVENTS:],
    )
    for method in ("predict_one", "predict_proba_one", "learn_one"):
        arguments = events if method == "learn_one" else [(x,) for x, _ in events]
        yield method, name, *per_call(*(repeating(getattr(m, method), arguments) for m in models))
    steps = [list(m.steps.values()) if isinstance(m, compose.Pipeline) else [m] for m in models]
    pipelines = [compose.Pipeline(compose.Discard("id"), *each) for each in steps]
    yield "pipeline", name, *per_call(*(repeating(_test_then_train(p), events) for p in pipelines))
    yield from _saving(name, *models)


def _test_then_train(model):
    return lambda x, y: (model.predict_one(x), model.learn_one(x, y))


def _saving(name, ours, peer):
    our_path, peer_path = data_folder() / "ours.model", data_folder() / "peer.pickle"

    def save_peer():
        with replacing(peer_path) as file:  # as safely as ours
            pickle.dump(peer, file, pickle.HIGHEST_PROTOCOL)

    calls = {
        "save": (lambda: ours.save(our_path), save_peer),
        "load": (lambda: stream_clf.load(our_path), lambda: pickle.loads(peer_path.read_bytes())),
    }
    for work, pair in calls.items():
        yield work, f"{name}, pickle", *per_call(*(repeating(call, [()]) for call in pair))


@functools.lru_cache(1)
def frames_of(shape):
    """By library, up to a million rows."""
    table, labels = shape.table(min(1_000_000, 20_000_000 // max(shape.present, 20)))
    if shape.kind == "sparse":
        return {"SciPy": table}, labels
    frames = {"polars": table, "pandas": table.to_pandas(), "Arrow": table.to_arrow()}
    return frames | ({"NumPy": table.to_numpy(order="c")} if shape.kind == "dense" else {}), labels


def batches(learner, shape):
    """Batch sizes take turns among the libraries, so that each pair comes up on some shape."""
    frames, labels = frames_of(shape)
    libraries = list(frames)
    for turn, size in enumerate((1, 100, len(labels)), len(learner) + shape.width + shape.classes):
        library = libraries[turn % len(libraries)]
        frame, work = frames[library], f"learn_many, {library}, {size:,} rows"
        if size == len(labels):
            name = batch_peer(learner, shape, True)[0]
            makers = (
                lambda: from_spec(learner).learn_many,
                lambda: batch_peer(learner, shape, True)[1],
            )
            times = [per_row(lambda n, m=m, f=frame: m()(f[:n], labels[:n]), size) for m in makers]
            yield work, name, *times
            continue
        name, peer = batch_peer(learner, shape, False)
        parts = [
            (frame[at : at + size], labels[at : at + size]) for at in range(0, 100 * size, size)
        ]
        sides = [repeating(learn, parts) for learn in (from_spec(learner).learn_many, peer)]
        for side in sides:
            side(60 if size == 1 else 1)
        yield work, name, *(seconds / size for seconds in per_call(*sides))


def per_row(work, most, count=400):
    """Seconds a row, on as many rows as it takes to run for a while, or on all."""
    while True:
        # The lesser of two, since a first use may compile or import.
        seconds = min(
            timeit.repeat(functools.partial(work, count), "gc.enable()", number=1, repeat=2)
        )
        if seconds > LONG_SECONDS or count == most:
            return seconds / count
        count = min(most, int(count * min(max(2 * LONG_SECONDS / seconds, 2), 30)))


def replays(learner, shape, long_rows):
    """Every format for `logistic`, and the shape's most natural one for the others."""
    natural = {"sparse": "libsvm", "varying": "jsonl"}.get(shape.kind, "csv")
    formats = FORMATS[shape.kind] if learner == "logistic" else [natural]
    replay(written(shape, 1000, natural), learner)  # compiles
    for kind, rows in itertools.product(formats, (1000, _long(learner, shape, natural, long_rows))):
        name = "Vowpal Wabbit" if learner in LOSSES else event_peer(learner, shape)[0]
        if learner in LOSSES:
            peer_path, cached = in_memory(written(shape, rows, "vw")), kind == "parquet"
            theirs = _vowpal_wabbit_seconds(peer_path, shape.classes, learner, cached) / rows
        else:
            theirs = per_row(functools.partial(_progressive, learner, shape), rows, 100)
        replay(written(shape, 1000, kind), learner)
        ours = _median_run(
            functools.partial(replay, in_memory(written(shape, rows, kind)), learner)
        )
        yield f"replay, {kind}, {rows:,} rows", name, ours / rows, theirs


def _long(learner, shape, kind, most):
    """As many rows, by factors of ten, as we replay in a few seconds and can make in memory."""
    rows = min(10_000, most)
    while rows < most and 10 * rows * shape.present <= MOST_VALUES:
        path, start = written(shape, rows, kind), time.perf_counter()
        replay(path, learner)
        if 10 * (time.perf_counter() - start) > LONGEST_REPLAY_SECONDS:
            break
        rows = min(10 * rows, most)
    return rows


def _median_run(work):
    times = []
    while len(times) < 3 and sum(times) < 4 * LONG_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


@functools.cache
def _vowpal_wabbit_seconds(path, classes, learner, cached):
    work = functools.partial(vowpal_wabbit, path, classes, learner, cached)
    if cached:
        work()
    return _median_run(work)


def _progressive(learner, shape, rows):
    """The peer gets its events from memory, which only favours it."""
    model = event_peer(learner, shape)[1]
    events = itertools.islice(itertools.cycle(events_of(shape)), rows)
    evaluate.progressive_val_score(events, model, metrics.Accuracy())
