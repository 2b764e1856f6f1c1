"""The few operations needed of a table, each done the fastest way for polars and for Arrow."""

import io
import re
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ..compiled import FloatMatrix
from ..errors import InputError
from .roles import BY_VALUE, Roles
from .texts import Texts
from .transposing import by_rows

# Below this, polars takes longer to start writing JSON than Python takes to finish.
_ROWS_FOR_POLARS = 256
# Up to here, a library's own conversion to a matrix takes less time than opening an Arrow stream.
FEW_ROWS = 256

_ARROW_HOLDERS = {"list", "large_list", "fixed_size_list", "dictionary"}
_ARROW_SCALARS = {"null", "bool", "int", "uint", "halffloat", "float", "double", "date", "time"}
_ARROW_SCALARS |= {"string", "large_string", "string_view"}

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
        return dict(zip(names, self._first_row()))  # noqa: B905

    def _first_row(self) -> Sequence[Any]:
        numbers = self.numbers()
        return numbers[1].tolist()[0] if numbers else next(iter(self.rows(self.native)))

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

    def json_lines(self, part: Any) -> Texts | None:
        frame = self.as_polars(part) if len(part) >= _ROWS_FOR_POLARS else None
        if frame is None:
            return None
        lines = io.BytesIO()
        frame.write_ndjson(lines)
        data = np.frombuffer(lines.getbuffer(), np.uint8)
        return Texts(offsets=np.append(0, np.flatnonzero(data == ord("\n")) + 1), data=data)


class Polars(Table):
    kinds = ("DataFrame",)

    def names(self) -> Sequence[str]:
        return tuple(self.native.columns)

    def numbers(self) -> tuple[Names, Any] | None:
        frame = self.native
        if len(frame) > FEW_ROWS or set(map(type, frame.dtypes)) != {self.library.Float64}:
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


class _Described(NamedTuple):
    schema: Any
    names: Names
    all_doubles: bool
    decimals: list[int]


class Arrow(Table):
    kinds = ("Table", "RecordBatch")

    _last_described: ClassVar[_Described | None] = None

    def _described(self) -> _Described:
        schema, described = self.native.schema, Arrow._last_described
        if described is None or not schema.equals(described.schema):
            kinds, names = schema.types, distinct_names(schema.names)
            decimals = [i for i, kind in enumerate(kinds) if self.library.types.is_decimal(kind)]
            all_doubles = set(kinds) == {self.library.float64()}
            Arrow._last_described = described = _Described(schema, names, all_doubles, decimals)
        return described

    def names(self) -> Names:
        return self._described().names

    def as_stream(self, roles: Roles) -> Any:
        table, (_, names, _, decimals) = self.native, self._described()
        for i in (i for i in decimals if roles.of(names[i]) == BY_VALUE):
            # Through text, since Arrow's own cast does not give the nearest float.
            table = table.set_column(i, names[i], table[i].cast("string").cast("float64"))
        return table

    def numbers(self) -> tuple[Names, Any] | None:
        table, (_, names, all_doubles, _) = self.native, self._described()
        if not all_doubles or not 0 < len(table) <= FEW_ROWS:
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
        return polars_from_arrow(part)

    def series(self, values: Any) -> Any:
        return self.library.chunked_array([self.library.array(_listed(values))])

    def frame(self, names: Sequence[Hashable], matrix: FloatMatrix) -> Any:
        return self.library.table(dict(zip(map(str, names), matrix.T, strict=True)))


def distinct_names(columns: Iterable[Any]) -> Names:
    """An event has one value for a name, so one of two such columns would be lost."""
    names = tuple(map(str, columns))
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise InputError(f"the frame has several columns named {name!r}; rename or drop one")
    return names


def time_strings(column: Any) -> Any:
    """Of an Arrow column of timestamps. Left alone, Arrow would look UTC up for each."""
    import pyarrow.compute

    if column.type.tz != "UTC":
        return column.cast(pyarrow.string())
    local = column.cast(pyarrow.timestamp(column.type.unit)).cast(pyarrow.string())
    return pyarrow.compute.binary_join_element_wise(local, "Z", "")


def polars_from_arrow(table: Any) -> Any:
    if not all(map(_suits_polars, table.schema.types)):
        return None
    import polars

    return _if_plain(polars.DataFrame(table))


def _suits_polars(kind: Any) -> bool:
    """It fails or panics on some of Arrow's types, and on zones that are only an offset."""
    name = re.split(r"[^a-z_]", str(kind))[0]
    if name == "struct":
        return all(_suits_polars(field.type) for field in kind)
    if name in _ARROW_HOLDERS:
        return _suits_polars(kind.value_type)
    if name == "timestamp":
        return kind.tz in (None, "UTC") or "/" in kind.tz
    return name in _ARROW_SCALARS


def _if_plain(frame: Any) -> Any:
    # Column by column, since polars takes some names for patterns.
    frame = type(frame)([column.cast(_widened(column.dtype)) for column in frame])
    others = ("Object", "Binary", "Duration", "Float32", "Float16", "Decimal")
    described = repr(frame.dtypes)
    if any(kind in described for kind in others):
        return None
    return None if any(map(_has_infinity, frame)) else frame


def _has_infinity(column: Any) -> bool:
    """polars writes one as null."""
    polars = sys.modules["polars"]
    if isinstance(column.dtype, polars.Struct):
        # Renamed, since polars takes some names for patterns.
        names = [f"field {i}" for i in range(len(column.dtype.fields))]
        return any(map(_has_infinity, column.struct.rename_fields(names).struct.unnest()))
    if column.dtype.is_nested():
        return _has_infinity(column.explode())
    return bool(column.dtype.is_float() and column.is_infinite().any())


def _widened(dtype: Any) -> Any:
    """polars would write a narrow float's shortest digits, which read as another number."""
    polars = sys.modules["polars"]
    if isinstance(dtype, polars.List | polars.Array):
        return polars.List(_widened(dtype.inner))
    return polars.Float64 if dtype.is_float() else dtype


def _listed(values: Any) -> Any:
    return values.tolist() if values.dtype == object else values
