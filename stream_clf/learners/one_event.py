"""Takes single mappings to a model at the least cost, through buffers that are set up once."""

import operator
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..compiled import Bytes, State, kernel
from ..features.events import Events
from ..features.gathering import Feed
from ..features.json_reader import JsonReader
from ..features.mappings import as_json, refusal
from ..features.roles import BY_VALUE, Roles
from ..features.texts import Texts
from .model import NEEDS_ROOM, Model, Plan, Witness, follow

_TICKET = Feed.fields["ticket"].word
_MOST_FAILURES = 200
_NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_)


class Door:
    """Plans to predict and to learn the one event in a batch that is overwritten for each."""

    def __init__(self, model: Model, events: Events) -> None:
        self.model = model
        self.feed = feed = Feed(events)
        self.feed_words = feed.int_words
        shared = {"arrivals": feed, "lessons": feed, "witness": Witness()}
        probabilities = np.zeros((1, len(model.class_totals)))
        self.predicting = Plan(**shared, predicted=[0], probabilities=probabilities)
        self.learning = Plan(**shared, rows=[0], labels=[0], weights=[1.0], due=[0])
        self.label: Any = self.learning.labels.data
        self.weight: Any = self.learning.weights.data
        self.probabilities = probabilities[0].data
        self.predict = follow.bind_brief(model, self.predicting)
        self.learn = follow.bind_brief(model, self.learning)

    def retry(self, step: Callable[[], int]) -> int:
        """Take a step again that needed room."""
        while True:
            self.model.make_room(self.feed)
            if (result := step()) != NEEDS_ROOM:
                return result


class NumberDoor(Door):
    """For events that hold numbers alone, under the same keys each time."""

    def __init__(self, model: Model, keys: tuple[Any, ...]) -> None:
        matrix = np.zeros((1, len(keys)))
        super().__init__(model, Events.dense([str(key) for key in keys], matrix))
        self.size = len(keys)
        self.buffer = matrix.data
        self.pack = struct.Struct(f"{len(keys)}d").pack_into
        self.values_of = operator.itemgetter(*keys) if len(keys) > 1 else lambda x: (x[keys[0]],)
        self.values: tuple[Any, ...] = ()
        self.failures = 0


class _Record(State):
    data: Bytes
    size: int


_SIZE = _Record.fields["size"].word


@kernel
def _read_one(reader: JsonReader, record: _Record) -> int:
    reader.writer.event_count = reader.writer.entry_count = 0
    return reader.read_record(record.data, 0, record.size)


class JsonDoor(Door):
    """For every other event."""

    def __init__(self, model: Model, roles: Roles) -> None:
        self.reader, self.record = JsonReader(roles), _Record()
        self.reader.writer.start(1)
        super().__init__(model, Events.dense((), np.empty((1, 0))))
        self._point_at_writer()
        self.read = _read_one.bind_brief(self.reader, self.record)
        self.text, self.buffer = b"", self.record.data.data

    def load(self, x: Mapping[Any, Any]) -> None:
        text = as_json(x)
        if text == self.text:
            return
        self.text, size = b"", len(text)
        if size > len(self.buffer):
            self.record.data = np.empty(2 * size, np.uint8)
            self.buffer = self.record.data.data
            self.reader.reserve(2 * size)
        self.buffer[:size] = text
        self.record.int_words[_SIZE] = size
        self.feed_words[_TICKET] += 1
        while problem := self.read():
            if problem > 0:
                raise refusal(problem)
            self.reader.writer.grow()
            self._point_at_writer()
        self.text = text

    def _point_at_writer(self) -> None:
        events, writer = self.feed.events, self.reader.writer
        events.starts, events.keys, events.values = writer.starts, writer.keys, writer.values
        events.names = Texts(offsets=writer.name_offsets, data=writer.names)


class Doors:
    """Picks the door for an event and loads it. Both give the same result."""

    def __init__(self, learner: Any) -> None:
        self.learner = learner
        self.numbers: NumberDoor | None = None
        self.json: JsonDoor | None = None
        self.misses = self.patience = 0

    def load(self, x: Mapping[Any, Any]) -> Door:
        door = self.numbers
        # A defaultdict or a Counter would make up the keys that it lacks.
        if door is not None and type(x) is dict and len(x) == door.size:
            try:
                values = door.values_of(x)
                if values != door.values:
                    door.values = ()
                    door.feed_words[_TICKET] += 1
                    door.pack(door.buffer, 0, *values)
                    door.values = values
                return door
            except (KeyError, TypeError, ValueError, OverflowError, struct.error):
                # Exceptions are dear, so a door that keeps failing goes.
                door.failures += 1
                self.numbers = door if door.failures < _MOST_FAILURES else None
        return self._load_other(x)

    def _load_other(self, x: Mapping[Any, Any]) -> Door:
        self.misses += 1
        learner = self.learner
        # Looking less and less often keeps keys that always vary from paying for new doors.
        if self.misses > self.patience and type(x) is dict and x:
            self.misses, self.patience = 0, min(2 * self.patience + 1, 1000)
            numeric = all(isinstance(value, _NUMBER_TYPES) for value in x.values())
            if numeric and set(map(learner.roles.of, map(str, x))) == {BY_VALUE}:
                self.numbers = NumberDoor(learner._model, tuple(x))
                return self.load(x)
        # Taken out meanwhile, so that one whose buffers were interrupted in growing is not kept.
        door, self.json = self.json or JsonDoor(learner._model, learner.roles), None
        door.load(x)
        self.json = door
        return door
