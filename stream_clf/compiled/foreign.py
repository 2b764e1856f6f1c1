"""Lets compiled code read memory that is no state's, and call C: CPython's stable API above all.

Every pointer, and so every Python object, is an int. Only a kernel that runs `as_builtin` holds
the GIL and may call CPython.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .state import Ints, address_of


class Declared(NamedTuple):
    address: int
    result: Any
    function: Callable[..., Any]


C_API: dict[str, Declared] = {}

_WORD = ctypes.c_int64
_FAST_CALL = 0x80
# It is the last word of every object's header.
TYPE_OFFSET = object.__basicsize__ - 8


class Objects:
    """The kind of a builtin's last argument."""


def array_at(address: int, size: int, like: Any) -> Any:
    """The `size` numbers at an address, of the type of the NumPy scalar `like`."""
    memory = (ctypes.c_char * (size * like.itemsize)).from_address(int(address))
    return np.frombuffer(memory, like.dtype)


def flattened(matrix: Any) -> Any:
    """A view in one dimension."""
    return matrix.reshape(-1)


def int_at(address: int) -> int:
    return _WORD.from_address(int(address)).value


def start_of(values: Any) -> int:
    return address_of(values)


def call(function: int, first: int, second: int) -> int:
    """Call the C function at an address, which may take fewer arguments or return less."""
    result: int = ctypes.PYFUNCTYPE(_WORD, _WORD, _WORD)(int(function))(first, second)
    return result


def call_bound(bound: Ints) -> int:
    """Run the result of `Kernel.bind_for_kernels`."""
    return call(bound[0], start_of(bound) + 8, 0)


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    native = ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))

    def function(*arguments: Any) -> Any:
        return native(*arguments)

    function.__name__ = name
    C_API[name] = Declared(ctypes.cast(native, ctypes.c_void_p).value or 0, result, function)
    return function


PyBytes_AsString = _declare("PyBytes_AsString", _WORD, _WORD)
PyDict_Copy = _declare("PyDict_Copy", _WORD, _WORD)
PyDict_GetItemWithError = _declare("PyDict_GetItemWithError", _WORD, _WORD, _WORD)
PyDict_New = _declare("PyDict_New", _WORD)
PyDict_Next = _declare("PyDict_Next", ctypes.c_int, _WORD, _WORD, _WORD, _WORD)
PyDict_SetItem = _declare("PyDict_SetItem", ctypes.c_int, _WORD, _WORD, _WORD)
PyErr_Clear = _declare("PyErr_Clear", None)
PyErr_Occurred = _declare("PyErr_Occurred", _WORD)
PyFloat_AsDouble = _declare("PyFloat_AsDouble", ctypes.c_double, _WORD)
PyFloat_FromDouble = _declare("PyFloat_FromDouble", _WORD, ctypes.c_double)
PyList_GetItem = _declare("PyList_GetItem", _WORD, _WORD, _WORD)
PyList_SetItem = _declare("PyList_SetItem", ctypes.c_int, _WORD, _WORD, _WORD)
PyList_Size = _declare("PyList_Size", _WORD, _WORD)
PyLong_AsLongLongAndOverflow = _declare("PyLong_AsLongLongAndOverflow", _WORD, _WORD, _WORD)
PyType_IsSubtype = _declare("PyType_IsSubtype", ctypes.c_int, _WORD, _WORD)
PyUnicode_AsUTF8AndSize = _declare("PyUnicode_AsUTF8AndSize", _WORD, _WORD, _WORD)
Py_DecRef = _declare("Py_DecRef", None, _WORD)
Py_IncRef = _declare("Py_IncRef", None, _WORD)


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", _WORD), ("flags", ctypes.c_int), ("doc", _WORD))


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, _WORD, ctypes.py_object, ctypes.py_object)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@functools.cache
def _definition(address: int) -> _MethodDef:
    definition = _MethodDef(b"kernel", address, _FAST_CALL)
    Py_IncRef(id(definition))  # its functions may outlive this module
    return definition


def builtin(address: int, words: bytes, kept_alive: object) -> Callable[..., Any]:
    """A function as CPython's own are, whose call costs a tenth of one through ctypes."""
    function: Callable[..., Any] = _new_function(
        ctypes.addressof(_definition(address)), words, kept_alive
    )
    return function
