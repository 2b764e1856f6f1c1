"""Takes single mappings to a model at the least cost: one call reads, computes and answers."""

import math
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..compiled import Bytes, Floats, Ints, State, compiled, kernel, scratch
from ..compiled.foreign import (
    Py_DecRef,
    Py_IncRef,
    PyDict_Copy,
    PyDict_GetItemWithError,
    PyDict_New,
    PyDict_SetItem,
    PyErr_Occurred,
    PyFloat_FromDouble,
    PyList_GetItem,
    PyLong_AsLongLongAndOverflow,
    array_at,
    call_bound,
    start_of,
)
from ..features.dict_reader import DictReader
from ..features.events import Columns, Events
from ..features.example import Example
from ..features.gathering import Feed
from ..features.json_reader import JsonReader
from ..features.mappings import as_json, refusal
from ..features.roles import Roles
from ..features.texts import Texts
from ..features.vocabulary import Vocabulary
from .model import NEEDS_ROOM, Model, Plan, Witness, follow

AGAIN = object()
"""A door's answer when Python has to help first."""

_WRITTEN = object()  # stands for an event that the JSON reader has put into the writer
_has_opened = threading.Event()
_FEW_CLASSES = 5
_CLASS, _PROBABILITIES, _LEARN = range(3)
_UNUSUAL, _OVERFLOWED, _CRAMPED, _BEYOND_HELP = range(4)


class _Passage(State):
    """A batch of one event, which is overwritten for each. Its columns are the dense slots."""

    reader: DictReader
    vocabulary: Vocabulary
    example: Example
    layout: int
    feed: Feed
    trouble: int
    # The entries of the event before, to tell whether this one is the same.
    last_count: int
    last_keys: Ints
    last_values: Ints
    predict: Ints
    learn: Ints
    probabilities: Floats
    labels: Ints = scratch(1)
    weights: Floats = scratch(1)
    count: int
    # Python objects.
    classes: int
    class_index: int
    no_chances: int
    again: int = id(AGAIN)
    written: int = id(_WRITTEN)

    @compiled
    def load(self, x: int) -> bool:
        reader, writer = self.reader, self.reader.writer
        for slot in range(len(reader.numbers)):
            reader.numbers[slot] = math.nan
        if x != self.written:
            writer.event_count = writer.entry_count = 0
            writer.overflowed = False
            is_read = reader.read(x, self.vocabulary)
            if not is_read or writer.overflowed:
                self.trouble = _OVERFLOWED if is_read else _UNUSUAL
                return False
            writer.keep_event()
        count = writer.entry_count
        change = count ^ self.last_count
        change |= _overwrite(start_of(self.feed.events.matrix), reader.numbers, len(reader.numbers))
        change |= _overwrite(start_of(self.last_values), writer.values, count)
        for i in range(count):
            change |= self.last_keys[i] ^ writer.keys[i]
            self.last_keys[i] = writer.keys[i]
        self.last_count = count
        self.feed.ticket += change != 0
        return True

    @compiled
    def take_lesson(self, y: int, w: int) -> bool:
        """Return whether the label is a class and the weight a plain one."""
        is_number, weight = self.reader.number_in(w)
        if not is_number or not 0 < weight < math.inf:
            return False
        label = PyDict_GetItemWithError(self.class_index, y)
        if label:
            self.labels[0] = PyLong_AsLongLongAndOverflow(label, start_of(self.reader.cursor))
            self.weights[0] = weight
        return bool(label)

    @compiled
    def chances(self) -> int:
        # A copy has room for all classes from the start, but takes longer to make.
        answer = PyDict_Copy(self.no_chances) if self.count > _FEW_CLASSES else PyDict_New()
        for k in range(self.count if answer else 0):
            chance = PyFloat_FromDouble(self.probabilities[k])
            failed = not chance or PyDict_SetItem(answer, PyList_GetItem(self.classes, k), chance)
            Py_DecRef(chance)
            if failed:
                Py_DecRef(answer)
                return 0
        return int(answer)


@compiled
def _overwrite(target: int, values: Floats, count: int) -> int:
    """Copy values to an address, and return the bits in which any of them differed."""
    old, new = array_at(target, count, np.int64(0)), array_at(start_of(values), count, np.int64(0))
    change = 0
    for i in range(count):
        change |= old[i] ^ new[i]
        old[i] = new[i]
    return change


@kernel
def _answer(passage: _Passage, wanted: int, given: Ints) -> int:
    """`given` is the event and, to learn it, its label and weight."""
    answer, passage.trouble = passage.again, _BEYOND_HELP
    is_ready = wanted != _LEARN or passage.take_lesson(given[1], given[2])
    if not is_ready and PyErr_Occurred():
        return 0
    if is_ready and passage.layout == passage.example.layout and passage.load(given[0]):
        best = call_bound(passage.learn if wanted == _LEARN else passage.predict)
        if best == NEEDS_ROOM:
            passage.trouble = _CRAMPED
        elif wanted == _PROBABILITIES:
            return passage.chances()
        else:
            answer = PyList_GetItem(passage.classes, best) if best >= 0 else passage.reader.none
    Py_IncRef(answer)
    return answer


@kernel
def _read_json(reader: JsonReader, text: Bytes, size: Ints) -> int:
    reader.writer.event_count = reader.writer.entry_count = 0
    reader.writer.overflowed = False
    return reader.read_record(text, 0, size[0])


class Door:
    """`predict(x)`, `predict_proba(x)` and `learn(x, y, w)` give an answer, or else `AGAIN`.

    A door is for one model with one set of classes. This one is shut.
    """

    predict: Callable[..., Any]
    predict_proba: Callable[..., Any]
    learn: Callable[..., Any]

    def __init__(self) -> None:
        self.predict = self.predict_proba = self.learn = lambda *given: AGAIN

    def insist(self, way: str, x: Mapping[Any, Any], *lesson: Any) -> Any:
        """After `AGAIN`, help and call the method `way` again, for as long as help is of use."""
        return AGAIN

    def is_outdated(self) -> bool:
        return True


SHUT = Door()


class OpenDoor(Door):
    def __init__(
        self, model: Model, roles: Roles, class_index: dict[Hashable, int], unseen: list[Hashable]
    ) -> None:
        vocabulary, example = model.features.vocabulary, model.features.example
        keys = vocabulary.keys[: np.count_nonzero(vocabulary.keys[: example.dense])].copy()
        self.model, self.roles = model, roles
        self.json: _JsonWay | None = None
        self.reader = reader = DictReader(roles, len(keys))
        reader.writer.start(1)
        # A dense feature is known, so its name is never read.
        columns = Columns(names=Texts.blank(len(keys)), keys=keys)
        events = Events(columns=columns, matrix=np.zeros((1, len(keys))), names=Texts())
        feed, probabilities = Feed(events), np.zeros((1, len(model.class_totals)))
        objects = {
            "classes": [*class_index, *unseen],
            "class_index": class_index,
            "no_chances": dict.fromkeys([*class_index, *unseen], 0.0),
        }
        self.passage = passage = _Passage(
            reader=reader,
            vocabulary=vocabulary,
            example=example,
            layout=example.layout,
            feed=feed,
            count=len(objects["classes"]),
            probabilities=probabilities[0],
            **{name: id(value) for name, value in objects.items()},
        )
        shared = {"arrivals": feed, "lessons": feed, "witness": Witness()}
        plans = (
            Plan(**shared, predicted=[0], probabilities=probabilities),
            Plan(**shared, rows=[0], labels=passage.labels, weights=passage.weights, due=[0]),
        )
        if not _has_opened.is_set():
            _compile_together(model, plans[0], passage)
        passage.predict, passage.learn = (follow.bind_for_kernels(model, p) for p in plans)
        vars(passage)["kept_alive"] = model, plans, objects
        self._point_at_writer()
        self.predict, self.predict_proba, self.learn = (
            _answer.as_builtin(passage, wanted) for wanted in (_CLASS, _PROBABILITIES, _LEARN)
        )

    def _point_at_writer(self) -> None:
        events, writer = self.passage.feed.events, self.reader.writer
        events.starts, events.keys, events.values = writer.starts, writer.keys, writer.values
        events.names.offsets, events.names.data = writer.name_offsets, writer.names
        self.passage.last_keys, self.passage.last_values = np.zeros((2, len(writer.keys)), np.int64)
        self.passage.last_count = -1

    def insist(self, way: str, x: Any, *lesson: Any) -> Any:
        passage, answer = self.passage, AGAIN
        while answer is AGAIN and (trouble := passage.trouble) != _BEYOND_HELP:
            if trouble == _UNUSUAL:
                self._write_as_json(x)
                x = _WRITTEN
            elif trouble == _OVERFLOWED:
                self._grow()
            else:
                self.model.make_room(passage.feed)
            answer = getattr(self, way)(x, *lesson)
        return answer

    def is_outdated(self) -> bool:
        return self.passage.layout != self.passage.example.layout

    def _grow(self) -> None:
        # If this is interrupted, the door stays outdated and so is replaced.
        layout, self.passage.layout = self.passage.layout, -1
        self.reader.writer.grow()
        self._point_at_writer()
        self.passage.layout = layout

    def _write_as_json(self, x: Mapping[Any, Any]) -> None:
        text = as_json(x)
        if self.json is None or len(text) > len(self.json.text):
            self.json = _JsonWay(self.roles, self.reader, 2 * len(text))
        self.json.text[: len(text)], self.json.size[0] = text, len(text)
        while problem := self.json.read():
            if problem > 0:
                raise refusal(problem)
            self._grow()


def _compile_together(model: Model, plan: Plan, passage: _Passage) -> None:
    """On a first run, that spares waiting for one kernel after the other."""
    beside = threading.Thread(target=follow.bind, args=(model, plan), daemon=True)
    beside.start()
    _answer.as_builtin(passage, _CLASS)
    beside.join()
    _has_opened.set()


class _JsonWay:
    """Reads JSON of up to `room` bytes into a dict reader's writer."""

    def __init__(self, roles: Roles, beside: DictReader, room: int) -> None:
        self.reader = JsonReader(roles)
        self.reader.writer = beside.writer
        self.reader.reserve(room)
        text, size = np.empty(room, np.uint8), np.empty(1, np.int64)
        self.read = _read_json.bind_brief(self.reader, text, size)
        self.text: Any = text.data
        self.size: Any = size.data
