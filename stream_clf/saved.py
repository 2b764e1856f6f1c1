"""The saved-state file: plain data and arrays, versioned and checksummed. See docs/format.md."""

import functools
import json
import math
import os
import struct
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xxhash

from .atomic import replacing
from .errors import InputError

Tree: TypeAlias = Any
"""None, bools, numbers, strings, bytes, numeric arrays, and lists, tuples and dicts of them."""

VERSION = 1

_MAGIC = b"stream-clf state"
_PREAMBLE = struct.Struct("<16sQQ")  # magic, version, size of the header
_CHECKSUM_SIZE = 16
_DTYPES = frozenset(np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQfd")
_KINDS = ("$array", "$bytes", "$dict", "$tuple")
_PLAIN = frozenset({type(None), bool, int, float, str})
_header_of = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def write(path: str | os.PathLike[str], tree: Tree) -> None:
    """Replace `path` atomically and durably."""
    with replacing(Path(path)) as file:
        file.writelines(_chunks(tree))


def read(path: str | os.PathLike[str]) -> Tree:
    """Read what `write` wrote. Its arrays are read-only."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        start = file.read(len(_MAGIC))
        if start != _MAGIC:
            return loads(start, str(path))
        if not file.seekable():
            return loads(start + file.readall(), str(path))
        file.seek(0)
        return loads(file.readall(), str(path))


def dumps(tree: Tree) -> bytes:
    return b"".join(_chunks(tree))


def loads(data: bytes, name: str = "the saved state") -> Tree:
    if not data.startswith(_MAGIC):
        raise InputError(f"{name} is not a file saved by stream-clf")
    body = memoryview(data)[:-_CHECKSUM_SIZE]
    if len(body) < _PREAMBLE.size or xxhash.xxh3_128_digest(body) != data[-_CHECKSUM_SIZE:]:
        raise InputError(f"{name} is cut short or damaged; restore it from a copy")
    _, version, header_size = _PREAMBLE.unpack_from(body)
    if version > VERSION:
        raise InputError(f"{name} has format version {version}; upgrade stream-clf to read it")
    arrays_start = _PREAMBLE.size + header_size
    decoder = json.JSONDecoder(object_hook=functools.partial(_decoded, body[arrays_start:]))
    try:
        return decoder.raw_decode(data[_PREAMBLE.size : arrays_start].decode())[0]
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} was not written by stream-clf: {error}") from error


def _chunks(tree: Tree) -> list[Any]:
    blobs: list[Any] = []
    header = _header_of(_encoded(tree, blobs, [0])).encode()
    header += b" " * (-len(header) % 8)
    chunks = [_PREAMBLE.pack(_MAGIC, VERSION, len(header)), header, *blobs]
    checksum = xxhash.xxh3_128()
    for chunk in chunks:
        checksum.update(chunk)
    return [*chunks, checksum.digest()]


def _encoded(node: Tree, blobs: list[Any], offset: list[int]) -> Any:
    """JSON in which what JSON lacks is an object of one key, which names its kind."""
    if type(node) in _PLAIN:
        return node
    if isinstance(node, dict):
        if all(type(key) is str and key not in _KINDS for key in node):
            return {key: _encoded(value, blobs, offset) for key, value in node.items()}
        return {"$dict": _encoded([list(pair) for pair in node.items()], blobs, offset)}
    if isinstance(node, list):
        return [_encoded(item, blobs, offset) for item in node]
    if isinstance(node, tuple):
        return {"$tuple": _encoded(list(node), blobs, offset)}
    if isinstance(node, bytes):
        return {"$bytes": _encoded(np.frombuffer(node, np.uint8), blobs, offset)}
    if isinstance(node, np.ndarray) and node.dtype.str in _DTYPES:
        start, padding = offset[0], -node.nbytes % 8
        blobs += np.ascontiguousarray(node), bytes(padding)
        offset[0] += node.nbytes + padding
        return {"$array": [node.dtype.str, node.shape, start]}
    if isinstance(node, np.generic) and not isinstance(plain := node.item(), np.generic):
        return _encoded(plain, blobs, offset)
    if isinstance(node, int | float | str):
        return node
    raise InputError(f"cannot save {node!r}: use strings, numbers or tuples of them")


def _decoded(blobs: memoryview, node: dict[str, Any]) -> Tree:
    if "$array" in node:
        dtype, shape, start = node["$array"]
        if dtype not in _DTYPES or min([start, *shape]) < 0:
            raise ValueError("unknown kind of array")
        return np.frombuffer(blobs, dtype, math.prod(shape), start).reshape(shape)
    if "$tuple" in node:
        return tuple(node["$tuple"])
    if "$bytes" in node:
        return bytes(memoryview(node["$bytes"]))
    return dict(node["$dict"]) if "$dict" in node else node
