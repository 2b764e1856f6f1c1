"""The few operations needed of pandas, polars and Arrow tables, each done the fastest way."""

import functools
import io
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ..compiled import Bytes, FloatMatrix, kernel
from ..compiled.bytewise import prefetch
from ..compiled.foreign import array_at, start_of
from .roles import DROP, Roles

# Below this, polars takes longer to start writing JSON than Python takes to finish.
_ROWS_FOR_POLARS = 256
_CELLS_FOR_TILES = 2**14
_ROWS_PER_TILE = 32
# Up to here, a library's own conversion to a matrix takes less time than opening an Arrow stream.
_FEW_ROWS = 256

WIDEST_ROW = 160
"""A wider row is quicker to read as a batch than as a dict."""

Names: TypeAlias = tuple[str, ...]


class Table:
    kinds: ClassVar[tuple[str, ...]]

    def __init__(self, library: Any, native: Any) -> None:
        self.library, self.native = library, native

    def names(self) -> Sequence[str]:
        raise NotImplementedError

    def numbers(self) -> tuple[Names, Any] | None:
        """The names and the array of a table of numbers alone, if they are quick to get."""
        raise NotImplementedError

    def only_row(self) -> dict[str, Any] | None:
        """The event in a table of one row, unless it is quicker to read as a batch."""
        if len(names := self.names()) > WIDEST_ROW:
            return None
        numbers = self.numbers()
        return dict(zip(names, numbers[1].tolist()[0] if numbers else self._first_row()))  # noqa: B905

    def _first_row(self) -> Sequence[Any]:
        return next(iter(self.rows(self.native)))

    def first_column(self) -> Any:
        return self.native[self.names()[0]]

    def as_stream(self, roles: Roles) -> Any:
        """Something with `__arrow_c_stream__`, which may lack the dropped columns, or None."""
        return self.native

    def numeric(self) -> list[bool]:
        raise NotImplementedError

    def columns(self, positions: list[int]) -> Any:
        raise NotImplementedError

    def matrix(self, part: Any) -> FloatMatrix:
        """The numbers of a selection of this table, with NaN for null."""
        raise NotImplementedError

    def rows(self, part: Any) -> Iterable[Sequence[Any]]:
        raise NotImplementedError

    def as_polars(self, part: Any) -> Any:
        """None unless that is cheap, and polars would write its values as `as_json` does."""
        raise NotImplementedError

    def series(self, values: Any) -> Any:
        raise NotImplementedError

    def frame(self, names: Sequence[Hashable], matrix: FloatMatrix) -> Any:
        raise NotImplementedError

    def json_lines(self, part: Any) -> Bytes | None:
        frame = self.as_polars(part) if len(part) >= _ROWS_FOR_POLARS else None
        if frame is None:
            return None
        lines = io.BytesIO()
        frame.write_ndjson(lines)
        return np.frombuffer(lines.getbuffer(), np.uint8)


class Pandas(Table):
    kinds = ("DataFrame",)

    _last_named: ClassVar[tuple[Any, Names]] = None, ()

    def names(self) -> Names:
        columns, (last, names) = self.native.columns, Pandas._last_named
        if not columns.is_(last):
            Pandas._last_named = _, names = columns, tuple(map(str, columns.tolist()))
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
        return (
            (self.names(), self.native.to_numpy(float)) if len(self.native) <= _FEW_ROWS else None
        )

    def _first_row(self) -> Sequence[Any]:
        row: list[Any] = [None] * len(self.names())
        for block in self._blocks():
            values = block.values
            if _is_of_numbers(values):
                cells = values[:, 0].tolist()
            elif _is_of_arrow_text(values):
                cells = values.__arrow_array__().to_pylist()
            else:
                return super()._first_row()
            for position, cell in zip(block.mgr_locs.as_array.tolist(), cells, strict=True):
                row[position] = cell
        return row if self._blocks() else super()._first_row()

    def first_column(self) -> Any:
        return self.native.iloc[:, 0]

    def as_stream(self, roles: Roles) -> Any:
        import pyarrow

        names, columns = self.names(), {}
        if len(set(names)) < len(names):
            return None
        try:
            for block in self._blocks():
                values = block.values
                for i, position in enumerate(block.mgr_locs.as_array.tolist()):
                    if not roles or roles.of(names[position]) != DROP:
                        column = values[i] if values.ndim == 2 else values
                        columns[names[position]] = _as_arrow(pyarrow, column)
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
        return _from_arrow(sys.modules["pyarrow"].Table.from_pandas(part, preserve_index=False))

    def series(self, values: Any) -> Any:
        return self.library.Series(values, index=self.native.index)

    def frame(self, names: Sequence[Hashable], matrix: FloatMatrix) -> Any:
        columns = self.library.Index(list(names), tupleize_cols=False)
        return self.library.DataFrame(matrix, self.native.index, columns, copy=False)


class Polars(Table):
    kinds = ("DataFrame",)

    def names(self) -> Sequence[str]:
        return tuple(self.native.columns)

    def numbers(self) -> tuple[Names, Any] | None:
        frame = self.native
        if len(frame) > _FEW_ROWS or set(map(type, frame.dtypes)) != {self.library.Float64}:
            return None
        return tuple(frame.columns), frame.to_numpy(order="c")

    def only_row(self) -> dict[str, Any] | None:
        return dict(zip(self.native.columns, self.native.row(0)))  # noqa: B905

    def numeric(self) -> list[bool]:
        boolean = self.library.Boolean
        return [dtype.is_numeric() or dtype == boolean for dtype in self.native.dtypes]

    def columns(self, positions: list[int]) -> Any:
        return self.native[:, positions]

    def matrix(self, part: Any) -> FloatMatrix:
        floats = all(dtype.is_float() for dtype in part.dtypes)
        return by_rows((part if floats else part.cast(float)).to_numpy())

    def rows(self, part: Any) -> Iterable[Sequence[Any]]:
        return list(part.rows())

    def as_polars(self, part: Any) -> Any:
        return _if_plain(part)

    def series(self, values: Any) -> Any:
        return self.library.Series(_listed(values), strict=False)

    def frame(self, names: Sequence[Hashable], matrix: FloatMatrix) -> Any:
        return self.library.DataFrame(dict(zip(map(str, names), matrix.T, strict=True)))


class Arrow(Table):
    kinds = ("Table", "RecordBatch")

    _last_described: ClassVar[tuple[Any, Names, bool]] = None, (), False

    def _described(self) -> tuple[Any, Names, bool]:
        """The schema, its names, and whether its columns all hold doubles."""
        schema, described = self.native.schema, Arrow._last_described
        if described[0] is None or not schema.equals(described[0]):
            all_doubles = set(schema.types) == {self.library.float64()}
            Arrow._last_described = described = schema, tuple(schema.names), all_doubles
        return described

    def names(self) -> Names:
        return self._described()[1]

    def numbers(self) -> tuple[Names, Any] | None:
        table, (_, names, all_doubles) = self.native, self._described()
        if not all_doubles or not 0 < len(table) <= _FEW_ROWS:
            return None
        batches = table.to_batches() if hasattr(table, "to_batches") else [table]
        return (names, batches[0].to_tensor(True).to_numpy()) if len(batches) == 1 else None

    def numeric(self) -> list[bool]:
        types = self.library.types
        return [types.is_floating(t) or types.is_integer(t) for t in self.native.schema.types]

    def columns(self, positions: list[int]) -> Any:
        return self.native.select(positions)

    def matrix(self, part: Any) -> FloatMatrix:
        batches = part.to_batches() if hasattr(part, "to_batches") else [part]
        if any(kind.bit_width < 64 for kind in part.schema.types):
            # Left alone, narrow integers with nulls would pass through float32.
            doubles = self.library.schema([(name, "float64") for name in part.schema.names])
            batches = [
                batch.select(range(part.num_columns)).cast(doubles, safe=False) for batch in batches
            ]
        tensors = [batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches if len(batch)]
        return np.asarray(tensors[0] if len(tensors) == 1 else np.concatenate(tensors), np.float64)

    def rows(self, part: Any) -> Iterable[Sequence[Any]]:
        columns = [column.to_pylist() for column in part.columns]
        return list(zip(*columns, strict=True)) if columns else [()] * len(part)

    def as_polars(self, part: Any) -> Any:
        return _from_arrow(part)

    def series(self, values: Any) -> Any:
        return self.library.chunked_array([self.library.array(_listed(values))])

    def frame(self, names: Sequence[Hashable], matrix: FloatMatrix) -> Any:
        return self.library.table(dict(zip(map(str, names), matrix.T, strict=True)))


def table_of(frame: Any) -> Table | None:
    adapter = _adapter_for(type(frame))  # type: ignore[arg-type]
    return adapter(frame) if adapter else None


@functools.lru_cache(maxsize=64)
def _adapter_for(cls: type) -> Callable[[Any], Table] | None:
    for name, adapter in (("pandas", Pandas), ("polars", Polars), ("pyarrow", Arrow)):
        library = sys.modules.get(name)
        if library and any(issubclass(cls, getattr(library, kind)) for kind in adapter.kinds):
            return functools.partial(adapter, library)
    return None


def _is_of_numbers(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "biuf"


def _is_of_arrow_text(values: Any) -> bool:
    return type(values).__name__ == "ArrowStringArray"


def _as_arrow(pyarrow: Any, column: Any) -> Any:
    if _is_of_arrow_text(column):
        return column.__arrow_array__()
    if column.dtype == object:
        return pyarrow.array(column, pyarrow.string(), from_pandas=True)
    return pyarrow.array(column)


def by_rows(matrix: Any) -> FloatMatrix:
    """Any matrix as floats in C order."""
    if matrix.size < _CELLS_FOR_TILES or matrix.flags.c_contiguous:
        return np.ascontiguousarray(matrix, np.float64)
    if matrix.dtype != np.float64 or matrix.strides[0] != matrix.itemsize:
        matrix = matrix.astype(np.float64, order="K")
        if matrix.flags.c_contiguous:
            return np.asarray(matrix)
    rows = np.empty(matrix.shape)
    _transpose(start_of(matrix), matrix.strides[1], rows)
    return rows


@kernel
def _transpose(start: int, stride: int, rows: FloatMatrix) -> None:
    # NumPy goes a whole row at a time, and so fetches each cache line eight times.
    for first in range(0, len(rows), _ROWS_PER_TILE):
        for place in range(rows.shape[1]):
            column = array_at(start + place * stride, len(rows), np.float64(0))
            for row in range(first, first + _ROWS_PER_TILE, 8):
                prefetch(column, row + _ROWS_PER_TILE)
            for row in range(first, min(first + _ROWS_PER_TILE, len(rows))):
                rows[row, place] = column[row]


def _from_arrow(table: Any) -> Any:
    import polars

    return _if_plain(polars.DataFrame(table))


def _if_plain(frame: Any) -> Any:
    others = ("Object", "Binary", "Duration", "Datetime", "Time", "Float32", "Float16", "Decimal")
    described = repr(frame.dtypes)
    return None if any(kind in described for kind in others) else frame


def _listed(values: Any) -> Any:
    return values.tolist() if values.dtype == object else values
