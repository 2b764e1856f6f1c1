"""Many strings in two arrays, so that compiled code can read them."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from ..compiled import Bytes, Ints, State, compiled, kernel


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
        start, end = self.offsets[index : index + 2]
        return self.data[start:end].tobytes()

    def take(self, indices: Ints) -> Self:
        return self.gather(self.data, self.offsets[indices], self.offsets[indices + 1])

    def to_list(self) -> list[str]:
        data, offsets = self.data.tobytes(), self.offsets.tolist()
        spans = zip(offsets, offsets[1:], strict=False)  # noqa: RUF007
        return [data[start:end].decode(errors="replace") for start, end in spans]


def offsets_of(sizes: Ints) -> Ints:
    """Where each of consecutive runs of these sizes starts, then where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


@compiled
def copy_bytes(source: Bytes, start: int, end: int, target: Bytes, at: int) -> int:
    """Copy `source[start:end]` to `target[at:]`, and return where the copy ends."""
    for offset in range(end - start):
        # Unsigned indices spare the check for negative ones.
        target[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return at + end - start


@kernel
def _copy_spans(data: Bytes, starts: Ints, texts: Texts) -> None:
    offsets = texts.offsets
    for i in range(len(starts)):
        copy_bytes(data, starts[i], starts[i] + offsets[i + 1] - offsets[i], texts.data, offsets[i])
