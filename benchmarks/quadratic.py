"""Speed of the quadratic learners, beside scikit-learn in batches and NumPy by the event."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from stream_clf.learners import from_spec

from .harness import Results, median_seconds

CLASSES, SINGLE_EVENTS = 3, 3000
BATCH_PEERS = {
    "lda": LinearDiscriminantAnalysis(solver="lsqr"),
    "qda": QuadraticDiscriminantAnalysis(solver="eigen"),
    "newton": LogisticRegression(),
}


def table(rows, features):
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=rows)
    X = rng.normal(size=(rows, features)) + 2 * np.eye(CLASSES, features)[y]
    return X + X[:, :1], y


def by_event(name, X, y):
    model = from_spec(name)
    for x, label in zip(X, y, strict=True):
        model.predict_proba_one(x)
        model.learn_one(x, label)


def numpy_by_event(name, X, y):
    """Test then train by Sherman-Morrison, on arrays and with no scaling."""
    matrices = 1 if name == "lda" else CLASSES
    inverses = np.tile(np.eye(X.shape[1]), (matrices, 1, 1))
    means, counts, log_determinants = np.zeros((CLASSES, X.shape[1])), *np.ones((2, CLASSES))
    for x, k in zip(X, y, strict=True):
        if name == "newton":
            odds = np.exp(means @ x)
            chances, pulls = odds / odds.sum(), inverses @ x
            curvatures = chances * (1 - chances)
            steps = pulls / (1 + curvatures * (pulls @ x))[:, None]
            inverses -= (curvatures[:, None] * steps)[:, :, None] * pulls[:, None]
            chances[k] -= 1
            means -= chances[:, None] * steps
            continue
        apart = x - means
        pulls = (inverses @ apart[:, :, None])[:, :, 0]
        distances = np.einsum("ij,ij->i", pulls, apart)
        scores = np.log(counts) - (counts * distances + log_determinants) / 2
        odds = np.exp(scores - scores.max())
        odds /= odds.sum()
        inverses[k % matrices] -= np.outer(pulls[k], pulls[k] / (1 + distances[k]))
        log_determinants[k] += np.log1p(distances[k])
        counts[k] += 1
        means[k] += apart[k] / counts[k]


def compare(results, work, rows, ours, peer, peer_name, at_least):
    ours()
    seconds = median_seconds({"ours": ours, "peer": peer}, repeats=3)
    mine, theirs = (f"{1e6 * seconds[side] / rows:.2f} µs" for side in ("ours", "peer"))
    ratio = seconds["peer"] / seconds["ours"]
    results.add(work, mine, f"{peer_name}: {theirs}", ratio, at_least=at_least)


def measure(results, name, features):
    X, y = table(1_000_000 // features, features)
    work = f"`{name}`, {features} features"
    if name in BATCH_PEERS:
        ours, peer = lambda: from_spec(name).learn_many(X, y), lambda: BATCH_PEERS[name].fit(X, y)
        compare(results, f"{work}, `learn_many`", len(y), ours, peer, "scikit-learn's `fit`", 0.5)
    few, labels = X[:SINGLE_EVENTS], y[:SINGLE_EVENTS].tolist()
    events = [dict(enumerate(row)) for row in few.tolist()]
    ours, peer = lambda: by_event(name, events, labels), lambda: numpy_by_event(name, few, labels)
    compare(results, f"{work}, test then train", len(labels), ours, peer, "NumPy", 1)


def main():
    results = Results()
    for name in ("lda", "qda", "newton", "subspace"):
        for features in (20, 90):
            measure(results, name, features)
    results.exit()


if __name__ == "__main__":
    main()
