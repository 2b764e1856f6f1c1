"""Shares that merge at their own pace, with repeats, count each event once."""

import copy
import random

import numpy as np
import pytest

from stream_clf import MultiLabelClassifier, learners
from stream_clf.connectors.kafka.rounds import Rounds
from stream_clf.engine import Engine
from stream_clf.errors import InputError


def make_stream(count, seed):
    """A third class comes late."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        label = int(rng.integers(2 if number < count // 4 else 3))
        a, b, c = rng.uniform(-1, 1, 3) + np.array([0.9, -0.6, 0.3]) * label
        yield {"a": a, "b": b, "c": c}, label


class Share:
    def __init__(self, folder, number, model):
        self.engine, self.generation = Engine({"m": copy.deepcopy(model)}), 0
        self.rounds = Rounds(folder, "group", number)
        self.rounds.start(self.engine, None)

    @property
    def model(self):
        return self.engine.models["m"]

    def hand_in(self):
        self.rounds.exchange(self.engine, self.generation)

    def restarted(self):
        """As a new process finds it in the last snapshot."""
        twin = copy.copy(self)
        twin.engine, twin.rounds = Engine({"m": copy.deepcopy(self.model)}), copy.copy(self.rounds)
        return twin


def learn_in_shares(folder, model, stream, rng):
    shares = [Share(folder, number, model) for number in range(3)]
    for x, y in stream:
        (number,) = rng.choices(range(3), [6, 3, 1])
        shares[number].model.learn_one(x, y)
        if rng.random() < 0.02:
            shares[number].generation += 1
            if rng.random() < 0.3:  # It crashes after handing in, and its successor does it again.
                shares[number].restarted().hand_in()
            shares[number].hand_in()
    for share in shares:
        share.generation += 1
        share.hand_in()
    return shares


@pytest.mark.parametrize("loaded", [0, 200])
@pytest.mark.parametrize("name", ["lda", "logistic"])
def test_the_common_model_has_learned_each_event_once(tmp_path, name, loaded):
    stream, tests = list(make_stream(3_000, seed=0)), list(make_stream(600, seed=1))
    whole, start = learners.from_spec(name), learners.from_spec(name)
    for number, (x, y) in enumerate(stream):
        whole.learn_one(x, y)
        if number < loaded:
            start.learn_one(x, y)
    last = learn_in_shares(tmp_path, start, stream[loaded:], random.Random(0))[-1]
    assert last.rounds.adopted > 40
    assert last.model.counts["learned"] == len(stream)
    assert len(list((tmp_path / "rounds").iterdir())) == 2
    errors = [sum(model.predict_one(x) != y for x, y in tests) for model in (last.model, whole)]
    assert errors[0] <= 1.2 * errors[1]
    for x, _ in tests[:30] if name == "lda" else ():
        assert last.model.predict_proba_one(x) == pytest.approx(
            whole.predict_proba_one(x), abs=1e-9
        )


def test_rounds_that_do_not_fit_a_share_stop_it(tmp_path):
    model = learners.from_spec("logistic")
    share = Share(tmp_path, 0, model)
    stale, share.generation = share.restarted(), 5
    share.hand_in()
    with pytest.raises(InputError, match="later work of share 0"):
        stale.hand_in()
    stranger = Rounds(tmp_path, "other", 1)
    stranger.start(share.engine, None)
    with pytest.raises(InputError, match="shares of group group, not other"):
        stranger.exchange(share.engine, 1)
    for path in (tmp_path / "rounds").iterdir():
        path.unlink()
    with pytest.raises(InputError, match="lost its merged models"):
        share.hand_in()


def test_multilabel_models_take_part_too(tmp_path):
    model = MultiLabelClassifier(learners.from_spec("logistic"))
    shares = [Share(tmp_path, number, model) for number in range(2)]
    for share, label in zip(shares, "ab", strict=True):
        share.model.learn_one({"x": 1}, [label])
        share.generation += 1
        share.hand_in()
    assert (shares[1].model.labels, shares[1].model.counts["learned"]) == (["a", "b"], 2)
