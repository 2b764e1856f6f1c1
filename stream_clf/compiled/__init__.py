"""Python that numba turns into machine code; docs/architecture.md has the rules for writing it."""

from .kernel import compiled, inlined, kernel, large_kernel
from .state import (
    Axis,
    Bytes,
    FloatCube,
    FloatMatrix,
    Floats,
    IntMatrix,
    Ints,
    State,
    array,
    scratch,
)

__all__ = [
    "Axis",
    "Bytes",
    "FloatCube",
    "FloatMatrix",
    "Floats",
    "IntMatrix",
    "Ints",
    "State",
    "array",
    "compiled",
    "inlined",
    "kernel",
    "large_kernel",
    "scratch",
]
