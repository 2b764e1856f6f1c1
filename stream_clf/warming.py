"""Has a first run compile its models and its evaluation at once, not one after the other."""

from typing import Any

import numpy as np

from .batch import Batch, Forecast, Labels
from .compiled.machine_code import while_compiling
from .engine import Engine, Settings
from .evaluation.contestant import run_models
from .evaluation.river_model import runnable
from .features.events import NO_EVENTS, Events
from .learners.base import NO_LESSONS

_EVENTS = 256


class _Coin:
    """A model that needs no compiling."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}

    def run(self, events: Events, *_: Any, **__: Any) -> Forecast:
        return Forecast([0, 1], np.zeros(len(events), np.int64), np.full((len(events), 2), 0.5))


def warm_up(engine: Engine) -> None:
    """This changes nothing, and takes next to no time if all is compiled."""
    with while_compiling(_evaluate_a_coin):
        # The models first: theirs is the longest wait, and all else can be compiled during it.
        models = {name: runnable(model) for name, model in engine.models.items()}
        run_models(models, [(NO_EVENTS, NO_LESSONS)], engine.settings.explain)


def _evaluate_a_coin() -> None:
    engine, numbers = Engine({"coin": _Coin()}, Settings(window=_EVENTS)), np.arange(_EVENTS)
    engine.process(Batch(Events.dense(["x"], numbers[:, None] / 2), Labels(numbers % 2, [0, 1])))
    engine.finish()
    engine.summary()
