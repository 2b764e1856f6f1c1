"""Records of any kind, and the plain kind that is a list of dicts."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from .cells import csv_cell, json_value, text_of

if TYPE_CHECKING:
    import polars as pl

Columns: TypeAlias = Mapping[str, type]
"""Field names with their types: `int`, `float`, `bool` or `str`."""


class Records(Protocol):
    def __len__(self) -> int: ...

    def csv_lines(self) -> bytes | memoryview: ...

    def json_lines(self) -> bytes | memoryview:
        """One object a line, each ended by its only line break."""

    def frame(self) -> "pl.DataFrame": ...


class Rows:
    """JSON keeps each row whole. The flat formats keep the fields that `columns` names."""

    def __init__(self, columns: Columns, rows: Sequence[Mapping[str, Any]]) -> None:
        self.columns, self.rows = columns, rows

    def __len__(self) -> int:
        return len(self.rows)

    def csv_lines(self) -> bytes:
        return b"".join(
            b",".join(map(csv_cell, map(row.get, self.columns))) + b"\n" for row in self.rows
        )

    def json_lines(self) -> bytes:
        return b"".join(json_value(row) + b"\n" for row in self.rows)

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        def column(name: str, kind: Any) -> pl.Series:
            convert = text_of if kind is str else kind
            values = (row.get(name) for row in self.rows)
            return pl.Series(name, [None if v is None else convert(v) for v in values], kind)

        return pl.DataFrame([column(name, kind) for name, kind in self.columns.items()])
