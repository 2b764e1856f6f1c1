"""Keeps kernels' machine code on disk, so that only a first run waits for numba.

numba's own cache needs numba imported to be read, goes stale when a helper in another file
changes, and shares one index between racing processes. Here each kernel is one self-contained
object file, named by a digest of all that went into it.
"""

import contextlib
import functools
import importlib.util
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import platformdirs
import xxhash

from ..atomic import replacing
from .foreign import C_API, TYPE_OFFSET
from .state import Signature

logger = logging.getLogger("stream_clf.compiling")

_IMPORT = re.compile(rb"^from (\.[\w.]*|stream_clf[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_SIZE = 16
_compiler_lock, _engine_lock = threading.Lock(), threading.Lock()
_locks: dict[str, threading.Lock] = {}
_loaded: dict[str, int] = {}
_idle_work: ContextVar[Callable[[], None]] = ContextVar("idle work", default=lambda: None)


def cache_folder() -> Path:
    return Path(os.environ.get("STREAM_CLF_CACHE") or platformdirs.user_cache_dir("stream-clf"))


def address_of(function: Callable[..., Any], kinds: tuple[Any, ...], is_large: bool) -> int:
    """Load `function` for these kinds of argument, compiling it if no earlier run has."""
    symbol = symbol_of(function, kinds)
    with _locks.setdefault(symbol, threading.Lock()):
        if symbol not in _loaded:
            path = cache_folder() / f"{symbol}.o"
            if (code := _read(path)) is None:
                logger.info("compiling %s (first use only)", function.__name__)
                code = _compiled_apart(function, kinds, symbol) if is_large else b""
                code = code or _compiled_here(function, kinds, symbol)
                _write(path, code)
            with _engine_lock:
                _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
                _engine().finalize_object()
                _loaded[symbol] = _engine().get_function_address(symbol)
        return _loaded[symbol]


@contextlib.contextmanager
def while_compiling(work: Callable[[], None]) -> Iterator[None]:
    """If this block has to wait for a large kernel, spend the wait on `work`."""
    before = _idle_work.set(work)
    try:
        yield
    finally:
        _idle_work.reset(before)


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
    return code if xxhash.xxh3_128_digest(code) == checksum else None


def _write(path: Path, code: bytes) -> None:
    # Without a writable cache everything still works, but each process compiles.
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(xxhash.xxh3_128_digest(code) + code)


def _compiled_here(function: Callable[..., Any], kinds: tuple[Any, ...], symbol: str) -> bytes:
    with _compiler_lock:
        from . import compiler

        return compiler.object_code(function, kinds, symbol, target_machine())


def _compiled_apart(function: Callable[..., Any], kinds: tuple[Any, ...], symbol: str) -> bytes:
    """On another core, while other threads compile theirs. Empty if that process fails.

    It does when a class cannot be imported there, and compiling here shows any real error.
    """
    import pickle
    import subprocess
    from concurrent.futures import ThreadPoolExecutor

    def compile_there() -> bytes:
        try:
            request = pickle.dumps((function.__module__, function.__name__, kinds))
            command = [sys.executable, "-P", "-m", __package__]
            return subprocess.run(command, input=request, capture_output=True, check=True).stdout
        except (OSError, AttributeError, pickle.PicklingError, subprocess.CalledProcessError):
            return b""

    with ThreadPoolExecutor(1) as meanwhile:
        idle_work = meanwhile.submit(_idle_work.get())
        code = compile_there()
        idle_work.result()
    # That process may have found another copy of this package.
    return code if symbol.encode() in code else b""


def symbol_of(function: Callable[..., Any], kinds: tuple[Any, ...]) -> str:
    pending = [function.__module__, *(m for kind in kinds for m in _modules_of(kind))]
    sources: dict[str, bytes] = {}
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], imports = _source_and_imports(name)
            pending += imports
    described = (function.__qualname__, *map(str, kinds), _toolchain(), sorted(sources.items()))
    return f"{function.__name__}_{xxhash.xxh3_128_hexdigest(repr(described).encode())}"


def _modules_of(kind: Any) -> Iterator[str]:
    if isinstance(kind, Signature):
        yield kind.cls.__module__
        for _, part in kind.parts:
            yield from _modules_of(part)


@functools.cache
def _source_and_imports(name: str) -> tuple[bytes, list[str]]:
    """A module's digest, and the modules of this package that it imports at its top."""
    module = sys.modules[name]
    source = Path(str(module.__file__)).read_bytes()
    imports = []
    for origin, names in _IMPORT.findall(source):
        parent = importlib.util.resolve_name(origin.decode(), module.__package__)
        imports += [parent, *(f"{parent}.{n}" for n in re.findall(r"\w+", names.decode()))]
    return xxhash.xxh3_128_digest(source), [m for m in imports if m in sys.modules]


@functools.cache
def _toolchain() -> tuple[Any, ...]:
    own_sources = sorted(Path(__file__).parent.glob("*.py"))
    own_digest = xxhash.xxh3_128_digest(b"".join(path.read_bytes() for path in own_sources))
    return llvm.get_process_triple(), _processor(), llvm.llvm_version_info, TYPE_OFFSET, own_digest


@functools.cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine() -> Any:
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, codemodel="jitdefault", jit=True)


@functools.cache
def _engine() -> Any:
    for name, declared in C_API.items():
        llvm.add_symbol(name, declared.address)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
