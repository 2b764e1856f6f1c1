"""Teaches numba the loads and calls of `foreign`."""

import ctypes
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from . import foreign
from .lanes_lowering import _define
from .memory_lowering import array_of, data_of
from .pipeline import OPTIONS

_WORD = ir.IntType(64)
_RESULTS = {
    None: types.none,
    ctypes.c_int: types.int32,
    ctypes.c_int64: types.int64,
    ctypes.c_double: types.float64,
}


def _array_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    element = context.get_data_type(signature.args[2])
    count = context.cast(builder, values[1], signature.args[1], types.int64)
    data = builder.inttoptr(values[0], element.as_pointer())
    return array_of(context, builder, signature.return_type, data, [count])


def _flattened(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    count = context.make_array(signature.args[0])(context, builder, values[0]).nitems
    return array_of(context, builder, signature.return_type, data_of(builder, values[0]), [count])


def _int_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(builder.inttoptr(values[0], _WORD.as_pointer()), align=1)


def _start_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.ptrtoint(data_of(builder, values[0]), _WORD)


def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shape = ir.FunctionType(_WORD, [_WORD, _WORD])
    return builder.call(builder.inttoptr(values[0], shape.as_pointer()), values[1:])


def _define_external(name: str, function: Any, result: Any) -> None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        returned = ir.VoidType() if result == types.none else context.get_value_type(result)
        shape = ir.FunctionType(returned, [value.type for value in values])
        value = builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)
        return context.get_dummy_value() if result == types.none else value

    _define(function, lambda *arguments: result, emit)


def _type_as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(address), generate


as_pointer = intrinsic(_type_as_pointer)

_define(foreign.array_at, lambda address, size, like: types.Array(like, 1, "C"), _array_at)
_define(foreign.flattened, lambda matrix: matrix.copy(ndim=1), _flattened)
_define(foreign.int_at, lambda address: types.int64, _int_at)
_define(foreign.start_of, lambda values: types.int64, _start_of)
_define(foreign.call, lambda function, first, second: types.int64, _call)
register_jitable(**OPTIONS)(foreign.call_bound)
for _name, _declared in foreign.C_API.items():
    _define_external(_name, _declared.function, _RESULTS[_declared.result])
