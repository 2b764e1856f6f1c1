"""Has numba compile a kernel into an object file that runs without numba."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic, register_jitable

from . import bytewise_lowering, foreign, foreign_lowering, lanes_lowering, state_lowering
from .kernel import COMPILED
from .pipeline import KERNEL_OPTIONS, OPTIONS
from .state import ArrayKind

__all__ = ["bytewise_lowering", "foreign_lowering", "lanes_lowering", "object_code"]

_C_LIBRARY = frozenset(
    {"ceil", "erf", "erfc", "exp", "exp2", "expm1", "floor", "fmod", "hypot", "ldexp", "log"}
    | {"log10", "log1p", "log2", "memchr", "pow", "sqrt", "tanh", "trunc"}
)
_registered: set[Callable[..., Any]] = set()


def object_code(
    function: Callable[..., Any], kinds: tuple[Any, ...], symbol: str, machine: Any
) -> bytes:
    """Compile `int64 symbol(words)`, which unpacks arguments of `kinds` and calls `function`."""
    for helper in set(COMPILED) - _registered:
        register_jitable(**OPTIONS)(helper)
        _registered.add(helper)
    native = (_builtin_entry if foreign.Objects in kinds else _entry)(function, kinds)
    module = llvm.parse_assembly(native.inspect_llvm())
    for value in (*module.functions, *module.global_variables):
        if value.name == native.native_name:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    # Most loops here are short, and unrolling them costs more than it saves.
    tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    _require_self_contained(module, function)
    return bytes(machine.emit_object(module))


def _entry(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    unpack = _unpacker(kinds)

    def entry(words: Any) -> Any:
        return _int_or_zero(function(*unpack(words)))

    return numba.cfunc(types.int64(types.voidptr), **KERNEL_OPTIONS)(entry)


def _builtin_entry(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    unpack = _unpacker(kinds[:-1])

    def entry(packed: int, objects: int, count: int) -> Any:
        fixed = unpack(foreign_lowering.as_pointer(foreign.PyBytes_AsString(packed)))
        return function(*fixed, foreign.array_at(objects, count, np.int64(0)))

    return numba.cfunc(types.int64(*[types.int64] * 3), **KERNEL_OPTIONS)(entry)


def _unpacker(kinds: tuple[Any, ...]) -> Any:
    arguments = types.Tuple([state_lowering.numba_type(kind) for kind in kinds])

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        loaded, word = [], 0
        for kind, argument in zip(kinds, arguments, strict=True):
            loaded.append(state_lowering.load(context, builder, values[0], word, argument))
            word += 1 + (kind.ndim if isinstance(kind, ArrayKind) else 0)
        return context.make_tuple(builder, arguments, loaded)

    return intrinsic(lambda _, words: (arguments(words), generate))


def _type_int_or_zero(_: Any, result: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if result == types.none:
            return context.get_constant(types.int64, 0)
        return context.cast(builder, values[0], result, types.int64)

    return types.int64(result), generate


_int_or_zero = intrinsic(_type_int_or_zero)


def _require_self_contained(module: Any, function: Callable[..., Any]) -> None:
    outside = {f.name for f in (*module.functions, *module.global_variables) if f.is_declaration}
    known = _C_LIBRARY | foreign.C_API.keys()
    if missing := sorted(n for n in outside - known if not n.startswith("llvm.")):
        raise TypeError(
            f"{function.__qualname__} needs numba's runtime ({', '.join(missing)}): "
            "compiled code may not allocate, raise or assign one slice to another"
        )
