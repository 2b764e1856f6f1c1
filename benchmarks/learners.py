"""Each learner's error, speed and size at its defaults, and a picture of their boundaries."""

import argparse
import logging
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_moons

from stream_clf import saved
from stream_clf.connectors import replay
from stream_clf.learners import LEARNERS, from_spec

from .accuracy import ARF_SPEED, PEERS, ratio, recorded_peers, streams_in
from .peers import peer_figures


def print_table(folder):
    logging.disable(logging.WARNING)
    streams, recorded = streams_in(folder), recorded_peers(folder)
    peers = {
        name: recorded.get(name) or peer_figures(path, ARF_SPEED) for name, path in streams.items()
    }
    print("| `--model` | Error ÷ best peer | Worst | µs an event | Slowest | Saved MB | Largest |")
    print("|---|---|---|---|---|---|---|")
    for spec in LEARNERS:
        replay(min(streams.values(), key=lambda path: path.stat().st_size), spec)  # compiles
        errors, times, sizes = [], [], []
        for name, path in streams.items():
            start = time.perf_counter()
            result = replay(path, spec)
            times.append(1e6 * (time.perf_counter() - start) / result.events)
            error = 100 * result.scores[spec].errors / result.labelled
            errors.append(ratio(error, min(peers[name][peer] for peer in PEERS)))
            sizes.append(len(saved.dumps(result.model.snapshot())) / 1e6)
        cells = (f"{f(each):.3g}" for each in (errors, times, sizes) for f in (geometric_mean, max))
        print(f"| `{spec}` | {' | '.join(cells)} |", flush=True)


def draw_boundaries(path):
    moons, sides = make_moons(2000, noise=0.14, random_state=0)
    rng = np.random.default_rng(0)
    order = rng.permutation(3000)
    points = np.vstack([moons, rng.normal((1.9, 1.15), (0.3, 0.15), (1000, 2))])[order]
    labels = np.append(sides, np.full(1000, 2))[order]
    xs, ys = np.meshgrid(np.linspace(-1.6, 2.9, 240), np.linspace(-1.1, 1.8, 160))
    colours = np.array([[0.18, 0.44, 0.75], [0.90, 0.52, 0.13], [0.20, 0.62, 0.42]])
    figure, panels = pyplot.subplots(3, 4, figsize=(10, 5.8), layout="constrained")
    for panel in panels.flat:
        panel.set_axis_off()
    for panel, spec in zip(panels.flat, LEARNERS, strict=False):
        model = from_spec(spec)
        model.learn_many(points, labels)
        regions = model.predict_many(np.column_stack([xs.ravel(), ys.ravel()])).reshape(xs.shape)
        extent = xs.min(), xs.max(), ys.min(), ys.max()
        panel.imshow(0.75 + 0.25 * colours[regions], origin="lower", extent=extent)
        panel.scatter(*points[:300].T, c=colours[labels[:300]], s=5, linewidths=0)
        panel.set_title(spec, fontsize=11)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="of streams, as for `accuracy`")
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    if arguments.folder:
        print_table(arguments.folder)
    if arguments.picture:
        draw_boundaries(arguments.picture)
