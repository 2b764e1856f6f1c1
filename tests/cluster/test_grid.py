import subprocess

import pytest
from replay_helpers import cli, summary_of

from stream_clf.connectors import replay
from stream_clf.connectors.grid import expanded


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        ("m", ["m"]),
        ("m:a=1", ["m:a=1"]),
        ("m/n", ["m", "n"]),
        ("m:a=1/2, b=x/y", ["m:a=1,b=x", "m:a=1,b=y", "m:a=2,b=x", "m:a=2,b=y"]),
        ("m:a=0/1e-3..1@4", ["m:a=0", "m:a=1e-3", "m:a=0.01", "m:a=0.1", "m:a=1"]),
        ("m:a=0..1@3", ["m:a=0", "m:a=0.5", "m:a=1"]),
        ("m:a=1000..8000@4", ["m:a=1000", "m:a=2000", "m:a=4000", "m:a=8000"]),
        ("m:drop=a/b,c=x/y:2", ["m:drop=a/b,c=x/y:2"]),
    ],
)
def test_a_grid_gives_every_combination(spec, settings):
    assert list(expanded([spec])) == settings


def test_a_shell_leaves_a_grid_alone():
    grid = "logistic/hinge:l2=0/1e-5..1e-1@3,scale=true/false"
    assert subprocess.check_output(["bash", "-c", f"printf %s {grid}"], text=True) == grid


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("logistic:l2=0..1", "FIRST..LAST@COUNT"),
        ("logistic:l2=0..1@1", "FIRST..LAST@COUNT"),
        ("logistic:l2=1..1@3", "3 different values"),
        ("logistic:l2=0..1@999999999", "at most 4,096"),
        ("logistic:l2=0..1@99,learning_rate=1..2@99", "at most 4,096"),
        ("logistic:l2=0/", "l2 must be"),
        ("logistic:l2=1..1e999@3", "different values"),
    ],
)
def test_a_wrong_grid_is_explained(log, spec, message):
    ran = cli("replay", log, "--model", spec)
    assert ran.status == 2
    assert message in ran.err


def test_a_grid_equals_its_settings_given_one_by_one(log):
    listed = summary_of("replay", log, "--model", "logistic:l2=0", "--model", "logistic:l2=0.1")
    assert summary_of("replay", log, "--model", "logistic:l2=0/0.1") == listed
    named = replay(log, {"mine": "logistic:l2=0/0.1"})
    assert list(named.trained) == ["mine logistic:l2=0", "mine logistic:l2=0.1"]
