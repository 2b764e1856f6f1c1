"""A state and all its parts as one flat image, which is written and restored in bulk."""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..saved import Pieces
from .state import CACHE_LINE, ArrayKind, Field, State, address_of

S = TypeVar("S", bound=State)

_MOST_DIMENSIONS = 4
_LARGEST_SIZE = 2**40
_PADDINGS = [bytes(size) for size in range(CACHE_LINE)]


class _Array(NamedTuple):
    owner: int
    name: str
    field: Field
    word: int
    axes: list[Any]
    is_saved: bool


class Mould(Generic[S]):
    """Knows where each field lies among the words of states that are built like `blank`.

    An image has `fields`, which names what is saved; `numbers`, a word for each number and for
    each dimension of an array; and `arrays`, their contents, each padded to whole cache lines.
    """

    def __init__(self, blank: S) -> None:
        self._words: list[int] = []
        self._states: list[tuple[type[State], slice]] = []
        self._parts: list[tuple[int, str, int]] = []
        self._links: list[tuple[int, int]] = []
        self._arrays: list[_Array] = []
        self._saved: list[int] = []
        self._described: list[str] = []
        self._survey(blank, "", {}, {}, is_saved=True)
        self._fields = " ".join(self._described)
        self._arrays.sort(key=lambda array: not array.is_saved)
        self._saved_arrays = [array for array in self._arrays if array.is_saved]
        self._filled = [a for a in self._arrays if not a.is_saved and a.field.shape.fill]
        self._saved_at = np.array(self._saved, np.int64)
        self._addresses_at = np.array([array.word for array in self._arrays], np.int64)
        self._links_at, self._link_targets = np.array(self._links, np.int64).reshape(-1, 2).T.copy()
        self._factors_at, self._leaders_at = self._dimensions()
        self._template = np.array(self._words, np.int64)

    def _survey(
        self, state: State, path: str, scopes: dict[Any, str], seen: dict[int, int], is_saved: bool
    ) -> None:
        owner, first = seen.setdefault(id(state), len(seen)), len(self._words)
        self._words += state.int_words
        self._states.append((type(state), slice(first, len(self._words))))
        scopes = scopes | dict.fromkeys(state.own_axes, path)
        for name, field in state.fields.items():
            word, saved = first + field.word, is_saved and field.shape.saved
            if field.kind is State:
                part = getattr(state, name)
                self._parts.append((owner, name, seen.get(id(part), len(seen))))
                if id(part) not in seen:
                    self._survey(part, f"{path}{name}.", scopes, seen, saved)
                self._links.append((word, 8 * self._states[seen[id(part)]][1].start))
            elif isinstance(field.kind, ArrayKind):
                axes = [(scopes.get(a), a) if isinstance(a, str) else a for a in field.shape.axes]
                self._arrays.append(_Array(owner, name, field, word, axes, saved))
                if saved:
                    self._saved += range(word + 1, word + 1 + len(axes))
                    self._described.append(f"{path}{name}:{field.kind.dtype}[{len(axes)}]")
            elif saved:
                self._saved.append(word)
                self._described.append(f"{path}{name}:{field.kind.__name__}")

    def _dimensions(self) -> tuple[Any, Any]:
        """For each array, the words whose product is its bytes, and the words that those copy."""
        firsts: dict[Any, int] = {}
        factors, leaders = [], []
        for array in self._arrays:
            own = list(range(array.word + 1, array.word + 1 + len(array.axes)))
            led = own.copy()
            for i, axis in enumerate(array.axes):
                if isinstance(axis, tuple):
                    assert array.is_saved or axis in firsts or axis[0] is None, axis
                    led[i] = (firsts.setdefault if array.is_saved else firsts.get)(axis, own[i])
                elif axis and array.is_saved:
                    led[i] = self._constant(axis)
            rest = [self._constant(np.dtype(array.field.kind.dtype).itemsize)]
            rest += [self._constant(1)] * (_MOST_DIMENSIONS - len(own))
            factors.append(own + rest)
            leaders.append(led + rest)
        return np.array(factors).T.copy(), np.array(leaders).T.copy()

    def _constant(self, value: int) -> int:
        self._words.append(value)
        return len(self._words) - 1

    def image_of(self, root: S) -> dict[str, Any]:
        """Its arrays are the live ones, not copies."""
        states: list[State] = [root]
        for owner, name, part in self._parts:
            if part == len(states):
                states.append(states[owner]._held[name])
        words = np.frombuffer(bytearray().join([state.int_words for state in states]), np.int64)
        pieces = Pieces()
        for owner, name, field, word, _, _ in self._saved_arrays:
            values = getattr(states[owner], name)
            if field.shape.used:
                values = values[: getattr(states[owner], field.shape.used)]
                words[word + 1] = len(values)
            pieces += values, _PADDINGS[-values.nbytes % CACHE_LINE]
        return {"fields": self._fields, "numbers": words[self._saved_at], "arrays": pieces}

    def cast(self, image: Mapping[str, Any]) -> S:
        """A new state with copies of an image's values. Scratch arrays follow the saved axes."""
        if image["fields"] != self._fields:
            differing = set(image["fields"].split()) ^ set(self._described)
            raise ValueError(f"its fields differ: {min(differing, default='their order')}")
        numbers, arrays = image["numbers"], image["arrays"]
        if isinstance(arrays, Pieces):
            arrays = np.frombuffer(b"".join(arrays), np.uint8)
        words = self._template.copy()
        words[self._saved_at] = numbers
        words[self._factors_at] = factors = words[self._leaders_at]
        sizes = np.multiply.reduce(factors) + (CACHE_LINE - 1) & -CACHE_LINE
        ends = sizes.cumsum()
        if (
            words[self._saved_at].tobytes() != numbers.tobytes()
            or np.maximum.reduce(factors.view(np.uint64), None) > _LARGEST_SIZE
            or arrays.shape != (ends[len(self._saved_arrays) - 1],)
        ):
            raise ValueError("the sizes of its arrays do not agree")
        block = np.empty(ends[-1] + CACHE_LINE, np.uint8)
        start = -address_of(block) % CACHE_LINE
        block[start : start + len(arrays)] = arrays
        block[start + len(arrays) :] = 0
        words[self._addresses_at] = ends - sizes + (address_of(block) + start)
        root: S = self._assembled(words, block)
        return root

    def _assembled(self, words: Any, block: Any) -> Any:
        address, raw = address_of(words), words.data.cast("B")
        words[self._links_at] = self._link_targets + address
        ints, floats, states = raw.cast("q"), raw.cast("d"), []
        for cls, span in self._states:
            states.append(state := object.__new__(cls))
            state._occupy(address + 8 * span.start, ints[span], floats[span], {}, block)
        for owner, name, part in self._parts:
            states[owner]._held[name] = states[part]
        for array in self._filled:
            getattr(states[array.owner], array.name).fill(array.field.shape.fill)
        return states[0]
