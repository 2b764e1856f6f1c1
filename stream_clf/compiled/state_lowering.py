"""Teaches numba to read a `State`'s fields and call its methods through a pointer."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from .kernel import COMPILED
from .memory_lowering import array_of, mark
from .pipeline import OPTIONS
from .state import ArrayKind, Signature, State

_WORD = ir.IntType(64)
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


class StateType(types.Type):  # type: ignore[misc]
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        super().__init__(str(signature))

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        return self.signature.cls.__name__, (self._code,)

    def field_type(self, name: str) -> Any:
        kind = self.signature.cls.fields[name].kind
        return numba_type(dict(self.signature.parts)[name] if kind is State else kind)


def numba_type(kind: Any) -> Any:
    if isinstance(kind, Signature):
        return StateType(kind)
    if isinstance(kind, ArrayKind):
        return types.Array(getattr(types, kind.dtype.replace("bool", "boolean")), kind.ndim, "C")
    return _NUMBERS[kind]


def load(context: Any, builder: Any, words: Any, word: int, value_type: Any, name: str = "") -> Any:
    """Read the value that starts at `word`: a number, a state's address, or an array's."""
    if value_type in _NUMBERS.values():
        is_flag = value_type == types.boolean
        stored = _WORD if is_flag else context.get_value_type(value_type)
        value = mark(builder.load(_pointer(builder, words, word, stored)), name)
        return builder.trunc(value, ir.IntType(1)) if is_flag else value
    if isinstance(value_type, StateType):
        return _load_fixed(builder, words, word, context.get_value_type(value_type))
    element = context.get_data_type(value_type.dtype)
    shape = [_load_fixed(builder, words, word + 1 + i, _WORD) for i in range(value_type.ndim)]
    data = _load_fixed(builder, words, word, element.as_pointer())
    return array_of(context, builder, value_type, data, shape)


def _pointer(builder: Any, words: Any, word: int, element: Any) -> Any:
    first = builder.bitcast(words, _WORD.as_pointer())
    return builder.bitcast(builder.gep(first, [_WORD(word)], inbounds=True), element.as_pointer())


def _load_fixed(builder: Any, words: Any, word: int, element: Any) -> Any:
    # Only Python changes addresses and shapes, so LLVM may hoist these loads out of loops.
    value = builder.load(_pointer(builder, words, word, element))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _get_field(context: Any, builder: Any, owner: StateType, words: Any, name: str) -> Any:
    word = owner.signature.cls.fields[name].word
    return load(context, builder, words, word, owner.field_type(name), name)


def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    owner, given = signature.args
    field = owner.signature.cls.fields[name]
    if field.kind not in _NUMBERS:
        raise TypeError(f"compiled code cannot replace {name}")
    value = context.cast(builder, values[1], given, _NUMBERS[field.kind])
    if field.kind is bool:
        value = builder.zext(value, _WORD)
    mark(builder.store(value, _pointer(builder, values[0], field.word, value.type)), name)


@functools.cache
def _method_template(method: Callable[..., Any]) -> type:
    dispatcher = numba.njit(no_cpython_wrapper=True, **OPTIONS)(method)

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_function(types.Dispatcher(dispatcher), signature)(builder, values)

    class Method(AbstractTemplate):  # type: ignore[misc]
        key = (StateType, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            plain = (self.this, *map(types.unliteral, arguments))
            callee = types.Dispatcher(dispatcher)
            return callee.get_call_type(self.context, plain, keywords).as_method()

    lower_builtin(Method.key, StateType, types.VarArg(types.Any))(call)
    numba.core.registry.cpu_target.target_context.refresh()
    return Method


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = StateType

    def generic_resolve(self, owner: StateType, name: str) -> Any:
        if name in owner.signature.cls.fields:
            return owner.field_type(name)
        method = inspect.getattr_static(owner.signature.cls, name, None)
        return types.BoundFunction(_method_template(method), owner) if method in COMPILED else None


register_model(StateType)(models.OpaqueModel)
infer_getattr(_Attributes)
lower_getattr_generic(StateType)(_get_field)
lower_setattr_generic(StateType)(_set_field)
