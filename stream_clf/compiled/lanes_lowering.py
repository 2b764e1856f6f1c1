"""Teaches numba the operations of `lanes` as LLVM vector instructions."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_jitable, register_model

from . import lanes
from .memory_lowering import data_of
from .pipeline import OPTIONS

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), lanes.WIDTH)
_SINGLES = ir.VectorType(ir.FloatType(), lanes.WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, representation: Any) -> None:
        self.representation = representation
        super().__init__(name)


FLOATS = _LanesType("float_lanes", _VECTOR)
MASK = _LanesType("mask_lanes", ir.VectorType(ir.IntType(1), lanes.WIDTH))
INDEX = _LanesType("index_lanes", _INT64)
SCATTERED = _LanesType("scattered_lanes", ir.ArrayType(_INT64, lanes.WIDTH))

register_model(_LanesType)(lambda manager, t: models.PrimitiveModel(manager, t, t.representation))
register_jitable(**OPTIONS)(lanes.padded)
register_jitable(**OPTIONS)(lanes.squared)


def _define(function: Any, result_of: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """`result_of(*types)` gives the result's type or None; `emit` takes numba's lowering call."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            plain = [types.unliteral(argument) for argument in arguments]
            result = result_of(*plain)
            if result is None:
                return None
            lower_builtin(function, *plain)(emit)
            return result(*plain)

    infer_global(function)(Template)


def _spread(builder: Any, value: Any, count: int = lanes.WIDTH) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def _elementwise(function: Any, emit: Callable[..., Any], result: Any = FLOATS) -> None:
    """Define `function` on lanes, spreading any plain numbers among its arguments."""
    is_ours = getattr(function, "__module__", "") == lanes.__name__

    def result_of(*arguments: Any) -> Any:
        if FLOATS in arguments or MASK in arguments:
            return result
        return types.float64 if is_ours else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for value, given in zip(values, signature.args, strict=True):
            if isinstance(given, types.Number):
                value = context.cast(builder, value, given, types.float64)
                value = _spread(builder, value) if signature.return_type == result else value
            operands.append(value)
        return emit(builder, *operands)

    _define(function, result_of, lower)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        suffix = f"v{lanes.WIDTH}f64" if values[0].type == _VECTOR else "f64"
        shape = ir.FunctionType(values[0].type, [value.type for value in values])
        callee = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
        return builder.call(callee, values)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, first, second: builder.fcmp_ordered(symbol, first, second)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _power_of_two(builder: Any, exponent: Any) -> Any:
    integers = ir.VectorType(_INT64, lanes.WIDTH) if exponent.type == _VECTOR else _INT64
    # This sum's lowest bits are the biased exponent. AVX2 would convert lane by lane.
    biased = builder.bitcast(builder.fadd(exponent, exponent.type(2.0**52 + 1023)), integers)
    return builder.bitcast(builder.shl(biased, integers(52)), exponent.type)


def _folding(join: Callable[..., Any]) -> Callable[..., Any]:
    """Join the halves of the lanes, until one is left."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, size = values[0], lanes.WIDTH
        if signature.args[0] != FLOATS:
            return vector
        while size := size // 2:
            positions = ir.VectorType(_INT32, size)
            halves = (positions(list(range(start, start + size))) for start in (0, size))
            vector = join(builder, *(builder.shuffle_vector(vector, vector, h) for h in halves))
        return builder.extract_element(vector, _INT32(0))

    return emit


def _sums_before(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def moved_up(vector: Any, places: int) -> Any:
        sources = range(lanes.WIDTH - places, 2 * lanes.WIDTH - places)
        positions = ir.VectorType(_INT32, lanes.WIDTH)(list(sources))
        # Plain zeros would make this an expansion, which AMD runs several times slower.
        return builder.shuffle_vector(_VECTOR([-0.0] * lanes.WIDTH), vector, positions)

    sums = moved_up(values[0], 1)
    for places in (1, 2, 4):
        sums = builder.fadd(sums, moved_up(sums, places))
    return sums


def _last(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(values[0], _INT32(lanes.WIDTH - 1))


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """One address for all lanes if they are adjacent, or else one for each."""
    data = data_of(builder, values[0])
    if signature.args[1] == INDEX:
        return [
            builder.bitcast(builder.gep(data, [values[1]], inbounds=True), _VECTOR.as_pointer())
        ]
    positions = (builder.extract_value(values[1], lane) for lane in range(lanes.WIDTH))
    return [builder.gep(data, [position], inbounds=True) for position in positions]


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    loaded = [builder.load(a, align=8) for a in _addresses(context, builder, signature, values)]
    if signature.args[1] == INDEX:
        return loaded[0]
    vector = _VECTOR(ir.Undefined)
    for lane, value in enumerate(loaded):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    whole = signature.args[1] == INDEX
    for lane, address in enumerate(_addresses(context, builder, signature, values)):
        value = values[2] if whole else builder.extract_element(values[2], _INT32(lane))
        builder.store(value, address, align=8)
    return context.get_dummy_value()


def _load_singles(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (address,) = _addresses(context, builder, signature, values)
    singles = builder.load(builder.bitcast(address, _SINGLES.as_pointer()), align=4)
    return builder.fpext(singles, _VECTOR)


def _scattered(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = data_of(builder, values[0])
    first = builder.gep(data, [values[1]], inbounds=True)
    positions = [builder.load(builder.gep(first, [_INT64(lane)])) for lane in range(lanes.WIDTH)]
    return cgutils.pack_array(builder, positions)


def _compared(builder: Any, integers: Any, start: Any, symbol: str, value: Any) -> Any:
    """A bit for each of eight integers."""
    values = _spread(builder, value)
    first = builder.gep(data_of(builder, integers), [start])
    loaded = builder.load(builder.bitcast(first, values.type.as_pointer()), align=8)
    bits = builder.bitcast(builder.icmp_signed(symbol, loaded, values), ir.IntType(lanes.WIDTH))
    return builder.zext(bits, _INT64)


def _count_below(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.ctpop(_compared(builder, values[0], values[1], "<", values[2]))


def _first_equal_or_zero(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    equal, zero = (
        _compared(builder, values[0], values[1], "==", v) for v in (values[2], _INT64(0))
    )
    bits = builder.or_(builder.or_(equal, zero), _INT64(1 << lanes.WIDTH))
    return builder.cttz(bits, ir.IntType(1)(1))


def _as_float(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _spread(builder, context.cast(builder, values[0], signature.args[0], types.float64))


_ACCESSES = [(types.Array(types.float64, 1, "C"), index) for index in (INDEX, SCATTERED)]
_SINGLES_ACCESS = (types.Array(types.float32, 1, "C"), INDEX)
_define(lanes.lanes, lambda start: INDEX, lambda context, builder, signature, values: values[0])
_define(lanes.spread, lambda value: FLOATS, _as_float)
_define(lanes.scattered, lambda positions, start: SCATTERED, _scattered)
_define(lanes.count_below, lambda integers, start, bound: types.int64, _count_below)
_define(lanes.first_equal_or_zero, lambda integers, start, value: types.int64, _first_equal_or_zero)
_define(lanes.total, lambda values: types.float64, _folding(ir.IRBuilder.fadd))
_define(lanes.largest, lambda values: types.float64, _folding(_choice(">")))
_define(lanes.sums_before, lambda values: FLOATS, _sums_before)
_define(lanes.last, lambda values: types.float64, _last)
_define(operator.getitem, lambda *given: FLOATS if given in _ACCESSES else None, _load)
_define(
    operator.getitem, lambda *given: FLOATS if given == _SINGLES_ACCESS else None, _load_singles
)
_define(
    operator.setitem,
    lambda *g: types.none if g[:2] in _ACCESSES and g[2] == FLOATS else None,
    _store,
)

for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (_name, f"i{_name}"):
        _elementwise(getattr(operator, _operator), getattr(ir.IRBuilder, _instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _elementwise(getattr(operator, _name), _comparison(_symbol), MASK)
_elementwise(operator.and_, ir.IRBuilder.and_, MASK)
_elementwise(operator.or_, ir.IRBuilder.or_, MASK)
_elementwise(operator.neg, ir.IRBuilder.fneg)
_elementwise(abs, _llvm("fabs"))
_elementwise(lanes.where, ir.IRBuilder.select)
_elementwise(lanes.maximum, _choice(">"))
_elementwise(lanes.minimum, _choice("<"))
_elementwise(lanes.sqrt, _llvm("sqrt"))
_elementwise(lanes.multiply_add, _llvm("fma"))
_elementwise(lanes.power_of_two, _power_of_two)
