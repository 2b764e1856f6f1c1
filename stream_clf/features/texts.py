"""Many strings in two arrays, so that compiled code can read them."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from ..compiled import Bytes, IntMatrix, Ints, State, compiled, inlined, kernel
from ..compiled.bytewise import put_word, two_words, word_at

LONGEST_DECIMAL = len(str(-(2**63)))

_MINUS, _ZERO = np.frombuffer(b"-0", np.uint8)


class Texts(State):
    """String `i` is the UTF-8 in `data[offsets[i]:offsets[i + 1]]`."""

    offsets: Ints
    data: Bytes

    @classmethod
    def of(cls, strings: Iterable[str | bytes]) -> Self:
        encoded = [s.encode(errors="replace") if isinstance(s, str) else s for s in strings]
        offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        return cls(offsets=offsets, data=np.frombuffer(b"".join(encoded), np.uint8))

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(offsets=np.zeros(count + 1, np.int64))

    @classmethod
    def gather(cls, data: Bytes, starts: Ints, ends: Ints) -> Self:
        """Copy the spans `data[starts[i]:ends[i]]`."""
        offsets = offsets_of(ends - starts)
        texts = cls(offsets=offsets, data=np.empty(offsets[-1], np.uint8))
        _copy_spans(data, np.ascontiguousarray(starts, np.int64), texts)
        return texts

    @classmethod
    def concatenate(cls, parts: Sequence["Texts"]) -> Self:
        return cls(
            offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            data=np.concatenate([part.data[part.offsets[0] : part.offsets[-1]] for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self.raw(index).decode(errors="replace")

    def raw(self, index: int) -> bytes:
        offsets = self.offsets
        return self.data[offsets[index] : offsets[index + 1]].tobytes()

    def take(self, indices: Ints) -> Self:
        return self.gather(self.data, self.offsets[indices], self.offsets[indices + 1])

    def between(self, start: int, end: int) -> Self:
        """Consecutive strings, which share this one's data."""
        offsets = self.offsets[start : end + 1]
        return type(self)(offsets=offsets - offsets[0], data=self.data[offsets[0] : offsets[-1]])

    def to_list(self) -> list[str]:
        data, offsets = self.data.tobytes(), self.offsets.tolist()
        spans = zip(offsets, offsets[1:], strict=False)  # noqa: RUF007
        return [data[start:end].decode(errors="replace") for start, end in spans]


def captured_texts(fields: Sequence[str], data: Bytes, spans: IntMatrix) -> dict[str, Texts]:
    """By field. Rows `2 * i` and `2 * i + 1` of `spans` are the starts and ends of field `i`."""
    return {
        field: Texts.gather(data, spans[2 * i], spans[2 * i + 1]) for i, field in enumerate(fields)
    }


def offsets_of(sizes: Ints) -> Ints:
    """Where each of consecutive runs of these sizes starts, then where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


@compiled
def copy_bytes(source: Bytes, start: int, end: int, target: Bytes, at: int) -> int:
    """Copy `source[start:end]` to `target[at:]`, and return where the copy ends."""
    # Words, then bytes: LLVM would give one plain loop vector code that short texts only pay for.
    while start + 8 <= end:
        put_word(target, at, word_at(source, start))
        start, at = start + 8, at + 8
    for _ in range(7):
        if start >= end:
            break
        target[at] = source[start]
        start, at = start + 1, at + 1
    return at


@inlined
def append_bytes(source: Bytes, start: int, end: int, target: Bytes, at: int) -> int:
    """Like `copy_bytes` but faster, for it may spoil the target's bytes behind the copy."""
    if end - start <= 16 <= len(target) - at:
        low, high = two_words(source, start, end)
        put_word(target, at, low)
        put_word(target, at + 8, high)
        return at + end - start
    return copy_bytes(source, start, end, target, at)


@compiled
def write_decimal(number: int, target: Bytes, at: int) -> int:
    """Put a whole number's text at `target[at:]`, and return where it ends."""
    target[at] = _MINUS
    rest, ten = np.uint64(abs(number)), np.uint64(10)
    end, higher = at + (number < 0) + 1, rest // ten
    while higher:
        end, higher = end + 1, higher // ten
    for place in range(end - 1, at + (number < 0) - 1, -1):
        target[place], rest = _ZERO + rest % ten, rest // ten
    return end


@kernel
def _copy_spans(data: Bytes, starts: Ints, texts: Texts) -> None:
    offsets = texts.offsets
    for i in range(len(starts)):
        append_bytes(
            data, starts[i], starts[i] + offsets[i + 1] - offsets[i], texts.data, offsets[i]
        )
