"""Plain text that fits the terminal's width."""

import textwrap
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from .terminal import printable

_GAP = "  "


class Column(NamedTuple):
    heading: str
    cells: list[str]
    is_number: bool = False
    expendability: int = 0
    """Columns above 0 are left out, highest first, until the table fits."""

    def lines(self, widest: int) -> list[str]:
        texts = [_cut(printable(text), widest) for text in (self.heading, *self.cells)]
        width = max(map(cell_len, texts))
        pads = (" " * (width - cell_len(text)) for text in texts)
        return [p + t if self.is_number else t + p for p, t in zip(pads, texts, strict=True)]


def table(
    columns: list[Column], width: int, last: Callable[[int], Column] | None = None, least: int = 0
) -> str:
    """`last` makes a column for the room that is left, which is at least `least`."""

    def room() -> int:
        return width - sum(cell_len(c.lines(width * 2 // 5)[0]) + len(_GAP) for c in columns)

    while room() + len(_GAP) * (not last) < least:
        if not (first := max(column.expendability for column in columns)):
            break
        columns = [column for column in columns if column.expendability < first]
    blocks = [column.lines(width * 2 // 5) for column in columns]
    if last:
        blocks.append(last(max(room(), least)).lines(width))
    return "\n".join(_GAP.join(row).rstrip() for row in zip(*blocks, strict=True))


def wrapped(paragraphs: Iterable[str], width: int) -> str:
    wrapper = textwrap.TextWrapper(width, subsequent_indent=_GAP, break_on_hyphens=False)
    return "\n".join(wrapper.fill(printable(paragraph)) for paragraph in paragraphs)


def _cut(text: str, widest: int) -> str:
    """Shortened in the middle, since the names of models often differ only at their end."""
    if cell_len(text) <= widest:
        return text
    end = set_cell_size(text[::-1], widest * 2 // 3)[::-1]
    return f"{set_cell_size(text, widest - cell_len(end) - 1)}…{end}"
