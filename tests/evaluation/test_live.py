import datetime
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from river import dummy

import stream_clf
from stream_clf import InputError, LiveClassifier, LogisticRegression

START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)


def payments(count):
    rng = np.random.default_rng(0)
    for amount in rng.normal(size=count).tolist():
        yield {"amount": amount, "shop": "web" if amount > 0 else "till"}, int(amount > 1)


def test_a_restart_loses_no_waiting_event(tmp_path):
    live, twin, stream = (
        LiveClassifier(LogisticRegression(), window=20),
        LogisticRegression(),
        list(payments(60)),
    )
    for number, (x, _) in enumerate(stream):
        prediction = live.predict(x, id=f"p{number}")
        assert prediction.label == twin.predict_one(x)
        assert prediction.probabilities == pytest.approx(twin.predict_proba_one(x))
        if number == 30:
            live.save(tmp_path / "state")
            live = LiveClassifier.load(tmp_path / "state")
        if number >= 5:
            assert live.label(f"p{number - 5}", stream[number - 5][1]) == "joined"
            twin.learn_one(*stream[number - 5])
    figures = live.metrics()
    assert (figures["events"], figures["labelled"], figures["labels"]["waiting"]) == (60, 55, 5)
    assert [window["end"] for window in live.windows] == [40]
    assert stream_clf.load(tmp_path / "state").counts["learned"] == 25


def test_what_becomes_of_labels():
    live = LiveClassifier(LogisticRegression(), label_timeout="1h", unlabelled=0, explain=1)
    live.predict({"a": 1}, 1, time=START)
    live.predict({"a": -1}, 2, time="2026-01-01T00:01:00Z")
    assert live.label("1", 1, time=START.timestamp() + 90) == "joined"
    assert live.label(1, 0, time=START) == "repeated"
    assert live.label(2, None, time=START) == "empty"
    later = START + datetime.timedelta(hours=2)
    assert live.label(2, 1, time=later) == "too_late"
    assert live.label(3, 1, time=later) == "unmatched"
    assert list(live.predict({"a": -2}, 3, time=later).reasons) == ["a"]
    assert live.metrics()["classes"] == [{"class": 0, "weight": 1}, {"class": 1, "weight": 2}]


@pytest.mark.parametrize("wrong", [{"time": "soon"}, {"weight": -1}])
def test_a_refused_event_changes_nothing(wrong):
    live = LiveClassifier(LogisticRegression())
    with pytest.raises(InputError):
        live.predict({"a": 1}, 1, **wrong)
    assert live.metrics()["events"] == 0


def test_threads_may_share_it():
    live = LiveClassifier(LogisticRegression())

    def serve(numbered):
        number, (x, y) = numbered
        live.predict(x, number)
        return live.label(number, y)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(serve, enumerate(payments(200)))) == {"joined"}
    assert live.metrics()["labelled"] == 200


def test_lists_of_labels():
    live = LiveClassifier(LogisticRegression())
    for number, (x, y) in enumerate(payments(100)):
        live.predict(x, number)
        live.label(number, [x["shop"], *["large"] * y])
    assert live.predict({"amount": 3, "shop": "web"}, "last").label == ("large", "web")


@pytest.mark.parametrize("wild", ["event", "label"])
def test_a_wild_first_time_does_not_stop_the_clock(wild):
    live, now = LiveClassifier("logistic", label_timeout="1h"), time.time()
    times = {"event": now, "label": now} | {wild: now + 10**9}
    live.predict({"a": 1}, 1, time=times["event"])
    live.predict({"a": 2}, 2, time=now)
    assert live.label(1, "yes", time=times["label"]) == "joined"
    assert live.label(2, "no", time=now + 60) == "joined"
    live.predict({"a": 3}, 3, time=now + 60)
    assert live.label(3, "no", time=now + 7200) == "too_late"


def test_a_wild_label_times_out_no_other_event():
    live, now = LiveClassifier("logistic", label_timeout="1h"), time.time()
    for number in range(3):
        live.predict({"a": number}, number, time=now)
    assert live.label(0, "yes", time=now + 30 * 86400) == "too_late"
    assert live.label(1, "yes", time=now + 60) == "joined"


def test_a_pickled_copy_goes_on_apart():
    live = LiveClassifier("logistic")
    live.predict({"a": 1}, 1)
    twin = pickle.loads(pickle.dumps(live))
    assert twin.label(1, "") == "empty"
    assert twin.label(1, "yes") == "joined"
    assert (twin.model.classes, live.model.classes) == (["yes"], [])


class Fussy(dummy.PriorClassifier):
    def predict_proba_one(self, x):
        if "bad" in x:
            raise KeyError("bad")
        return super().predict_proba_one(x)


def test_a_models_error_on_one_event_spoils_no_other():
    live = LiveClassifier(Fussy(), label_timeout=3, unlabelled="no")
    for number in range(20):
        if number == 5:
            with pytest.raises(KeyError):
                live.predict({"bad": 1}, number)
        else:
            live.predict({"a": 1}, number)
    figures = live.metrics()
    assert figures["labels"]["timed_out"] == 16
    # Neither the bad event is scored, nor the one that timed out as it came.
    assert figures["labelled"] == 14
