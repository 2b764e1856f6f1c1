"""Teaches numba the single instructions behind `bytewise`."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from . import bytewise
from .lanes_lowering import _define
from .memory_lowering import data_of

_WORD = ir.IntType(64)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = data_of(builder, values[0])
    return builder.bitcast(builder.gep(data, [values[1]]), _WORD.as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=1)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=1)
    return context.get_dummy_value()


def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = _address(context, builder, signature, values)
    # To read it, into every level of the cache, as data.
    arguments = [builder.bitcast(data, cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
    shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(
        cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), arguments
    )
    return context.get_dummy_value()


def _folded_product(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(*(builder.zext(value, wide) for value in values))
    return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _WORD)


def _zero_bytes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.lshr(builder.cttz(values[0], ir.IntType(1)(0)), _WORD(3))


_define(bytewise.folded_product, lambda first, second: types.uint64, _folded_product)
_define(bytewise.prefetch, lambda values, at: types.none, _prefetch)
_define(bytewise.word_at, lambda data, at: types.uint64, _load)
_define(bytewise.put_word, lambda data, at, word: types.none, _store)
_define(bytewise.zero_bytes_before, lambda word: types.int64, _zero_bytes)
