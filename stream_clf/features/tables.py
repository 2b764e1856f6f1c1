"""The few operations needed of pandas, polars and Arrow tables, each done the fastest way."""

import io
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from ..compiled import Bytes, FloatMatrix, kernel

# Below this, polars takes longer to start writing JSON than Python takes to finish.
_ROWS_FOR_POLARS = 256
_CELLS_FOR_TILES = 2**14


class Table:
    kinds: ClassVar[tuple[str, ...]]

    def __init__(self, library: Any, native: Any) -> None:
        self.library, self.native = library, native

    def names(self) -> list[Any]:
        raise NotImplementedError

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

    def names(self) -> list[Any]:
        return list(self.native.columns.tolist())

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

    def names(self) -> list[Any]:
        return list(self.native.columns)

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

    def names(self) -> list[Any]:
        return list(self.native.schema.names)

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
    for name, adapter in (("pandas", Pandas), ("polars", Polars), ("pyarrow", Arrow)):
        library = sys.modules.get(name)
        if library and any(isinstance(frame, getattr(library, kind)) for kind in adapter.kinds):
            return adapter(library, frame)
    return None


def by_rows(matrix: Any) -> FloatMatrix:
    """Any matrix as floats in C order."""
    if matrix.flags.c_contiguous or matrix.size < _CELLS_FOR_TILES:
        return np.ascontiguousarray(matrix, np.float64)
    rows = np.empty(matrix.shape)
    _transpose(np.ascontiguousarray(matrix.T, np.float64), rows)
    return rows


@kernel
def _transpose(columns: FloatMatrix, rows: FloatMatrix) -> None:
    # NumPy goes a whole row at a time, and so fetches each cache line eight times.
    for first in range(0, len(rows), 16):
        for column in range(len(columns)):
            for row in range(first, min(first + 16, len(rows))):
                rows[row, column] = columns[column, row]


def _from_arrow(table: Any) -> Any:
    import polars

    return _if_plain(polars.DataFrame(table))


def _if_plain(frame: Any) -> Any:
    others = ("Object", "Binary", "Duration", "Datetime", "Time", "Float32", "Float16", "Decimal")
    described = repr(frame.dtypes)
    return None if any(kind in described for kind in others) else frame


def _listed(values: Any) -> Any:
    return values.tolist() if values.dtype == object else values
