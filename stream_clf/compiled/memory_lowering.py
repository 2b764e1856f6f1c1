"""Tells LLVM two things about memory that numba keeps from it.

No index is negative, which spares every access a comparison and an addition. And a state's number
is no other field, nor an element of any array, so it can stay in a register across a loop.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import lowering, typed_passes, types
from numba.core.compiler_machinery import register_pass

from .kernel import INLINED
from .range_lowering import RANGE_STEPS

# The members of numba's struct for an array.
_COUNT, _ITEM_SIZE, _DATA, _SHAPE, _STRIDES = range(2, 7)


def mark(access: Any, field: str = "") -> Any:
    """Have a load or a store touch only fields of this name or, without one, only what is none."""
    access.set_metadata("tbaa", _tag_of(access.module, field))
    return access


@functools.lru_cache(256)
def _tag_of(module: Any, field: str) -> Any:
    add, offset = module.add_metadata, ir.IntType(64)(0)
    kind = add([f".{field}", add(["memory"]), offset])
    return add([kind, kind, offset])


def data_of(builder: Any, array: Any) -> Any:
    return builder.extract_value(array, _DATA)


def array_of(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """An array in C order, which owns nothing."""
    array = builder.insert_value(context.get_constant_null(kind), data, _DATA)
    count = ir.IntType(64)(1)
    size = count.type(np.dtype(kind.dtype.name).itemsize)
    for axis in reversed(range(kind.ndim)):
        array = builder.insert_value(array, shape[axis], [_SHAPE, axis])
        array = builder.insert_value(array, builder.mul(count, size), [_STRIDES, axis])
        count = builder.mul(count, shape[axis])
    return builder.insert_value(builder.insert_value(array, count, _COUNT), size, _ITEM_SIZE)


def _least(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", first, second), first, second)


def _is_vector(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.layout, kind.ndim) == ("C", 1)


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_unsigned(each) for each in index])
    return types.uint64 if isinstance(index, types.Integer) else index


def _from_the_start(signature: Any) -> Any:
    container, index, *value = signature.args
    if not isinstance(container, types.Array):
        return signature
    return signature.replace(args=(container, _unsigned(index), *value))


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        self.context.refresh()  # typing this function may have defined operations on lanes
        super().pre_lower()

    def lower_expr(self, result: Any, expression: Any) -> Any:
        is_loop = expression.op in ("getiter", "iternext")
        if is_loop and (step := RANGE_STEPS.get(self.typeof(expression.value.name))):
            return step(self.context, self.builder, result, self.loadvar(expression.value.name))
        return super().lower_expr(result, expression)

    def lower_getitem(self, result: Any, step: Any, array: Any, index: Any, signature: Any) -> Any:
        if self.typeof(index.name) == types.slice2_type and _is_vector(result):
            return self._run_of(result, self.loadvar(array.name), self.loadvar(index.name))
        if (address := self._address(array, index)) is None:
            return super().lower_getitem(result, step, array, index, _from_the_start(signature))
        element = self.typeof(array.name).dtype
        value = self.context.unpack_value(self.builder, element, address)
        return self.context.cast(self.builder, value, element, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if (address := self._address(array, index)) is None:
            return super().lower_setitem(array, index, value, _from_the_start(signature))
        element = self.typeof(array.name).dtype
        value = self._cast_var(value, element)
        return self.context.pack_value(self.builder, element, value, address)

    def _run_of(self, kind: Any, values: Any, bounds: Any) -> Any:
        builder, end = self.builder, self.builder.extract_value(values, [_SHAPE, 0])
        end = _least(builder, builder.extract_value(bounds, 1), end)
        start = _least(builder, builder.extract_value(bounds, 0), end)
        data = builder.gep(data_of(builder, values), [start], True)
        return array_of(self.context, builder, kind, data, [builder.sub(end, start)])

    def _address(self, array: Any, index: Any) -> Any:
        """Of one element, in a fraction of the code that numba would write and LLVM remove."""
        kind, given = self.typeof(array.name), self.typeof(index.name)
        indices = given if isinstance(given, types.BaseTuple) else [given]
        if not (
            isinstance(kind, types.Array)
            and (kind.layout, kind.ndim) == ("C", len(indices))
            and all(isinstance(each, types.Integer) for each in indices)
        ):
            return None
        builder, values = self.builder, self.loadvar(array.name)
        if indices is not given:
            return builder.gep(data_of(builder, values), [self._cast_var(index, types.int64)], True)
        place = self._cast_var(index, types.UniTuple(types.int64, kind.ndim))
        offset = builder.extract_value(place, 0)
        for axis in range(1, kind.ndim):
            rows = builder.mul(offset, builder.extract_value(values, [_SHAPE, axis]))
            offset = builder.add(rows, builder.extract_value(place, axis))
        return builder.gep(data_of(builder, values), [offset], True)

    def post_lower(self) -> None:
        super().post_lower()
        if self.func_ir.func_id.func in INLINED:
            self.function.attributes.add("alwaysinline")
        for step in (step for block in self.function.blocks for step in block.instructions):
            if step.opname in ("load", "store") and "tbaa" not in step.metadata:
                mark(step)


@register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "stream_clf_lowering"
    lowering_class = _Lower
