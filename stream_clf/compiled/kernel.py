"""Marks functions for compilation, and calls them from Python."""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from . import foreign, machine_code
from .state import ArrayKind, Ints, State, address_of

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

COMPILED: list[Callable[..., Any]] = []
INLINED: list[Callable[..., Any]] = []

_RELEASES_GIL = functools.cache(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p))
_HOLDS_GIL = functools.cache(ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_char_p))
_ARRAY_KINDS = {
    (dtype, ndim): ArrayKind(dtype.name, ndim)
    for dtype in map(np.dtype, "?bBhHiIlLqQfd")
    for ndim in range(5)
}


def compiled(function: F) -> F:
    """Let compiled code call this function or `State` method. Python can still call it too."""
    COMPILED.append(function)
    return function


def inlined(function: F) -> F:
    """As `compiled`, for a small step of a hot loop that LLVM would leave as a call."""
    INLINED.append(function)
    return compiled(function)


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
        kinds, words = _packed(args, kwargs)
        result: int = _RELEASES_GIL(self._address(kinds))(words)
        return result

    def bind(self, *args: P.args, **kwargs: P.kwargs) -> Callable[[], int]:
        """Fix the arguments once, for calls of the least cost. The caller keeps them alive."""
        kinds, words = _packed(args, kwargs)
        return functools.partial(_RELEASES_GIL(self._address(kinds)), words)

    def bind_brief(self, *args: P.args, **kwargs: P.kwargs) -> Callable[[], int]:
        """Like `bind`, for calls so brief that handing over the GIL would only slow them."""
        kinds, words = _packed(args, kwargs)
        return functools.partial(_HOLDS_GIL(self._address(kinds)), words)

    def bind_for_kernels(self, *args: P.args, **kwargs: P.kwargs) -> Ints:
        """Like `bind`, but for `foreign.call_bound`: so one kernel calls any of many others."""
        kinds, words = _packed(args, kwargs)
        return np.frombuffer(struct.pack("q", self._address(kinds)) + words, np.int64)

    def as_builtin(self, *args: Any) -> Callable[..., Any]:
        """Fix all arguments but the last, which gets the objects that Python calls the result with.

        The kernel then holds the GIL, and returns a new reference, or 0 with an exception set.
        """
        kinds, words = _packed(args, {})
        return foreign.builtin(self._address((*kinds, foreign.Objects)), words, args)

    def _address(self, kinds: tuple[Any, ...]) -> int:
        if kinds not in self._addresses:
            self._addresses[kinds] = machine_code.address_of(self.function, kinds, self._is_large)
        return self._addresses[kinds]


def kernel(function: Callable[P, int | None]) -> Kernel[P]:
    """Make a function callable from Python as machine code; see `Kernel`."""
    return Kernel(function)


def large_kernel(function: Callable[P, int | None]) -> Kernel[P]:
    """A `kernel` that takes long enough to compile to be worth a process of its own."""
    return Kernel(function, is_large=True)


def _packed(arguments: Sequence[Any], keywords: Any) -> tuple[tuple[Any, ...], bytes]:
    if keywords:
        raise TypeError("kernels take their arguments by position")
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
            kinds.append(_ARRAY_KINDS[argument.dtype, argument.ndim])
            words += address_of(argument), *argument.shape
            codes += "q" * (1 + argument.ndim)
        else:
            is_float = isinstance(argument, float)
            kinds.append(float if is_float else bool if isinstance(argument, bool) else int)
            words.append(argument)
            codes += "d" if is_float else "q"
    return tuple(kinds), struct.pack(codes, *words)
