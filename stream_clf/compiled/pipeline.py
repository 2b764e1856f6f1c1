"""numba's pipeline, stopped at LLVM's intermediate code.

Left alone, numba optimises and assembles every function again inside each of its callers, which
is half of the time of a first run. Only the finished kernel needs that.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, typed_passes, untyped_passes

from .memory_lowering import Lowering

_FOR_ARRAY_EXPRESSIONS_AND_CLOSURES = (
    typed_passes.NopythonRewrites,
    untyped_passes.InlineClosureLikes,
)


class _UnassembledLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_llvm_str(self) -> str:
        """With all that it calls, which is linked only now, and so only once."""
        for library in reversed(_callees_first(self, {})):
            if library is not self:
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        return str(self._final_module)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    for callee in library._linking_libraries:
        if callee not in found:
            _callees_first(callee, found)
    found[library] = None
    return found


class _Pipeline(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _UnassembledLibrary(target.codegen(), "kernel"), *rest)

    def define_pipelines(self) -> Any:
        (manager,) = super().define_pipelines()
        manager.passes = [
            (Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
            if step not in _FOR_ARRAY_EXPRESSIONS_AND_CLOSURES
        ]
        manager.finalize()
        return [manager]


# Without reference counts, a call or a row view costs nothing.
KERNEL_OPTIONS = {"_nrt": False, "error_model": "numpy", "pipeline_class": _Pipeline}
OPTIONS = KERNEL_OPTIONS | {"no_cfunc_wrapper": True}
