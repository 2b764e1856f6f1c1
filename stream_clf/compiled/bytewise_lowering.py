"""Teaches numba the single instructions behind `bytewise`."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from . import bytewise
from .lanes_lowering import _define, _spread
from .memory_lowering import data_of

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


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


def _lowest_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.cttz(values[0], ir.IntType(1)(0))


def _bit_count(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.ctpop(values[0])


def _every_byte(builder: Any, value: Any, count: int) -> Any:
    return _spread(builder, builder.trunc(value, _BYTE), count)


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _WORD)


def _bits_between(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    *words, least, most = values
    pair = ir.VectorType(_WORD, 2)(ir.Undefined)
    for place, word in enumerate(words):
        pair = builder.insert_element(pair, word, _WORD(place))
    text = builder.bitcast(pair, ir.VectorType(_BYTE, 16))
    above = builder.sub(text, _every_byte(builder, least, 16))
    span = _every_byte(builder, builder.sub(most, least), 16)
    return _as_bits(builder, builder.icmp_unsigned("<=", above, span))


def _bits_in_stride(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    wanted = _every_byte(builder, values[2], bytewise.STRIDE)
    address = _address(context, builder, signature, values)
    text = builder.load(builder.bitcast(address, wanted.type.as_pointer()), align=1)
    return _as_bits(builder, builder.icmp_unsigned("==", text, wanted))


_define(bytewise.folded_product, lambda first, second: types.uint64, _folded_product)
_define(bytewise.prefetch, lambda values, at: types.none, _prefetch)
_define(bytewise.word_at, lambda data, at: types.uint64, _load)
_define(bytewise.put_word, lambda data, at, word: types.none, _store)
_define(bytewise.lowest_bit, lambda bits: types.int64, _lowest_bit)
_define(bytewise.bit_count, lambda bits: types.int64, _bit_count)
_define(bytewise.bits_between, lambda low, high, least, most: types.int64, _bits_between)
_define(bytewise.bits_in_stride, lambda data, at, byte: types.uint64, _bits_in_stride)
