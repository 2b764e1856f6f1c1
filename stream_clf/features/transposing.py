"""Turns a matrix that is laid out by columns into one by rows."""

from typing import Any

import numpy as np

from ..compiled import FloatMatrix, kernel
from ..compiled.bytewise import prefetch
from ..compiled.foreign import array_at, start_of

_CELLS_FOR_TILES = 2**14
_ROWS_PER_TILE = 32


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
