"""Tells LLVM two things about memory that numba keeps from it.

No index is negative, which spares every access a comparison and an addition. And a state's number
is no other field, nor an element of any array, so it can stay in a register across a loop.
"""

from typing import Any

from llvmlite import ir
from numba.core import lowering, typed_passes, types
from numba.core.compiler_machinery import register_pass

from .kernel import INLINED


def mark(access: Any, field: str = "") -> Any:
    """Have a load or a store touch only fields of this name or, without one, only what is none."""
    add, offset = access.module.add_metadata, ir.IntType(64)(0)
    kind = add([f".{field}", add(["memory"]), offset])
    access.set_metadata("tbaa", add([kind, kind, offset]))
    return access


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
    def lower_getitem(self, *arguments: Any) -> Any:
        return super().lower_getitem(*arguments[:-1], _from_the_start(arguments[-1]))

    def lower_setitem(self, *arguments: Any) -> Any:
        return super().lower_setitem(*arguments[:-1], _from_the_start(arguments[-1]))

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
