"""Compiles the kernel that standard input describes into object code on standard output."""

import gc
import importlib
import pickle
import sys

gc.disable()

from . import compiler, machine_code  # noqa: E402

module, name, kinds = pickle.load(sys.stdin.buffer)
function = getattr(importlib.import_module(module), name).function
symbol = machine_code.symbol_of(function, kinds)
sys.stdout.buffer.write(
    compiler.object_code(function, kinds, symbol, machine_code.target_machine())
)
