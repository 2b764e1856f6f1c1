"""Writes predictions as lines of text, several times as fast as a general CSV or JSON writer."""

import numpy as np

from stream_clf.compiled import Bytes, Floats, Ints, State, compiled, kernel
from stream_clf.compiled.bytewise import EVERY_BYTE, Word, put_word
from stream_clf.compiled.lanes import multiply_add
from stream_clf.features.texts import Texts, append_bytes

START, BEFORE_ID, NO_NUMBER = range(3)
"""Positions in `Lines.fixed`."""

_MOST_DIGITS = 56  # of an event's number and a probability together, and what they spoil
_ZERO, _POINT = b"0."
_POWERS = 10 ** np.arange(12)


class Lines(State):
    """Each line: start, event number, before id, id, middle, probability, end.

    Every event has `models` lines. `ends` holds one text for all lines or one for each.
    """

    first_event: int
    models: int
    fixed: Texts
    ids: Texts
    middles: Texts
    middle_of_line: Ints
    probabilities: Floats
    ends: Texts

    def encode(self) -> memoryview:
        longest_middle = int(np.diff(self.middles.offsets).max())
        per_line = len(self.fixed.data) + longest_middle + _MOST_DIGITS
        count = len(self.probabilities)
        ends = len(self.ends.data) * (count if len(self.ends) == 1 else 1)
        out = np.empty(count * per_line + len(self.ids.data) * self.models + ends, np.uint8)
        return out[: _write_lines(self, out)].data


@kernel
def _write_lines(lines: Lines, out: Bytes) -> int:
    has_ids, has_own_ends = len(lines.ids.offsets) > 1, len(lines.ends.offsets) > 2
    at, line, digits, longer_from = 0, 0, 1, 10
    for event in range(len(lines.probabilities) // lines.models):
        number = lines.first_event + event
        while number >= longer_from:
            digits, longer_from = digits + 1, longer_from * 10
        for _ in range(lines.models):
            at = _put_text(lines.fixed, START, out, at)
            at = _put_digits(number, digits, out, at)
            if has_ids:
                at = _put_text(lines.ids, event, out, _put_text(lines.fixed, BEFORE_ID, out, at))
            at = _put_text(lines.middles, lines.middle_of_line[line], out, at)
            if 0 <= lines.probabilities[line] < 2:
                at = _put_probability(lines.probabilities[line], out, at)
            else:
                at = _put_text(lines.fixed, NO_NUMBER, out, at)
            at = _put_text(lines.ends, line if has_own_ends else 0, out, at)
            line += 1
    return at


@compiled
def _put_text(texts: Texts, index: int, out: Bytes, at: int) -> int:
    return append_bytes(texts.data, texts.offsets[index], texts.offsets[index + 1], out, at)


@compiled
def _put_digits(number: int, digits: int, out: Bytes, at: int) -> int:
    """Write a number of at most this many digits, with zeros before it, and spoil 8 bytes."""
    while digits > 8:
        digits, power = digits - 8, _POWERS[digits - 8]
        put_word(out, at, _as_eight_digits(number // power))
        number, at = number % power, at + 8
    put_word(out, at, _as_eight_digits(number) >> (64 - 8 * digits & 63))
    return at + digits


@compiled
def _as_eight_digits(number: int) -> Word:
    """The halves of a word get four digits each, then its quarters two, then its bytes one."""
    word = np.uint64(number)
    high = word // np.uint64(10_000)
    word = high | word - high * np.uint64(10_000) << 32
    high = word * np.uint64(5243) >> 19 & np.uint64(0x7F0000007F)
    word = high | word - high * np.uint64(100) << 16
    high = word * np.uint64(103) >> 10 & np.uint64(0x0F000F000F000F)
    return (high | word - high * np.uint64(10) << 8) + EVERY_BYTE * np.uint64(_ZERO)


@compiled
def _put_probability(value: float, out: Bytes, at: int) -> int:
    """Write enough decimals for any value from 1e-6 up to be read back exactly."""
    scale, decimals = 1e16, 16
    while value < 0.5 and value * scale < 1e16 and decimals < 22:
        scale, decimals = scale * 10, decimals + 1
    product = value * scale
    whole = int(product)
    lost = (product - whole) + multiply_add(value, scale, -product)
    scaled = whole + int(np.rint(lost))
    out[at], out[at + 1] = _ZERO + (value >= 1), _POINT
    at = _put_digits(scaled // 10**16, decimals - 16, out, at + 2)
    at = _put_digits(scaled // 10**8 % 10**8, 8, out, at)
    at = _put_digits(scaled % 10**8, 8, out, at)
    while out[at - 1] == _ZERO and out[at - 2] != _POINT:
        at -= 1
    return at
