"""Marks functions for compilation, and calls them from Python."""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from . import machine_code
from .state import ArrayKind, State, address_of

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

COMPILED: list[Callable[..., Any]] = []

_RELEASES_GIL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
_HOLDS_GIL = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
_DTYPE_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bBhHiIlLqQfd"}


def compiled(function: F) -> F:
    """Let compiled code call this function or `State` method. Python can still call it too."""
    COMPILED.append(function)
    return function


class Kernel(Generic[P]):
    """A way into compiled code, which runs without the GIL and returns an int.

    It takes states, C-contiguous arrays, ints, floats and bools, by position, and is compiled
    once for each combination of their types.
    """

    def __init__(self, function: Callable[P, int | None], is_large: bool = False) -> None:
        self.function, self._is_large = compiled(function), is_large
        self._addresses: dict[tuple[Any, ...], int] = {}
        functools.update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> int:
        return self.bind(*args, **kwargs)()

    def bind(self, *args: P.args, **kwargs: P.kwargs) -> Callable[[], int]:
        """Fix the arguments once, for calls of the least cost. The caller keeps them alive."""
        return self._bound(_RELEASES_GIL, args, kwargs)

    def bind_brief(self, *args: P.args, **kwargs: P.kwargs) -> Callable[[], int]:
        """Like `bind`, for calls so brief that handing over the GIL would only slow them."""
        return self._bound(_HOLDS_GIL, args, kwargs)

    def _bound(self, prototype: Any, args: Sequence[Any], kwargs: Any) -> Callable[[], int]:
        if kwargs:
            raise TypeError("kernels take their arguments by position")
        kinds, words = _packed(args)
        if kinds not in self._addresses:
            self._addresses[kinds] = machine_code.address_of(self.function, kinds, self._is_large)
        return functools.partial(prototype(self._addresses[kinds]), words)


def kernel(function: Callable[P, int | None]) -> Kernel[P]:
    """Make a function callable from Python as machine code; see `Kernel`."""
    return Kernel(function)


def large_kernel(function: Callable[P, int | None]) -> Kernel[P]:
    """A `kernel` that takes long enough to compile to be worth a process of its own."""
    return Kernel(function, is_large=True)


def _packed(arguments: Sequence[Any]) -> tuple[tuple[Any, ...], bytes]:
    kinds: list[Any] = []
    words: list[Any] = []
    codes = ""
    for argument in arguments:
        if isinstance(argument, State):
            kinds.append(argument.signature())
            words.append(argument.address)
            codes += "q"
        elif isinstance(argument, np.ndarray):
            if not argument.flags.c_contiguous:
                raise TypeError("kernels take C-contiguous arrays")
            kinds.append(ArrayKind(_DTYPE_NAMES[argument.dtype], argument.ndim))
            words += address_of(argument), *argument.shape
            codes += "q" * (1 + argument.ndim)
        else:
            is_float = isinstance(argument, float)
            kinds.append(float if is_float else bool if isinstance(argument, bool) else int)
            words.append(argument)
            codes += "d" if is_float else "q"
    return tuple(kinds), struct.pack(codes, *words)
