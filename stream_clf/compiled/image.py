"""A state and all its parts as one flat image, which is written and restored in bulk."""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .repeats import pack, unpack
from .state import CACHE_LINE, ArrayKind, Field, State, address_of

S = TypeVar("S", bound=State)

_MOST_DIMENSIONS = 4
_LARGEST_SIZE = 2**40
_PACKED_TYPES = np.dtype(np.int64), 1, np.dtype(np.uint8)
_DISAGREEMENT = "the sizes of its arrays do not agree"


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
    each dimension of an array; and the arrays' contents, packed into `lines` and `kept`.
    """

    def __init__(self, blank: S) -> None:
        self._words: list[int] = []
        self._states: list[tuple[type[State], slice]] = []
        self._parts: list[tuple[int, str, int]] = []
        self._links: list[tuple[int, int]] = []
        self._arrays: list[_Array] = []
        self._saved: list[int] = []
        self._in_use: list[tuple[int, int]] = []
        self._described: list[str] = []
        self._survey(blank, "", {}, {}, is_saved=True)
        self._word_count = len(self._words)
        self._fields = " ".join(self._described)
        self._arrays.sort(key=lambda array: not array.is_saved)
        self._saved_count = sum(array.is_saved for array in self._arrays)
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
                if field.shape.used:
                    self._in_use.append((word + 1, first + state.fields[field.shape.used].word))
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
        states: list[State] = [root]
        for owner, name, part in self._parts:
            if part == len(states):
                states.append(states[owner]._held[name])
        constants = self._template[self._word_count :].data
        words = np.frombuffer(
            bytearray().join([*(s.int_words for s in states), constants]), np.int64
        )
        for length, used in self._in_use:
            words[length] = words[used]
        sizes = np.multiply.reduce(words[self._factors_at])[: self._saved_count]
        most = int(np.add.reduce(_in_lines(sizes)))
        lines, kept = np.empty(most * CACHE_LINE // 8, np.int64), np.zeros(-(-most // 8), np.uint8)
        end = pack(words[self._addresses_at], sizes, lines, kept)
        numbers = words[self._saved_at]
        return {"fields": self._fields, "numbers": numbers, "lines": lines[:end], "kept": kept}

    def cast(self, image: Mapping[str, Any]) -> S:
        """A new state with an image's values. Scratch arrays follow the saved axes."""
        if image["fields"] != self._fields:
            differing = set(image["fields"].split()) ^ set(self._described)
            raise ValueError(f"its fields differ: {min(differing, default='their order')}")
        numbers, lines, kept = image["numbers"], image["lines"], image["kept"]
        words = self._template.copy()
        words[self._saved_at] = numbers
        words[self._factors_at] = factors = words[self._leaders_at]
        sizes = _in_lines(np.multiply.reduce(factors)) * CACHE_LINE
        ends = sizes.cumsum()
        saved_size = int(ends[self._saved_count - 1])
        if (
            words[self._saved_at].tobytes() != numbers.tobytes()
            or np.maximum.reduce(factors.view(np.uint64), None) > _LARGEST_SIZE
            or kept.shape != (-(-saved_size // (8 * CACHE_LINE)),)
            or (lines.dtype, lines.ndim, kept.dtype) != _PACKED_TYPES
        ):
            raise ValueError(_DISAGREEMENT)
        block = np.empty(ends[-1] + CACHE_LINE, np.uint8)
        start = -address_of(block) % CACHE_LINE
        if unpack(lines, kept, block[start : start + saved_size].view(np.int64)) != len(lines):
            raise ValueError(_DISAGREEMENT)
        block[start + saved_size :] = 0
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


def _in_lines(sizes: Any) -> Any:
    return (sizes + (CACHE_LINE - 1)) // CACHE_LINE
