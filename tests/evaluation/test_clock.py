"""Wild timestamps do no harm and real pauses are believed, however a stream is cut."""

import numpy as np
import pytest
from engine_streams import SECOND, batch_of, late_labels, predictions, reloaded, run

from stream_clf import LogisticRegression
from stream_clf.engine import Engine, Settings
from stream_clf.evaluation.clock import DAY

COUNT, START = 120, 1_700_000_040 * SECOND
SETTINGS = [
    {"window": "1m"},
    {"window": "1m", "slide": "20s", "delay": 1},
    {"window": 25, "delay": "15s"},
    {"window": "1m", "delay": "15s"},
    {"window": "1m", "late_labels": True},
    {"window": "1m", "late_labels": True, "label_timeout": "30s", "unlabelled": False},
]
each_settings = pytest.mark.parametrize("settings", SETTINGS, ids=str)
STEADY = START + np.arange(COUNT) * 2 * SECOND


def stream(times, true_times, settings):
    """Late labels come for two events in three, 1 to 19 seconds after them."""
    rng, ids = np.random.default_rng(0), np.arange(COUNT)
    matrix = rng.normal(size=(COUNT, 2))
    labels, known = matrix[:, 0] > 0, true_times + (2 * rng.integers(10, size=COUNT) + 1) * SECOND
    if not settings.get("late_labels"):
        return batch_of(matrix, labels.tolist(), times=times), None
    rows = known.argsort(kind="stable")
    rows = rows[rows % 3 > 0]
    late = late_labels(rows, labels[rows].tolist(), known[rows])
    return batch_of(matrix, [None] * COUNT, ids=ids, times=times), late


def result(times, true_times, settings, size=COUNT, restart=False):
    batch, late = stream(times, true_times, settings)
    engine = Engine({"m": LogisticRegression()}, Settings(**settings))
    return run(engine, batch, size, late, size, restart)


def counted(found):
    return [(window["start"], window["events"]) for window in found["windows"]]


@each_settings
@pytest.mark.parametrize("seed", range(4))
def test_batches_and_restarts_change_nothing(settings, seed):
    rng = np.random.default_rng(seed)
    true_times = STEADY + (rng.random(COUNT) < 0.04).cumsum() * 3 * DAY
    leaps = rng.choice([0, 2, 50, 9000, -2, -9000], COUNT, p=[0.8, 0.05, 0.05, 0.05, 0.03, 0.02])
    leaps[seed // 2] = 9000 * (-1) ** seed
    times = true_times + leaps * DAY
    whole = result(times, true_times, settings)
    assert whole["summary"]["skipped"]["doubted_timestamps"]
    assert whole == result(times, true_times, settings, 1)
    assert whole == result(times, true_times, settings, 2 + seed, restart=True)


@each_settings
@pytest.mark.parametrize("days", [2, 300, 30_000])
@pytest.mark.parametrize("rows", [[2], [40], [40, 41, 42], [10, 70]], ids=str)
def test_a_wild_timestamp_is_taken_for_the_next_one(settings, rows, days):
    wild, tame = STEADY.copy(), STEADY.copy()
    wild[rows] += days * DAY
    for row in reversed(rows):
        tame[row] = tame[row + 1]
    found, expected = (result(times, STEADY, settings, 7) for times in (wild, tame))
    assert found["summary"]["skipped"]["doubted_timestamps"] == len(rows)
    assert found["summary"]["late_timestamps"] == 0
    assert counted(found) == counted(expected)
    # Its label may have come before the time that it is given.
    for each in (found, expected):
        each["summary"]["labels"].pop("early", None)
    assert found["summary"]["labels"] == expected["summary"]["labels"]


@each_settings
@pytest.mark.parametrize(("row", "days"), [(0, 2), (0, 9000), (0, -9000), (1, -2), (1, 9000)])
def test_of_two_first_timestamps_that_disagree_neither_is_believed(settings, row, days):
    wild, tame = STEADY.copy(), np.maximum(STEADY, STEADY[2])
    wild[row] += days * DAY
    found, expected = (result(times, STEADY, settings, 1) for times in (wild, tame))
    assert found["summary"]["skipped"]["doubted_timestamps"] == 1
    assert counted(found) == counted(expected)
    assert found["summary"]["labels"].get("joined") == expected["summary"]["labels"].get("joined")


@pytest.mark.parametrize(("days", "doubted"), [(30, 0), (3000, 1)])
def test_a_last_leap_is_believed_up_to_a_year(days, doubted):
    times = STEADY.copy()
    times[-1] += days * DAY
    found = result(times, times, {"window": "1m"})
    assert found["summary"]["skipped"]["doubted_timestamps"] == doubted
    assert [size for _, size in counted(found)[3:]] == ([30] if doubted else [29, 1])


@pytest.mark.parametrize("settings", [SETTINGS[0], SETTINGS[3], SETTINGS[5]], ids=str)
def test_events_after_a_pause_keep_their_windows_and_labels(settings):
    times = STEADY + (np.arange(COUNT) // 45) * 3 * DAY
    found = result(times, times, settings, 1)
    minutes, sizes = np.unique(times // (60 * SECOND), return_counts=True)
    starts = [f"{np.datetime64(int(60 * minute), 's')}Z" for minute in minutes]
    assert counted(found) == list(zip(starts, sizes.tolist(), strict=True))
    assert found["summary"]["skipped"]["doubted_timestamps"] == 0
    assert found["summary"]["labels"].get("joined", 80) == 80


def test_in_a_slow_stream_no_step_is_a_leap():
    times = START + np.random.default_rng(0).integers(2, 9, COUNT).cumsum() * DAY
    delayed, at_once = (result(times, times, {"delay": delay}) for delay in ("2d", None))
    assert delayed["predictions"] == at_once["predictions"]


def test_a_pending_timestamp_carries_over_to_the_next_file():
    times, settings = STEADY.copy(), {"delay": "15s"}
    times[59] += 30 * DAY
    batch, _ = stream(times, STEADY, settings)
    today = Engine({"m": LogisticRegression()}, Settings(**settings))
    first = predictions([today.process(batch.between(0, 60))], "m")
    today.finish(keep_waiting=True)
    rest = run(reloaded(today.carry_over()), batch.between(60, COUNT))["predictions"]["m"]
    assert first + rest == result(times, STEADY, settings)["predictions"]["m"]
