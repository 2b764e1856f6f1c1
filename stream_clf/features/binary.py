"""Values that come as bytes, which may be text or something else, such as a packed id."""

import contextlib
import itertools
import re

from .texts import Texts

_CONTROL = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]")


def as_text(value: bytes) -> str:
    """What is no text becomes hexadecimal, as trimming or decoding would make two values one."""
    if not _CONTROL.search(value):
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    return f"0x{value.hex()}"


def as_texts(values: Texts) -> Texts:
    data = values.data[values.offsets[0] : values.offsets[-1]]
    if not len(data) or (data.min() >= ord(" ") and data.max() < 0x80):
        return values
    whole, spans = data.tobytes(), itertools.pairwise((values.offsets - values.offsets[0]).tolist())
    return Texts.of([as_text(whole[start:end]) for start, end in spans])
