"""The operations of `Table` on a pandas frame."""

import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from ..compiled import FloatMatrix
from .mappings import cell_texts
from .roles import DROP, Roles
from .tables import FEW_ROWS, Names, Table, distinct_names, polars_from_arrow, time_strings
from .transposing import by_rows


class Pandas(Table):
    kinds = ("DataFrame",)

    _last_named: ClassVar[tuple[Any, Names]] = None, ()

    def names(self) -> Names:
        columns, (last, names) = self.native.columns, Pandas._last_named
        if not columns.is_(last):
            Pandas._last_named = _, names = columns, distinct_names(columns.tolist())
        return names

    def _blocks(self) -> Sequence[Any]:
        # Public ways to the columns or their types take longer than learning a small batch.
        return getattr(getattr(self.native, "_mgr", None), "blocks", ())

    def numbers(self) -> tuple[Names, Any] | None:
        blocks = self._blocks()
        if not blocks or not all(_is_of_numbers(block.values) for block in blocks):
            return None
        if len(blocks) == 1:
            return self.names(), self.native.to_numpy()
        return (self.names(), self.native.to_numpy(float)) if len(self.native) <= FEW_ROWS else None

    def _first_row(self) -> Sequence[Any]:
        """Block by block, since as floats long ids and Booleans would be other categories."""
        if len(blocks := self._blocks()) < 2:
            return super()._first_row()
        row: list[Any] = [None] * len(self.names())
        for block in blocks:
            values = block.values
            if _is_of_numbers(values):
                cells = values[:, 0].tolist()
            elif _is_of_arrow_text(values):
                cells = values.__arrow_array__().to_pylist()
            else:
                return super()._first_row()
            for position, cell in zip(block.mgr_locs.as_array.tolist(), cells, strict=True):
                row[position] = cell
        return row

    def first_column(self) -> Any:
        return self.native.iloc[:, 0]

    def as_stream(self, roles: Roles) -> Any:
        import pyarrow

        names, columns = self.names(), {}
        try:
            for block in self._blocks():
                values = block.values
                for i, position in enumerate(block.mgr_locs.as_array.tolist()):
                    if not roles or roles.of(names[position]) != DROP:
                        column = values[i] if values.ndim == 2 else values
                        columns[names[position]] = _as_arrow(self.library, pyarrow, column)
        except (pyarrow.ArrowException, TypeError, ValueError, OverflowError):
            return None
        return pyarrow.Table.from_arrays([*columns.values()], [*columns]) if columns else None

    def numeric(self) -> list[bool]:
        return [dtype.kind in "biuf" for dtype in self.native.dtypes.to_numpy()]

    def columns(self, positions: list[int]) -> Any:
        return self.native.take(positions, axis=1)

    def matrix(self, part: Any) -> FloatMatrix:
        return by_rows(part.to_numpy(np.float64, na_value=np.nan))

    def rows(self, part: Any) -> Iterable[Sequence[Any]]:
        return list(part.to_numpy(object).tolist())

    def as_polars(self, part: Any) -> Any:
        if any(
            getattr(dtype, "storage", None) != "pyarrow" or dtype.kind not in "OU"
            for dtype in part.dtypes
        ):
            return None
        return polars_from_arrow(
            sys.modules["pyarrow"].Table.from_pandas(part, preserve_index=False)
        )

    def series(self, values: Any) -> Any:
        return self.library.Series(values, index=self.native.index)

    def frame(self, names: Sequence[Hashable], matrix: FloatMatrix) -> Any:
        columns = self.library.Index(list(names), tupleize_cols=False)
        return self.library.DataFrame(matrix, self.native.index, columns, copy=False)


def _is_of_numbers(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "biuf"


def _is_of_arrow_text(values: Any) -> bool:
    return type(values).__name__ == "ArrowStringArray"


def _as_arrow(pandas: Any, pyarrow: Any, column: Any) -> Any:
    """As numbers or strings. It raises TypeError if values are nested."""
    if _is_of_arrow_text(column):
        return column.__arrow_array__()
    if column.dtype.kind in "biuf":
        return pyarrow.array(column)
    if isinstance(column, pandas.arrays.DatetimeArray):
        return time_strings(pyarrow.array(column))
    kind = pandas.api.types.infer_dtype(column) if column.dtype == object else None
    if kind == "string":
        return pyarrow.array(column, pyarrow.string(), from_pandas=True)
    # Among other objects, values that are equal may read differently, as True and 1 do.
    if kind not in (None, "boolean", "bytes", "date", "decimal", "integer"):
        return pyarrow.array(cell_texts(column.tolist()), pyarrow.string())
    codes, values = pandas.factorize(column)
    texts = pyarrow.array(cell_texts(values.tolist()), pyarrow.string())
    return pyarrow.DictionaryArray.from_arrays(codes, texts, mask=codes < 0)
