"""Our kernel learners in the settings of published results.

python -m benchmarks.published SPAMBASE.csv[.gz]

The file is UCI's Spambase (Hopkins, Reeber, Forman and Suermondt), shuffled, with a `label` column.
Lu et al., "Large scale online kernel learning" (JMLR 17, 2016), Table 5, give mistake rates over 20
shuffles. Wang, Crammer and Vucetic, "Breaking the curse of kernelization" (JMLR 13, 2012), give
test accuracy after 10 million rows of a 4 x 4 checkerboard, with a cross-validated width.
"""

import sys

import numpy as np

from stream_clf import KernelSVM
from stream_clf.connectors import replay

from .harness import Results

PERCEPTRON = "kernel-perceptron:kernel=rbf,gamma=0.0078125,scale=false,budget={}"
MILLIONS_OF_ROWS = 10


def mistakes(path, budget):
    result = replay(path, PERCEPTRON.format(budget))
    return 100 * result["models"][0]["errors"] / result["labelled"]


def checkerboard(rng, rows):
    points = rng.random((rows, 2))
    return points, (4 * points).astype(int).sum(axis=1) % 2


def checkerboard_accuracy():
    model, rng = KernelSVM(budget=100), np.random.default_rng(0)
    for _ in range(MILLIONS_OF_ROWS):
        model.learn_many(*checkerboard(rng, 10**6))
    points, labels = checkerboard(rng, 10**5)
    return 100 * np.mean(model.predict_many(points) == labels)


def main(spambase):
    results = Results()
    unbudgeted, budgeted = mistakes(spambase, 5000), mistakes(spambase, 100)
    # One order of the rows can differ from the mean of 20 by about a point.
    work, gap = "Spambase mistakes, no budget: the gap", abs(unbudgeted - 24.5)
    results.add(work, f"{unbudgeted:.2f}%", "24.5% (Lu et al.)", gap, at_most=1, unit=" points")
    work, theirs = "Spambase mistakes, budget 100", "30.4% (Projectron++, Lu et al.)"
    results.add(work, f"{budgeted:.2f}%", theirs, budgeted, at_most=30.4, unit="%")
    work, accuracy = "Checkerboard accuracy, budget 100", checkerboard_accuracy()
    results.add(work, f"{accuracy:.2f}%", "99.55% (Wang et al.)", accuracy, at_least=99, unit="%")
    results.exit()


if __name__ == "__main__":
    main(*sys.argv[1:])
