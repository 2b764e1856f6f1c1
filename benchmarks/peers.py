"""The accuracy benchmark's peers at their defaults, each given its input ready prepared."""

import re
import time

import polars as pl

LINEAR_PEERS = ("river_linear", "vw")
PEERS = (*LINEAR_PEERS, "river_hoeffding", "river_arf")

_MISSING = ["", "?", "NA", "N/A"]
_WORDS_OF_PROSE = 4


def peer_figures(path, speed_column):
    """Each peer's percent wrong, and the forest's microseconds an event."""
    from river import forest, linear_model, preprocessing, tree

    events, labels, categories = _read(path)
    classes = max(labels) + 1
    one_hot = [_one_hot(x, categories) for x in events]
    linear = linear_model.LogisticRegression() if classes <= 2 else linear_model.SoftmaxRegression()
    # Scaling would centre away a feature that is 1 whenever it is there.
    scaler, scaled = preprocessing.StandardScaler(), []
    for x in one_hot:
        numbers = {name: value for name, value in x.items() if "=" not in name}
        scaler.learn_one(numbers)
        scaled.append(x | scaler.transform_one(numbers))
    start = time.perf_counter()
    arf = _error(forest.ARFClassifier(seed=0, nominal_attributes=categories), events, labels)
    microseconds = 1e6 * (time.perf_counter() - start) / len(labels)
    hoeffding = tree.HoeffdingTreeClassifier(nominal_attributes=categories)
    return {
        "river_linear": _error(linear, scaled, labels),
        "vw": _error(_VowpalWabbit(classes), one_hot, labels),
        "river_hoeffding": _error(hoeffding, events, labels),
        "river_arf": arf,
        speed_column: microseconds,
    }


def _read(path):
    """Events with prose as a set of words, labels counted from 0, and the categorical fields."""
    frame = pl.read_csv(path, infer_schema_length=None, null_values=_MISSING).drop_nulls("label")
    labels = (frame["label"].rank("dense") - 1).to_list()
    frame = frame.drop("label")
    strings = [name for name, kind in frame.schema.items() if kind == pl.String]
    prose = [
        n for n in strings if (frame[n].str.count_matches(r"\S+").mean() or 0) > _WORDS_OF_PROSE
    ]
    events = []
    for row in frame.iter_rows(named=True):
        event = {name: v for name, v in row.items() if v is not None and name not in prose}
        for name in prose:
            event |= {f"{name}={w}": 1 for w in re.findall(r"\w+", (row[name] or "").lower())}
        events.append(event)
    return events, labels, [name for name in strings if name not in prose]


def _one_hot(event, categories):
    return dict((f"{n}={v}", 1) if n in categories else (n, v) for n, v in event.items())


def _error(model, events, labels):
    wrong = 0
    for x, y in zip(events, labels, strict=True):
        wrong += model.predict_one(x) != y
        model.learn_one(x, y)
    return 100 * wrong / len(labels)


class _VowpalWabbit:
    def __init__(self, classes):
        import vowpalwabbit

        self.binary = classes <= 2
        reduction = "--binary" if self.binary else f"--oaa {classes}"
        self.workspace = vowpalwabbit.Workspace(f"--quiet --loss_function logistic {reduction}")

    def predict_one(self, x):
        answer = self.workspace.predict(self._features(x))
        return int(answer > 0) if self.binary else answer - 1

    def learn_one(self, x, y):
        self.workspace.learn(f"{2 * y - 1 if self.binary else y + 1} {self._features(x)}")

    @staticmethod
    def _features(x):
        return "| " + " ".join(re.sub(r"[\s:|]", "_", n) + f":{float(v)}" for n, v in x.items())
